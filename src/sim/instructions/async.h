// Where asynchronous copies meet the instructions of other families.
#pragma once

#include "sim/decode/decoder.h"
#include "sim/machine.h"

namespace surefuse::sim {

/// `st.async`, with `.async` taken.
void decode_async_store(Decoder& decoder);

/// `cp.async.bulk` and `cp.reduce.async.bulk`, with `.async` and `.bulk` taken.
void decode_bulk_copy(Decoder& decoder);

/// The channel of the copies that complete on this mbarrier.
Channel channel_of_barrier(Warp& warp, int lane, Space space, uint64_t address);

struct Signal {
  Space space;
  uint64_t barrier;
  Channel channel;
  int64_t arrivals;
  int64_t bytes;
};

/// Lets whoever waits at an mbarrier see the lane's copies so far in one channel, and counts arrivals and
/// bytes as done.
void signal_copies(Warp& warp, int lane, Pc pc, const Signal& signal);

}  // namespace surefuse::sim
