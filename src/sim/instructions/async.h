// Where asynchronous copies meet the instructions of other families.
#pragma once

#include "sim/decode/decoder.h"
#include "sim/machine.h"

namespace surefuse::sim {

/// `st.async`, with `.async` taken.
void decode_async_store(Decoder& decoder);

/// Lets whoever waits at an mbarrier see the lane's asynchronous copies so far, and counts `arrivals` and
/// `bytes` as done.
void signal_copies(Warp& warp, int lane, Pc pc, Space space, uint64_t address, int64_t arrivals,
                   int64_t bytes);

}  // namespace surefuse::sim
