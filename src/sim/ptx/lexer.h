// Cuts PTX text into tokens, one at a time.
#pragma once

#include <string>
#include <string_view>

namespace surefuse::sim::ptx {

struct Token {
  enum class Kind { Word, Dotted, Number, String, Symbol, End };

  Kind kind = Kind::End;
  std::string_view text;  ///< Without a leading dot, or quotes.
  int line = 1;
};

class Lexer {
 public:
  Lexer(std::string_view text, std::string_view file_name);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(char symbol) const { return at(Token::Kind::Symbol) && token_.text[0] == symbol; }
  bool at_dotted(std::string_view name) const { return at(Token::Kind::Dotted) && token_.text == name; }

  Token next();
  bool accept(char symbol);
  bool accept_dotted(std::string_view name);
  void expect(char symbol);
  std::string_view expect(Token::Kind kind, std::string_view what);
  void skip_line(int line);

  /// Throws an `Error` for the current line.
  [[noreturn]] void reject(std::string_view message) const;
  [[noreturn]] void expected(std::string_view what) const;
  /// Whether the next token lies between the comments that LLVM puts around inline assembly.
  bool in_inline_asm() const { return in_inline_asm_; }

 private:
  char character(size_t ahead = 0) const;
  void skip_blanks();
  Token scan();
  void scan_number();
  void scan_string();

  std::string_view text_;
  std::string_view file_name_;
  size_t position_ = 0;
  int line_ = 1;
  bool in_inline_asm_ = false;
  Token token_;
};

}  // namespace surefuse::sim::ptx
