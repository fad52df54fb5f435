#include "text/parse.h"

#include "support/format.h"
#include "support/suggest.h"
#include "text/expressions.h"
#include "text/schedule_block.h"
#include "text/spellings.h"

namespace surefuse::text {
namespace {

using graph::Argument;

class Parser {
 public:
  Parser(std::string_view source, std::string source_name)
      : lexer_(source, source_name), builder_(std::move(source_name)) {}

  graph::Program read_program() {
    skip_empty_lines();
    if (lexer_.peek().is("version") && !at_assignment()) read_version();
    for (skip_empty_lines(); lexer_.peek().kind != Token::Kind::End; skip_empty_lines()) {
      if (has_schedule_ && !lexer_.peek().is("output")) {
        lexer_.fail_at(lexer_.peek(), "only 'output' may follow the schedule");
      }
      read_statement();
      lexer_.expect_line_end();
    }
    return lexer_.at(lexer_.peek(), [&] { return builder_.finish(); });
  }

 private:
  enum class Declared : std::uint8_t { Input, Scalar, StepResult };

  void skip_empty_lines() {
    while (lexer_.peek().kind == Token::Kind::LineEnd) lexer_.take();
  }

  /// Keywords are not reserved: `output = x + 1` defines a value.
  bool at_assignment() const { return lexer_.peek_second().is("=") || lexer_.peek_second().is(","); }

  void read_version() {
    lexer_.take();
    const Token token = lexer_.peek();
    if (token.kind != Token::Kind::Integer) lexer_.fail_expected("a version number");
    const std::int64_t version = expressions_.read_integer();
    if (version > kFormatVersion) {
      lexer_.fail_at(token, formatted("this program needs version {} of the language, but this release of "
                                      "Surefuse reads up to version {}",
                                      version, kFormatVersion));
    }
    if (version < 1) lexer_.fail_at(token, "the first version of the language is 1");
    lexer_.expect_line_end();
  }

  void read_statement() {
    if (at_assignment()) return read_assignment();
    const Token keyword = lexer_.expect(Token::Kind::Name, "a statement");
    if (keyword.is("input")) return read_input(Declared::Input);
    if (keyword.is("scalar")) return read_input(Declared::Scalar);
    if (keyword.is("symbol"))
      return read_names([&](const Token& name) { expressions_.declare_symbol(name); });
    if (keyword.is("output")) return read_names([&](const Token& name) { add_output(name); });
    if (keyword.is("require")) return read_requirement(keyword);
    if (keyword.is("opaque")) return read_step(keyword);
    if (keyword.is("version")) lexer_.fail_at(keyword, "'version' must be the first statement");
    if (keyword.is("schedule")) {
      has_schedule_ = true;
      skip_empty_lines();
      return read_schedule_block(lexer_, scope_, expressions_, builder_);
    }
    const std::vector<std::string> keywords{"input",   "scalar", "symbol",  "output",
                                            "require", "opaque", "schedule"};
    lexer_.fail_at(keyword,
                   formatted("expected 'NAME = ...' or one of {}, but found '{}'{}", join(keywords, ", "),
                             keyword.text, suggestion(keyword.text, keywords)));
  }

  template <class Use>
  void read_names(Use use) {
    do use(lexer_.expect(Token::Kind::Name, "a name"));
    while (lexer_.take_if(","));
  }

  DType read_dtype() {
    const Token token = lexer_.expect(Token::Kind::Name, "a dtype");
    if (const auto dtype = graph::find_dtype(token.text)) return *dtype;
    std::vector<std::string> names(graph::kDTypeCount);
    for (int i = 0; i < graph::kDTypeCount; ++i) names[i] = name_of(static_cast<DType>(i));
    lexer_.fail_at(token, formatted("'{}' is not one of the dtypes {}{}", token.text, join(names, ", "),
                                    suggestion(token.text, names)));
  }

