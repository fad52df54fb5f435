// The automatic schedulers. Each chooses parameters from the size class and the target, and applies a short
// recipe.
#pragma once

#include <optional>
#include <string>

#include "plan/math.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Uses the first scheduler that takes the group.
Schedule schedule_automatically(Group group, const plan::Target& target, const plan::MathOptions& math);

struct Machine {
  const plan::Target& target;
  const plan::MathOptions& math;
};

/// Why a scheduler left the schedule untouched, or nothing if it made one.
using Declined = std::optional<std::string>;

Declined schedule_transpose(Schedule& schedule, const Machine& machine);
Declined schedule_elementwise(Schedule& schedule, const Machine& machine);
Declined schedule_rows(Schedule& schedule, const Machine& machine);
Declined schedule_columns(Schedule& schedule, const Machine& machine);
Declined schedule_scan(Schedule& schedule, const Machine& machine);
Declined schedule_plain(Schedule& schedule, const Machine& machine);

// What the schedulers share.

// 16 f32 lanes fill an AVX-512 register. Narrower machines use two or four registers for one vector.
constexpr std::int64_t kCpuVector = 16;

// Of an SM's 65,536 registers these have 128 each, and the others 64.
constexpr int kThreadsWithAmpleRegisters = 512;
constexpr int kStreamingThreads = 1024;

/// How many elements of this dtype a GPU thread moves at once, at best.
std::int64_t full_vector(DType dtype);
/// The most elements along `axis` that a GPU thread can move in one aligned access, whatever the axis's
/// extent.
std::int64_t widest_access(const Schedule& schedule, AxisId axis);
/// The same, but dividing the extent, so that a vector is in range as a whole or not at all.
std::int64_t gpu_vector(const Schedule& schedule, AxisId axis);

/// Splits a vector of `lanes` off the axis, and returns what is left. With one lane it changes nothing.
AxisId vectorize(NestEditor& editor, AxisId axis, std::int64_t lanes);

/// Unrolls `batch` iterations of a serial loop in `nest`, and has a thread issue all their loads before it
/// waits for the first. The stores and reductions already follow `nest`.
void load_in_batches(Schedule& schedule, Nest nest, AxisId loop, std::int64_t batch);

/// Has the cache asked for what the loads will need `distance` further along the axis, if that is a logical
/// one: in the loops of `stage`, or else wherever they are done.
void look_ahead(Schedule& schedule, const plan::Target& target, AxisId axis, std::int64_t distance,
                NodeId stage = -1);

/// For a CPU whose vectors follow each other in memory: lets large outputs bypass the caches.
void stream_outputs(Schedule& schedule);

/// Sorts a nest so that block loops come first and the vector last, and otherwise keeps the order.
void blocks_first_vector_last(Nest& nest);

}  // namespace surefuse::schedule
