#include "sim/ptx/lexer.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace surefuse::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }
bool is_word_part(char c) { return is_letter(c) || is_digit(c); }

}  // namespace

Lexer::Lexer(std::string_view text, std::string_view file_name) : text_(text), file_name_(file_name) {
  // NVRTC counts the terminator in its output's size.
  while (!text_.empty() && text_.back() == '\0') text_.remove_suffix(1);
  token_ = scan();
}

Token Lexer::next() { return std::exchange(token_, scan()); }

bool Lexer::accept(char symbol) {
  if (!at(symbol)) return false;
  next();
  return true;
}

bool Lexer::accept_dotted(std::string_view name) {
  if (!at_dotted(name)) return false;
  next();
  return true;
}

void Lexer::expect(char symbol) {
  if (!accept(symbol)) expected(formatted("'{}'", symbol));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) expected(what);
  return next().text;
}

void Lexer::skip_line(int line) {
  while (!at(Token::Kind::End) && token_.line == line) next();
}

void Lexer::reject(std::string_view message) const { fail("{}:{}: {}", file_name_, token_.line, message); }

void Lexer::expected(std::string_view what) const {
  if (at(Token::Kind::End)) reject(formatted("expected {}, but the file ends", what));
  const std::string_view dot = at(Token::Kind::Dotted) ? "." : "";
  reject(formatted("expected {}, but found '{}{}'", what, dot, token_.text.substr(0, 60)));
}

char Lexer::character(size_t ahead) const {
  return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
}

void Lexer::skip_blanks() {
  for (;;) {
    const char c = character();
    size_t end = position_ + 1;
    if (c == '/' && character(1) == '/') {
      end = std::min(text_.find_first_of("\r\n", position_), text_.size());
      const std::string_view comment = text_.substr(position_, end - position_);
      if (comment == "// begin inline asm") in_inline_asm_ = true;
      if (comment == "// end inline asm") in_inline_asm_ = false;
    } else if (c == '/' && character(1) == '*') {
      end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) fail("{}:{}: this comment never ends", file_name_, line_);
      end += 2;
    } else if (c != ' ' && c != '\t' && c != '\r' && c != '\n') {
      return;
    }
    for (; position_ < end; ++position_)
      line_ += character() == '\n' || (character() == '\r' && character(1) != '\n');
  }
}

void Lexer::scan_number() {
  const bool decimal = character() != '0' || !is_letter(character(1));
  while (is_word_part(character()) || character() == '.') {
    const bool exponent = decimal && (character() == 'e' || character() == 'E');
    position_ += exponent && (character(1) == '-' || character(1) == '+') ? 2 : 1;
  }
}

void Lexer::scan_string() {
  for (++position_; character() != '"'; position_ += character() == '\\' ? 2 : 1) {
    if (character() == '\0' || character() == '\n') fail("{}:{}: this string never ends", file_name_, line_);
  }
}

Token Lexer::scan() {
  skip_blanks();
  if (position_ >= text_.size()) return {Token::Kind::End, {}, line_};
  const size_t start = position_;
  const char first = character();
  const auto token = [&](Token::Kind kind, size_t begin) {
    return Token{kind, text_.substr(begin, position_ - begin), line_};
  };
  if (is_letter(first) || first == '%') {
    for (++position_; is_word_part(character());) ++position_;
    return token(Token::Kind::Word, start);
  }
  if (first == '.' && is_word_part(character(1))) {
    for (++position_; is_word_part(character()) || (character() == ':' && character(1) == ':');) {
      position_ += character() == ':' ? 2 : 1;
    }
    return token(Token::Kind::Dotted, start + 1);
  }
  if (is_digit(first)) {
    scan_number();
    return token(Token::Kind::Number, start);
  }
  if (first == '"') {
    scan_string();
    const Token string = token(Token::Kind::String, start + 1);
    ++position_;
    return string;
  }
  if (first < '!' || first > '~') {
    fail("{}:{}: byte 0x{:02x} cannot be part of PTX text", file_name_, line_,
         static_cast<unsigned char>(first));
  }
  ++position_;
  return token(Token::Kind::Symbol, start);
}

}  // namespace surefuse::sim::ptx
