// Makes a group independent of its place in the program, so that equal layers and equal pieces share a
// kernel.
#pragma once

#include <map>
#include <string>

#include "fuse/group.h"

namespace surefuse::fuse {

/// Numbers what is anonymous within the group: arguments as `x0` and `x1` if it reads them and `y0` if it
/// writes them, and symbols as `n0`. The offsets and the count of such arguments become symbols. Returns what
/// each argument's new name stands for.
std::map<std::string, std::string> localize(Group& group);

}  // namespace surefuse::fuse
