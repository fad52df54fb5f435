// Privatization: a block accumulates a small destination in shared memory, and adds that to the real one at
// its end. Atomics there are many times faster than in L2.
#pragma once

#include "lower/context.h"

namespace surefuse::lower {

/// Returns a shared buffer for the store's destination, with every element at the identity.
int open_private_copy(Context& context, NodeId store);

/// Combines it with the global buffer `destination`.
void close_private_copy(Context& context, NodeId store, int copy, int destination);

}  // namespace surefuse::lower
