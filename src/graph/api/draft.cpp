#include "graph/api/draft.h"

#include <map>
#include <set>

#include "support/error.h"

namespace surefuse::graph {

Program Draft::finish() const {
  Program program = builder.finish();
  if (schedule.empty()) return program;
  std::set<std::string> taken(program.symbols.begin(), program.symbols.end());
  std::map<std::string, std::string> names;  // by placeholder
  for (const NamedValue& named : program.names) {
    taken.insert(named.name);
    names.emplace(formatted("${}", named.value), named.name);
  }
  const auto name_for = [&](const std::string& placeholder) {
    if (const auto found = names.find(placeholder); found != names.end()) return found->second;
    const bool is_node = placeholder.front() == '$';
    std::string name = (is_node ? "t" : "partial") + placeholder.substr(1);
    while (!taken.insert(name).second) name += '_';
    if (is_node) program.names.push_back({name, std::stoi(placeholder.substr(1))});
    return names[placeholder] = name;
  };
  program.schedule = schedule;
  for (ScheduleCommand& command : program.schedule) {
    command.tensor = name_for(command.tensor);
    if (!command.other.empty()) command.other = name_for(command.other);
  }
  return program;
}

void Draft::refuse_partial() { fail("the result of rfactor can only be scheduled"); }

std::shared_ptr<Draft> Draft::join(std::shared_ptr<Draft> known, const Operand& operand) {
  if (!known) return operand.draft_;
  if (operand.draft_ && operand.draft_ != known)
    fail("values of two different ProgramBuilders cannot be combined");
  return known;
}

Operand Draft::call(std::string_view function, const std::vector<Operand>& operands,
                    const Keywords& keywords) {
  std::shared_ptr<Draft> draft;
  std::vector<Argument> positional;
  for (const Operand& operand : operands) {
    draft = join(draft, operand);
    if (of(operand) && argument_of(operand).as<Argument::Word>() != nullptr) refuse_partial();
    positional.push_back(argument_of(operand));
  }
  std::vector<Keyword> named;
  for (const auto& [name, operand] : keywords) {
    draft = join(draft, operand);
    named.push_back({name, argument_of(operand)});
  }
  if (draft) return wrap<Operand>(draft, graph::call(draft->builder, function, positional, named));
  Builder scratch("");
  const Argument result = graph::call(scratch, function, positional, named);
  if (result.as<Expr>() == nullptr) fail("{} needs a tensor or a symbol, to know its program", function);
  return wrap<Operand>(nullptr, result);
}

}  // namespace surefuse::graph
