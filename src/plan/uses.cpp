#include <map>
#include <set>
#include <tuple>

#include "plan/passes.h"

namespace surefuse::plan {

using graph::ValueId;

namespace {

/// For each live node, the first that differs from it only by expansions. In a batch of one row those vanish,
/// and the two are one node.
std::vector<ValueId> find_twins(const graph::Program& program, const std::vector<bool>& live) {
  std::vector<ValueId> twins(program.nodes.size());
  std::map<std::tuple<graph::Op, DType, std::vector<ValueId>>, ValueId> known;
  for (ValueId id = 0; id < std::ssize(twins); ++id) {
    const graph::Node& node = program[id];
    if (node.op == graph::Op::Fence) known.clear();
    twins[id] = node.op == graph::Op::Expand ? twins[node.operands[0]] : id;
    if (!live[id] || !graph::is_elementwise(node.op) || node.op == graph::Op::Fence) continue;
    std::vector<ValueId> operands = node.operands;
    for (ValueId& operand : operands) operand = twins[operand];
    twins[id] = known.try_emplace({node.op, node.dtype, std::move(operands)}, id).first->second;
  }
  return twins;
}

}  // namespace

std::vector<int> count_uses(const graph::Program& program) {
  const std::vector<bool> live = live_or_fenced(program);
  const std::vector<ValueId> twins = find_twins(program, live);
  std::vector<int> uses(program.nodes.size());
  for (ValueId id = 0; id < std::ssize(uses); ++id) {
    if (!live[id] || twins[id] != id) continue;
    for (const ValueId operand : program[id].operands) ++uses[twins[operand]];
  }
  for (const graph::NamedValue& output : program.outputs) ++uses[twins[output.value]];

  std::set<std::string> scheduled;
  for (const graph::ScheduleCommand& command : program.schedule)
    scheduled.insert({command.tensor, command.other});
  for (const auto& [name, value] : program.names) uses[twins[value]] += scheduled.contains(name) ? 1 : 0;

  for (ValueId id = 0; id < std::ssize(uses); ++id) uses[id] = live[id] ? uses[twins[id]] : 0;
  return uses;
}

}  // namespace surefuse::plan
