// Totals across threads for a scan, where each needs that of those before it.
#pragma once

#include "lower/fold.h"

namespace surefuse::lower {

struct Prefix {
  Value before = kNone;  // the total of the earlier threads
  Value total = kNone;   // of all
};

/// For one thread loop, of a power of two. A thread's `before` does not depend on how many threads follow it.
Prefix scan_threads(Context& context, const Reducer& reducer, const Fold& fold, Value own);

}  // namespace surefuse::lower
