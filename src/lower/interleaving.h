// Accesses that each take every k-th element, and together all of them, as those of an unrolled row do. Each
// by itself would be a gather or a scatter.
#pragma once

#include <map>

#include "lower/values.h"

namespace surefuse::lower {

/// On a GPU, picks the lanes of such a load out of whole vectors, which the others share. Else `kNone`.
Value load_interleaved(Context& context, const Sources& sources, Values& values, const fuse::Node& load,
                       int least_depth);

/// Writes each such set as whole vectors, and takes it out of `stored`, which has the values of stores.
void store_interleaved(Context& context, const Sources& sources, Values& values,
                       std::map<NodeId, Value>& stored);

}  // namespace surefuse::lower
