// Stores that each write every k-th element, and together all of them, as those of an unrolled `stack` do.
// Each by itself would be a scatter.
#pragma once

#include <map>

#include "lower/values.h"

namespace surefuse::lower {

/// Writes each such set as whole vectors, and takes it out of `stored`, which has the values of stores.
void store_interleaved(Context& context, const Sources& sources, Values& values,
                       std::map<NodeId, Value>& stored);

}  // namespace surefuse::lower
