#include "text/schedule_block.h"

#include <algorithm>
#include <set>

#include "support/format.h"
#include "support/suggest.h"
#include "text/spellings.h"

namespace surefuse::text {
namespace {

using graph::ScheduleCommand;
using Kind = ScheduleCommand::Kind;

class ScheduleReader {
 public:
  ScheduleReader(Lexer& lexer, const Scope& scope, ExpressionReader& expressions)
      : lexer_(lexer), scope_(scope), expressions_(expressions) {}

  ScheduleCommand read_command() {
    ScheduleCommand command;
    command.location = lexer_.location(lexer_.peek());
    std::optional<Token> target;
    if (lexer_.peek_second().is("=")) {
      target = lexer_.expect(Token::Kind::Name, "a name");
      lexer_.take();
    }
    command.tensor = read_tensor();
    lexer_.expect(".");
    const Token method = lexer_.peek();
    command.kind = read_choice<Kind>(kCommandWords);
    if (target.has_value() != (command.kind == Kind::Rfactor)) {
      lexer_.fail_at(method, target ? formatted("{} gives no tensor to name; only rfactor does", method.text)
                                    : "name the tensor that rfactor gives: partial = t.rfactor([1])");
    }
    lexer_.expect("(");
    read_arguments(command);
    lexer_.expect(")");
    if (target) command.other = define_partial(*target);
    return command;
  }

 private:
  void read_arguments(ScheduleCommand& command) {
    const auto read_number = [&] { command.numbers.push_back(expressions_.read_integer()); };
    switch (command.kind) {
      case Kind::Split:
        read_number();
        lexer_.expect(",");
        return read_number();
      case Kind::Merge: return read_number();
      case Kind::Reorder:
      case Kind::Rfactor: lexer_.expect("["); return expressions_.read_items("]", read_number);
      case Kind::Parallelize:
        read_number();
        lexer_.expect(",");
        command.parallel = read_choice<Parallel>(kParallelWords);
        return;
      case Kind::Cache: command.memory = read_choice<Memory>(kMemoryWords); return;
      case Kind::ComputeAt:
        command.other = read_tensor();
        lexer_.expect(",");
        read_number();
        if (lexer_.take_if(",")) command.inlining = read_choice<Inlining>(kInliningWords);
        return;
    }
  }

  template <class Enum>
  Enum read_choice(std::span<const std::string_view> words) {
    const Token token = lexer_.expect(Token::Kind::Name, "one of " + join(words, ", "));
    const auto found = std::find(words.begin(), words.end(), token.text);
    if (found != words.end()) return static_cast<Enum>(found - words.begin());
    const std::vector<std::string> names(words.begin(), words.end());
    lexer_.fail_at(token, formatted("'{}' is not one of {}{}", token.text, join(words, ", "),
                                    suggestion(token.text, names)));
  }

  std::string read_tensor() {
    const Token name = lexer_.expect(Token::Kind::Name, "the name of a tensor");
    if (!partials_.contains(name.text) && scope_.look_up(name).as<graph::Argument::Tensor>() == nullptr) {
      lexer_.fail_at(name, formatted("'{}' is not a tensor", name.text));
    }
    return std::string(name.text);
  }

  std::string define_partial(const Token& name) {
    scope_.check_unused(name);
    if (!partials_.insert(name.text).second)
      lexer_.fail_at(name, formatted("'{}' is already defined", name.text));
    return std::string(name.text);
  }

  Lexer& lexer_;
  const Scope& scope_;
  ExpressionReader& expressions_;
  std::set<std::string_view> partials_;  // the tensors that rfactor made
};

}  // namespace

void read_schedule_block(Lexer& lexer, const Scope& scope, ExpressionReader& expressions,
                         graph::Builder& builder) {
  ScheduleReader reader(lexer, scope, expressions);
  const Token brace = lexer.expect("{");
  while (!lexer.take_if("}")) {
    if (lexer.peek().kind == Token::Kind::End) lexer.fail_at(brace, "this brace is never closed");
    if (lexer.peek().kind != Token::Kind::LineEnd) builder.schedule(reader.read_command());
    if (!lexer.peek().is("}")) lexer.expect_line_end();
  }
}

}  // namespace surefuse::text
