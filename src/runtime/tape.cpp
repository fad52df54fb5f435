#include "runtime/tape.h"

#include <map>

#include "runtime/launch_plan.h"
#include "support/error.h"

namespace surefuse::runtime {
namespace {

using Kind = Action::Kind;

class Recorder {
 public:
  Recorder(const graph::Program& program, const lower::LoweredProgram& lowered,
           std::span<const OutputUse> outputs)
      : program_(program),
        lowered_(lowered),
        outputs_(outputs),
        exists_(program.inputs.size(), true),
        tape_(program.steps.size() + 1) {
    exists_.resize(program.inputs.size() + outputs.size() + lowered.temporaries.size());
    for (const fuse::Donation& donation : lowered.donations)
      origins_[slot_of(program, donation.recipient)] = {Kind::Inherit, donation.input};
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      if (outputs[output].overwrites >= 0)
        origins_[program.inputs.size() + output] = {Kind::Overwrite, outputs[output].overwrites};
    }
  }

  Tape run() {
    for (std::uint32_t number = 0; number < lowered_.launches.size(); ++number) {
      const lower::Launch& launch = lowered_.launches[number];
      for (const std::uint32_t slot : slots_of(launch)) create(slot, launch.gap);
      tape_[launch.gap].push_back({Kind::Launch, number});
      for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
        const lower::Argument& argument = launch.arguments[i];
        const bool is_input =
            argument.kind == lower::Argument::Kind::Output && outputs_[argument.value].overwrites >= 0;
        if (is_input && launch.kernel->buffers[launch.kernel->parameters[i].buffer].written)
          tape_[launch.gap].push_back({Kind::Flush, static_cast<std::uint32_t>(slot_of(program_, argument))});
      }
    }
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      const std::uint32_t slot = program_.inputs.size() + output;
      create(slot, outputs_[output].gap);  // no kernel writes an empty one
      tape_[outputs_[output].gap].push_back({Kind::Deliver, slot});
    }
    add_releases();
    return std::move(tape_);
  }

 private:
  std::vector<std::uint32_t> slots_of(const lower::Launch& launch) const {
    std::vector<std::uint32_t> slots;
    for (const lower::Argument& argument : launch.arguments) {
      if (argument.kind != lower::Argument::Kind::Size) slots.push_back(slot_of(program_, argument));
    }
    return slots;
  }

  std::vector<std::uint32_t> slots_of(const Action& action) const {
    if (action.kind == Kind::Launch) return slots_of(lowered_.launches[action.target]);
    if (action.kind == Kind::Overwrite) return {action.target, action.source};
    return {action.target};
  }

  void create(std::uint32_t slot, int gap) {
    if (exists_[slot]) return;
    exists_[slot] = true;
    const auto found = origins_.find(slot);
    const auto [kind, source] = found == origins_.end() ? Origin{Kind::Allocate, 0} : found->second;
    tape_[gap].push_back({kind, slot, source});
  }

  /// From the end, so that a slot's first appearance is its last use.
  void add_releases() {
    std::vector<bool> is_used_later(exists_.size());
    for (auto gap = tape_.rbegin(); gap != tape_.rend(); ++gap) {
      std::vector<Action> backwards;
      for (auto action = gap->rbegin(); action != gap->rend(); ++action) {
        for (const std::uint32_t slot : slots_of(*action)) {
          if (!is_used_later[slot]) backwards.push_back({Kind::Release, slot});
          is_used_later[slot] = true;
        }
        backwards.push_back(*action);
      }
      gap->assign(backwards.rbegin(), backwards.rend());
    }
    release_unread_inputs(is_used_later);
  }

  void release_unread_inputs(const std::vector<bool>& is_used) {
    std::vector<int> ready_gaps(program_.nodes.size());
    for (int step = 0; step < std::ssize(program_.steps); ++step) {
      for (const graph::ValueId result : program_.steps[step].results) ready_gaps[result] = step + 1;
    }
    for (std::uint32_t input = 0; input < program_.inputs.size(); ++input) {
      std::vector<Action>& gap = tape_[ready_gaps[program_.inputs[input].value]];
      if (!is_used[input]) gap.insert(gap.begin(), {Kind::Release, input});
    }
  }

  using Origin = std::pair<Kind, std::uint32_t>;

  const graph::Program& program_;
  const lower::LoweredProgram& lowered_;
  std::span<const OutputUse> outputs_;
  std::map<std::size_t, Origin> origins_;  // of the slots that are not allocated
  std::vector<bool> exists_;
  Tape tape_;
};

}  // namespace

Tape make_tape(const graph::Program& program, const lower::LoweredProgram& lowered,
               std::span<const OutputUse> outputs) {
  if (lowered.hides_operand) fail("an input that is updated in place shares memory with another");
  return Recorder(program, lowered, outputs).run();
}

}  // namespace surefuse::runtime
