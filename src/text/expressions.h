// Reads expressions, and builds each operation as soon as it has been read: there is no syntax tree.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "graph/functions.h"
#include "text/lexer.h"

namespace surefuse::text {

/// Brackets, calls and prefix operators inside one another. The reader recurses once for each.
constexpr int kMaxNesting = 200;

/// What the names of a file stand for.
class Scope {
 public:
  explicit Scope(const Lexer& lexer) : lexer_(lexer) {}

  void check_unused(const Token& name) const;
  void define(const Token& name, graph::Argument value);
  const graph::Argument* find(std::string_view name) const;
  /// Fails, with a suggestion, if the name is unknown.
  const graph::Argument& look_up(const Token& name) const;

 private:
  struct Definition {
    graph::Argument value;
    int line;
  };

  const Lexer& lexer_;
  std::map<std::string_view, Definition> definitions_;
};

class ExpressionReader {
 public:
  ExpressionReader(Lexer& lexer, Scope& scope, graph::Builder& builder)
      : lexer_(lexer), scope_(scope), builder_(builder) {}

  /// Reads operators of at least this precedence.
  graph::Argument read(int precedence = 0);
  graph::Expr read_size(int precedence = 0);
  std::int64_t read_integer();
  /// `[M, 2 * N]` in a declaration, where a new name is a new symbol.
  graph::Shape read_declared_shape();
  graph::Expr declare_symbol(const Token& name);

  /// Calls `read_item` for each item of a list whose opening bracket has been taken.
  template <class ReadItem>
  void read_items(std::string_view closing, ReadItem read_item) {
    while (!lexer_.take_if(closing)) {
      read_item();
      if (!lexer_.take_if(",") && !lexer_.peek().is(closing)) {
        lexer_.fail_expected("',' or '" + std::string(closing) + "'");
      }
    }
  }

 private:
  graph::Argument read_prefixed();
  graph::Argument read_primary();
  graph::Argument read_number(bool negated);
  graph::Argument read_name();
  graph::Argument read_bracketed();
  graph::Argument read_call();
  graph::Argument read_word();
  graph::Argument read_index_item();
  graph::Argument apply(const Token& token, std::string_view function,
                        const std::vector<graph::Argument>& operands);

  Lexer& lexer_;
  Scope& scope_;
  graph::Builder& builder_;
  int nesting_ = 0;
  bool declaring_ = false;
};

}  // namespace surefuse::text
