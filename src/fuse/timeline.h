// When values are in memory: after which opaque step, and until what overwrites them.
#pragma once

#include <vector>

#include "fuse/call.h"
#include "graph/program.h"

namespace surefuse::fuse {

using graph::ValueId;

class Timeline {
 public:
  Timeline(const graph::Program& program, const Call& call);

  /// The gap in which the value is written. It may be computed earlier, or inlined into a later one.
  int gap(ValueId value) const { return values_[value].gap; }
  /// The same, but counting matrix products and attention as well as steps. Values of two phases are seldom
  /// in one kernel.
  int phase(ValueId value) const { return values_[value].phase; }
  /// The first gap that can read an input.
  int ready_gap(ValueId input) const { return values_[input].ready_gap; }
  /// Or -1.
  int last_step_reading(ValueId value) const { return values_[value].last_step; }
  /// The last node that has the value as an operand, or -1.
  ValueId last_user(ValueId value) const { return values_[value].last_user; }

  /// The first node that can no longer read the value's memory; past the end if all can.
  ValueId expiry(ValueId value) const { return values_[value].expiry; }
  /// The values whose memory is lost when this one is stored.
  const std::vector<ValueId>& overwritten_by(ValueId value) const { return values_[value].overwrites; }

  /// Scatters that lead from an input to an output in the same memory need only store what they change. For
  /// each of them and that input, this is the output; otherwise -1.
  int updated_output(ValueId value) const { return values_[value].updated_output; }

 private:
  struct Facts {
    int gap = 0;
    int phase = 0;
    int ready_gap = 0;
    int last_step = -1;
    ValueId last_user = -1;
    ValueId expiry = 0;
    int updated_output = -1;
    int outputs = 0;  // how many it is
    std::vector<ValueId> overwrites;
  };

  void follow_steps(const graph::Program& program);
  void follow_update(const graph::Program& program, const Overlap& overlap);

  std::vector<Facts> values_;
};

}  // namespace surefuse::fuse
