// Sums across threads for a scan, where each needs the sum of those before it.
#pragma once

#include "lower/fold.h"

namespace surefuse::lower {

struct Prefix {
  Value before = kNone;  // the sum over the earlier threads
  Value total = kNone;   // over all
};

/// For one thread loop, of a power of two. A thread's `before` does not depend on how many threads follow it.
Prefix scan_threads(Context& context, const Fold& fold, Value own);

}  // namespace surefuse::lower
