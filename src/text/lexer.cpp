#include "text/lexer.h"

#include <algorithm>
#include <bit>

#include "support/encoding.h"
#include "support/format.h"

namespace surefuse::text {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // as in code copied from a web page
constexpr std::size_t kContext = 100;  // bytes of a long line that are shown on each side of the caret

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_continuation_byte(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }
bool is_control(char c) { return (static_cast<unsigned char>(c) < ' ' && c != '\t') || c == '\x7F'; }

/// The character at the start of `text`. Its code is given, since it may be invisible or look like another.
std::string describe_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80)
    return is_control(text.front()) ? formatted("U+{:04X}", lead) : formatted("'{}'", text.front());
  const std::size_t length = std::countl_one(lead);
  const std::string_view rest = text.substr(1, length - 1);
  if (length < 2 || length > 4 ||
      std::count_if(rest.begin(), rest.end(), is_continuation_byte) != length - 1) {
    return formatted("0x{:02X}, which is not UTF-8", lead);
  }
  unsigned code = lead & (0x7F >> length);
  for (const char byte : rest) code = code << 6 | (static_cast<unsigned char>(byte) & 0x3F);
  return formatted("U+{:04X}; outside comments, a program is ASCII", code);
}

/// The line that holds `offset`, and a caret under that place.
std::string excerpt(std::string_view source, std::size_t offset) {
  std::size_t start = offset == 0 ? 0 : source.find_last_of("\r\n", offset - 1) + 1;
  std::size_t end = std::min(source.find_first_of("\r\n", offset), source.size());
  if (source.substr(start, end - start).find_first_not_of(" \t") == std::string_view::npos) return "";
  start = std::max(start, offset - std::min(offset, kContext));
  end = std::min(end, offset + kContext);
  while (end > offset && end < source.size() && is_continuation_byte(source[end])) --end;
  std::string line(source.substr(start, end - start));
  std::replace_if(line.begin(), line.end(), is_control, '?');
  std::string margin;
  for (const char c : source.substr(start, offset - start)) {
    if (!is_continuation_byte(c)) margin += c == '\t' ? '\t' : ' ';
  }
  return formatted("\n    {}\n    {}^", line, margin);
}

}  // namespace

void refuse_long_source(const std::string& source_name) {
  throw LocatedError(formatted("{}:1:1: error: a program may have at most 1 GiB of text", source_name));
}

Lexer::Lexer(std::string_view source, std::string source_name) : source_name_(std::move(source_name)) {
  if (source.size() > kMaxSourceBytes) refuse_long_source(source_name_);
  source_ = text_ = as_utf8(source, source_name_);
  current_ = scan();
  second_ = scan();
}

char Lexer::ahead(std::size_t distance) const {
  return position_ + distance < source_.size() ? source_[position_ + distance] : '\0';
}

Token Lexer::here() const {
  return {Token::Kind::End, source_.substr(position_, 0), line_,
          static_cast<int>(position_ - line_start_) + 1};
}

bool Lexer::take_line_break() {
  if (ahead() != '\n' && ahead() != '\r') return false;
  position_ += ahead() == '\r' && ahead(1) == '\n' ? 2 : 1;
  line_start_ = position_;
  ++line_;
  return true;
}

void Lexer::skip_blanks() {
  while (true) {
    if (ahead() == ' ' || ahead() == '\t' || ahead() == '\f') {
      ++position_;
    } else if (source_.substr(position_).starts_with(kNoBreakSpace)) {
      position_ += kNoBreakSpace.size();
      line_start_ += kNoBreakSpace.size() - 1;
    } else if (ahead() == '#') {
      position_ = std::min(source_.find_first_of("\r\n", position_), source_.size());
    } else if (ahead() == '\\' && (ahead(1) == '\n' || ahead(1) == '\r')) {
      ++position_;
      take_line_break();
    } else if (open_brackets_ == 0 || !take_line_break()) {
      return;
    }
  }
}

