// Cuts a planned program into groups, each with one iteration space.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fuse/call.h"
#include "fuse/group.h"
#include "plan/plan.h"

namespace surefuse::fuse {

/// A dense tensor that one group writes and later ones read.
struct Intermediate {
  std::string name;
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;  // as it lies in memory
};

struct Fusion {
  std::vector<Group> groups;  // in the order in which they run
  std::vector<Intermediate> temporaries;
};

Fusion fuse(const plan::Plan& plan, const Call& call);

/// Merges neighbouring axes that every access walks as one.
Group coalesce(Group group);

}  // namespace surefuse::fuse
