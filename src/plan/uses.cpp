#include <set>

#include "graph/binding.h"
#include "plan/passes.h"

namespace surefuse::plan {

using graph::ValueId;

std::vector<int> count_uses(const graph::Program& program) {
  const std::vector<bool> live = graph::live_nodes(program);
  std::vector<int> uses(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(uses); ++id) {
    if (!live[id]) continue;
    for (const ValueId operand : program[id].operands) ++uses[operand];
  }
  for (const graph::NamedValue& output : program.outputs) ++uses[output.value];

  std::set<std::string> scheduled;
  for (const graph::ScheduleCommand& command : program.schedule)
    scheduled.insert({command.tensor, command.other});
  for (const auto& [name, value] : program.names) uses[value] += scheduled.contains(name) ? 1 : 0;
  return uses;
}

}  // namespace surefuse::plan
