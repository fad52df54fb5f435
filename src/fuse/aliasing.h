// Lets groups write where others have read: over an input that an output overlaps, or one that is donated.
#pragma once

#include "fuse/context.h"
#include "fuse/fuse.h"

namespace surefuse::fuse {

/// Whether writing each output leaves every read of the inputs that it overlaps as it was. Gives the outputs
/// for which that is not so. Where both meet in one group, marks them as aliased.
std::vector<int> allow_overlaps(const Context& context, const Call& call, Fusion& fusion);

/// Gives the memory of each donated input to a result of the last group that reads it, if one fits.
void reuse_donated_inputs(const Context& context, const Call& call, Fusion& fusion);

}  // namespace surefuse::fuse
