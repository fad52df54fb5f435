// One line of a hand-written schedule. It is only recorded here: `schedule/` gives it meaning, and checks it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "surefuse/schedule.h"

namespace surefuse::graph {

struct ScheduleCommand {
  enum class Kind : std::uint8_t {
    Split,        // t.split(loop, factor): `numbers` holds the two
    Merge,        // t.merge(loop): with the next one
    Reorder,      // t.reorder([2, 0, 1]): `numbers` lists the present loops in their new order
    Parallelize,  // t.parallelize(loop, block | cluster | thread | vectorize | unroll | serial)
    Rfactor,      // partial = t.rfactor([1, 2]): those loops are reduced first, in the tensor `other`
    Cache,        // t.cache(registers | shared)
    ComputeAt,    // t.compute_at(other, position, strict | best_effort | most_inlined); strict unless told
  };

  Kind kind = Kind::Split;
  std::string tensor;
  std::vector<std::int64_t> numbers;  // a negative loop number counts from the end
  std::string other;
  Parallel parallel = Parallel::Serial;
  Memory memory = Memory::Registers;
  Inlining inlining = Inlining::Strict;
  std::string location;  // "file:line:column", or empty for a command from C++
};

}  // namespace surefuse::graph