/// Takes all that could belong to a number. Whether it is well formed shows when it is converted.
Token::Kind Lexer::scan_number() {
  const bool is_hex = ahead() == '0' && (ahead(1) == 'x' || ahead(1) == 'X');
  Token::Kind kind = Token::Kind::Integer;
  while (is_digit(ahead()) || is_letter(ahead()) || ahead() == '.') {
    const bool is_exponent = !is_hex && (ahead() == 'e' || ahead() == 'E');
    if (is_exponent || ahead() == '.') kind = Token::Kind::Real;
    position_ += is_exponent && (ahead(1) == '-' || ahead(1) == '+') ? 2 : 1;
  }
  return kind;
}

Token::Kind Lexer::scan_punctuation() {
  const std::string_view rest = source_.substr(position_);
  for (const std::string_view spelling : {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
    if (!rest.starts_with(spelling)) continue;
    position_ += spelling.size();
    return Token::Kind::Punctuation;
  }
  if (std::string_view("+-*/%@&|^~<>=,:.()[]{}").find(ahead()) == std::string_view::npos) {
    fail_at(here(), "unexpected character " + describe_character(rest));
  }
  if ((ahead() == '(' || ahead() == '[') && open_brackets_++ == 0) outermost_bracket_ = here();
  if ((ahead() == ')' || ahead() == ']') && open_brackets_ > 0) --open_brackets_;
  ++position_;
  return Token::Kind::Punctuation;
}

Token::Kind Lexer::scan_kind() {
  const char first = ahead();
  if (position_ == source_.size()) return Token::Kind::End;
  if (take_line_break()) return Token::Kind::LineEnd;
  if (is_digit(first) || (first == '.' && is_digit(ahead(1)))) return scan_number();
  if (first == ';') {
    ++position_;
    return Token::Kind::LineEnd;
  }
  if (is_letter(first) || (first == '$' && is_digit(ahead(1)))) {
    do ++position_;
    while (is_letter(ahead()) || is_digit(ahead()));
    return first == '$' ? Token::Kind::Temporary : Token::Kind::Name;
  }
  if (first != '"') return scan_punctuation();
  const Token quote = here();
  for (++position_; ahead() != '"'; ++position_) {
    if (is_control(ahead())) fail_at(quote, "this string does not end on its line");
    if (is_continuation_byte(ahead())) ++line_start_;
  }
  ++position_;
  return Token::Kind::String;
}

Token Lexer::scan() {
  skip_blanks();
  Token token = here();
  const std::size_t start = position_;
  token.kind = scan_kind();
  token.text = source_.substr(start, position_ - start);
  return token;
}

Token Lexer::take() {
  const Token taken = current_;
  current_ = second_;
  second_ = scan();
  return taken;
}

bool Lexer::take_if(std::string_view spelling) {
  if (!current_.is(spelling)) return false;
  take();
  return true;
}

Token Lexer::expect(std::string_view spelling) {
  if (!current_.is(spelling)) fail_expected(formatted("'{}'", spelling));
  return take();
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (current_.kind != kind) fail_expected(what);
  return take();
}

void Lexer::expect_line_end() {
  if (current_.kind != Token::Kind::End) expect(Token::Kind::LineEnd, "the end of the line");
}

std::string Lexer::location(const Token& token) const {
  return formatted("{}:{}:{}", source_name_, token.line, token.column);
}

void Lexer::fail_at(const Token& token, std::string_view message) const {
  const auto offset = static_cast<std::size_t>(token.text.data() - source_.data());
  throw LocatedError(formatted("{}: error: {}{}", location(token), message, excerpt(source_, offset)));
}

void Lexer::fail_expected(std::string_view what) const {
  if (current_.kind == Token::Kind::End && open_brackets_ > 0) {
    fail_at(outermost_bracket_, "this bracket is never closed");
  }
  const std::string found = current_.kind == Token::Kind::End ? "the end of the file"
                            : current_.kind == Token::Kind::LineEnd && !current_.is(";")
                                ? "the end of the line"
                                : formatted("'{}'", current_.text.substr(0, kContext));
  const bool is_inside = open_brackets_ > 0 && outermost_bracket_.line < current_.line;
  const std::string note =
      is_inside ? formatted(" (a bracket is open since line {})", outermost_bracket_.line) : "";
  fail_at(current_, formatted("expected {}, but found {}{}", what, found, note));
}

}  // namespace surefuse::text
