// What a schedule tells users and the reference about itself.
#pragma once

#include <string>
#include <vector>

#include "lower/lower_program.h"
#include "schedule/schedule.h"

namespace surefuse::lower {

/// A readable stem, and a hash of `identity`.
std::string kernel_name(const fuse::Group& group, const std::string& identity);

/// One entry for each name. The unused results of a reduction are reported along with the others.
std::vector<TensorReport> report_tensors(const schedule::Schedule& schedule,
                                         const std::vector<Memory>& memories, const graph::Program& source,
                                         int launch);

/// The most rounded steps between an element and the result, at the sizes of this call.
std::int64_t reduction_depth(const schedule::Schedule& schedule, fuse::NodeId reduction);

}  // namespace surefuse::lower
