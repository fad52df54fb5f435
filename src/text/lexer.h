// Cuts `.fuse` text into tokens, on demand, and reports errors at them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "surefuse/error.h"

namespace surefuse::text {

struct Token {
  enum class Kind : std::uint8_t {
    Name,
    Temporary,  // $12
    Integer,
    Real,
    String,       // with its quotes
    Punctuation,  // operators and brackets
    LineEnd,      // or a semicolon; there is none inside ( ) and [ ]
    End,
  };
  Kind kind = Kind::End;
  std::string_view text;  // part of the source, even if empty
  int line = 1;
  int column = 1;

  bool is(std::string_view spelling) const { return text == spelling; }
  std::string unquoted() const { return std::string(text.substr(1, text.size() - 2)); }
};

/// An error whose message already says where it is.
class LocatedError : public Error {
 public:
  using Error::Error;
};

constexpr std::size_t kMaxSourceBytes = std::size_t{1} << 30;
[[noreturn]] void refuse_long_source(const std::string& source_name);

class Lexer {
 public:
  Lexer(std::string_view source, std::string source_name);
  Lexer(const Lexer&) = delete;
  Lexer& operator=(const Lexer&) = delete;

  const Token& peek() const { return current_; }
  const Token& peek_second() const { return second_; }
  Token take();
  bool take_if(std::string_view spelling);
  Token expect(std::string_view spelling);
  /// `what` completes "expected ...".
  Token expect(Token::Kind kind, std::string_view what);
  void expect_line_end();

  /// "file:line:column"
  std::string location(const Token& token) const;
  [[noreturn]] void fail_at(const Token& token, std::string_view message) const;
  /// Fails at the next token, which is not `what` was expected.
  [[noreturn]] void fail_expected(std::string_view what) const;

  /// Runs `action`, and places any error of its at `token`.
  template <class Action>
  auto at(const Token& token, Action action) const {
    try {
      return action();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      fail_at(token, error.what());
    }
  }

 private:
  char ahead(std::size_t distance = 0) const;
  bool take_line_break();
  void skip_blanks();
  Token::Kind scan_number();
  Token::Kind scan_punctuation();
  Token::Kind scan_kind();
  Token scan();
  Token here() const;

  std::string text_;
  std::string_view source_;  // of `text_`
  std::string source_name_;
  std::size_t position_ = 0;
  std::size_t line_start_ = 0;  // later by the bytes that add no column
  int line_ = 1;
  int open_brackets_ = 0;
  Token outermost_bracket_;
  Token current_;
  Token second_;
};

}  // namespace surefuse::text
