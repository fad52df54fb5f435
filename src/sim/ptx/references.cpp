#include "sim/ptx/references.h"

#include <vector>

namespace surefuse::sim::ptx {
namespace {

template <class Visit>
void for_each_name(const Operand& operand, const Visit& visit) {
  if (operand.kind == Operand::Kind::Name) visit(operand.name);
  for (const Operand& item : operand.items) for_each_name(item, visit);
}

template <class Visit>
void for_each_name(const Statement& statement, const Visit& visit) {
  for (const Operand& operand : statement.operands) for_each_name(operand, visit);
}

template <class Visit>
void for_each_name(const Variable& variable, const Visit& visit) {
  for (const Initializer& initializer : variable.initializers) for_each_name(initializer.value, visit);
}

}  // namespace

std::set<std::string> reachable_from(const File& file, const std::string& kernel) {
  std::set<std::string> reached;
  std::vector<std::string> pending{kernel};
  const auto reach = [&](const std::string& name) {
    if ((file.variables.contains(name) || file.functions.contains(name)) && reached.insert(name).second)
      pending.push_back(name);
  };
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (const auto function = file.functions.find(name); function != file.functions.end()) {
      for (const Statement& statement : function->second.statements) for_each_name(statement, reach);
    } else {
      for_each_name(file.variables.at(name), reach);
    }
  }
  return reached;
}

std::set<std::string> address_taken_functions(const File& file) {
  std::set<std::string> taken;
  const auto take = [&](const std::string& name) {
    const auto function = file.functions.find(name);
    if (function != file.functions.end() && function->second.has_body && !function->second.is_kernel)
      taken.insert(name);
  };
  for (const auto& [name, variable] : file.variables) for_each_name(variable, take);
  for (const auto& [name, function] : file.functions) {
    for (const Statement& statement : function.statements) {
      if (statement.opcode == "mov") for_each_name(statement, take);
    }
  }
  return taken;
}

}  // namespace surefuse::sim::ptx
