// Cuts a planned program into groups, each with one iteration space.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "fuse/call.h"
#include "fuse/group.h"
#include "fuse/options.h"
#include "plan/plan.h"

namespace surefuse::fuse {

/// A dense tensor that one group writes and later ones read.
struct Intermediate {
  std::string name;
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;  // as it lies in memory
};

/// A result that may take the memory of a donated input. The kernel is right either way.
struct Donation {
  int input = 0;
  Storage recipient;
};

struct Fusion {
  std::vector<Group> groups;  // in the order in which they run
  std::vector<Intermediate> temporaries;
  std::vector<Donation> donations;
  std::set<int> updated;       // the outputs that keep part of what their memory holds
  bool hides_operand = false;  // an opaque step's operand is in a temporary when the step comes
};

Fusion fuse(const plan::Plan& plan, const Call& call, const Options& options = {});

/// Merges neighbouring axes that every access walks as one, and splits those that hide a load's runs.
Group coalesce(Group group);

}  // namespace surefuse::fuse