  void read_input(Declared kind) {
    const bool by_value = kind == Declared::Scalar;
    const Token name = lexer_.expect(Token::Kind::Name, "a name");
    scope_.check_unused(name);
    lexer_.expect(":");
    const DType dtype = read_dtype();
    if (by_value && lexer_.peek().is("["))
      lexer_.fail_at(lexer_.peek(), "a scalar has no shape; use 'input'");
    const graph::Builder::Checkpoint before = builder_.checkpoint();
    const graph::Shape shape = by_value ? graph::Shape() : expressions_.read_declared_shape();
    if (kind == Declared::StepResult && builder_.checkpoint().nodes != before.nodes)
      lexer_.fail_at(name, "the shape of a step's result cannot compute a tensor");
    const graph::ValueId value = lexer_.at(name, [&] {
      if (kind == Declared::StepResult) return builder_.step_result(name.text, dtype, shape);
      return by_value ? builder_.scalar(name.text, dtype) : builder_.input(name.text, dtype, shape);
    });
    scope_.define(name, Argument::Tensor{{&builder_, value}, by_value});
  }

  /// `opaque "name" reads a, b writes c gives d: f32[M], e: f32[N]`, where each clause may be missing.
  void read_step(const Token& keyword) {
    const std::string name{lexer_.expect(Token::Kind::String, "a name in double quotes").unquoted()};
    const auto read_operands = [&](std::string_view clause) {
      std::vector<graph::ValueId> values;
      for (bool more = lexer_.take_if(clause); more; more = lexer_.take_if(",")) {
        const Token start = lexer_.peek();
        const Argument value = expressions_.read();
        values.push_back(lexer_.at(start, [&] { return graph::to_tensor(builder_, value).id; }));
      }
      return values;
    };
    std::vector<graph::ValueId> operands = read_operands("reads");
    std::vector<graph::ValueId> overwritten = read_operands("writes");
    lexer_.at(keyword, [&] { builder_.step(name, std::move(operands), std::move(overwritten)); });
    for (bool more = lexer_.take_if("gives"); more; more = lexer_.take_if(","))
      read_input(Declared::StepResult);
  }

  void read_assignment() {
    std::vector<Token> targets;
    do {
      const bool is_temporary = lexer_.peek().kind == Token::Kind::Temporary;
      targets.push_back(is_temporary ? lexer_.take() : lexer_.expect(Token::Kind::Name, "a name"));
    } while (lexer_.take_if(","));
    const Token equals = lexer_.expect("=");
    const Argument value = expressions_.read();
    if (targets.size() == 1) return assign(targets.front(), value);
    const std::size_t count = value.items() != nullptr ? value.items()->size() : 1;
    if (count != targets.size()) {
      lexer_.fail_at(
          equals, formatted("there are {} names on the left, but the right gives {}", targets.size(), count));
    }
    for (std::size_t i = 0; i < count; ++i) assign(targets[i], (*value.items())[i]);
  }

  void assign(const Token& target, const Argument& value) {
    if (target.is("_")) return;
    scope_.define(target, value);
    const auto* tensor = value.as<Argument::Tensor>();
    if (tensor != nullptr && target.kind == Token::Kind::Name) builder_.name(target.text, tensor->value.id);
  }

  void add_output(const Token& name) {
    const Argument& value = scope_.look_up(name);
    lexer_.at(name, [&] { builder_.output(name.text, graph::to_tensor(builder_, value).id); });
  }

  void read_requirement(const Token& keyword) {
    using Relation = graph::Requirement::Relation;
    graph::Expr left = expressions_.read_size(kComparisonPrecedence + 1);
    const Token relation = lexer_.peek();
    const bool is_greater = relation.is(">") || relation.is(">=");
    if (!is_greater && !relation.is("==") && !relation.is("<") && !relation.is("<=")) {
      lexer_.fail_expected("one of == < <= > >=");
    }
    lexer_.take();
    graph::Expr right = expressions_.read_size(kComparisonPrecedence + 1);
    if (is_greater) std::swap(left, right);
    std::string reason = formatted("line {} has a requirement", keyword.line);
    if (lexer_.take_if(","))
      reason = lexer_.expect(Token::Kind::String, "a reason in double quotes").unquoted();
    lexer_.at(relation, [&] {
      const bool is_strict = relation.is("<") || relation.is(">");
      builder_.require(is_strict ? left + 1 : left, relation.is("==") ? Relation::Equal : Relation::AtMost,
                       right, reason);
    });
  }

  Lexer lexer_;
  graph::Builder builder_;
  Scope scope_{lexer_};
  ExpressionReader expressions_{lexer_, scope_, builder_};
  bool has_schedule_ = false;
};

}  // namespace

graph::Program parse(std::string_view source, std::string source_name) {
  return Parser(source, std::move(source_name)).read_program();
}

}  // namespace surefuse::text
