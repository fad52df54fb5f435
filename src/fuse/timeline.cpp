#include "fuse/timeline.h"

#include <algorithm>

namespace surefuse::fuse {

Timeline::Timeline(const graph::Program& program, const Call& call)
    : values_(program.nodes.size(), {.expiry = static_cast<ValueId>(program.nodes.size())}) {
  for (ValueId user = 0; user < std::ssize(values_); ++user) {
    for (const ValueId operand : program[user].operands) values_[operand].last_user = user;
  }
  for (const graph::NamedValue& output : program.outputs) ++values_[output.value].outputs;
  follow_steps(program);
  for (const Overlap& overlap : call.overlaps) {
    values_[program.outputs[overlap.output].value].overwrites.push_back(program.inputs[overlap.input].value);
    if (overlap.exact) follow_update(program, overlap);
  }
}

void Timeline::follow_steps(const graph::Program& program) {
  int gap = 0;
  int products = 0;
  for (ValueId value = 0; value < std::ssize(values_); ++value) {
    while (gap < std::ssize(program.steps) && program.steps[gap].position <= value) ++gap;
    if (program[value].op == graph::Op::Matmul || program[value].op == graph::Op::Attention) ++products;
    values_[value].gap = gap;
    values_[value].phase = gap + products;
  }
  for (int number = 0; number < std::ssize(program.steps); ++number) {
    const graph::OpaqueStep& step = program.steps[number];
    for (const ValueId operand : step.operands) values_[operand].last_step = number;
    for (const ValueId operand : step.overwritten) values_[operand].expiry = step.position;
    for (const ValueId result : step.results) values_[result].ready_gap = number + 1;
  }
}

void Timeline::follow_update(const graph::Program& program, const Overlap& overlap) {
  std::vector<ValueId> versions{program.outputs[overlap.output].value};
  while (program[versions.back()].op == graph::Op::Scatter) {
    const ValueId scatter = versions.back();
    const ValueId old = program[scatter].operands[0];
    const bool is_used_up = last_user(old) == scatter && last_step_reading(old) < gap(scatter) &&
                            values_[old].outputs == 0 &&
                            std::ranges::count(program[scatter].operands, old) == 1;
    if (!is_used_up) return;
    versions.push_back(old);
  }
  if (versions.back() != program.inputs[overlap.input].value) return;

  for (std::size_t i = 0; i < versions.size(); ++i) {
    values_[versions[i]].updated_output = overlap.output;
    if (i == 0) continue;
    values_[versions[i]].expiry = versions[i - 1];
    values_[versions[i - 1]].overwrites.push_back(versions[i]);
  }
}

}  // namespace surefuse::fuse
