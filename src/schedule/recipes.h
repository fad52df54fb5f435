// Facts about a group's accesses, and edits of its loops, that several schedulers need.
#pragma once

#include "plan/cost.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

using plan::kCpuVector;

constexpr int kWidestAccessBytes = 16;

/// A GPU thread with this much to compute gains nothing by unrolling, which takes long to compile.
constexpr double kMostUnrolledInstructions = 2500;

/// How many elements of this dtype a GPU thread moves at once, at best.
std::int64_t full_vector(DType dtype);
/// The most elements along `axis` that a GPU thread can move in one aligned access. It divides the extent, so
/// that a vector is in range as a whole or not at all.
std::int64_t gpu_vector(const Group& group, const SizeClass& sizes, AxisId axis);

/// The last `count` axes.
AxisSet last_axes(const Group& group, int count);
/// How many of the last axes a vector should walk as one: 2 if the fastest is short and only the two together
/// are a multiple of it, as with a group's channels; else 1. Both are among `allowed`, and lie together in
/// memory.
int axes_under_vector(const Group& group, const SizeClass& sizes, AxisSet allowed, std::int64_t lanes);

/// Splits a vector of `lanes` off the axis, and returns what is left. With one lane it changes nothing.
AxisId vectorize(NestEditor& editor, AxisId axis, std::int64_t lanes);

/// The same for the last `count` of these axes together, which are replaced by what is left.
void vectorize_last(NestEditor& editor, std::vector<AxisId>& axes, int count, std::int64_t lanes);

/// Unrolls `batch` iterations of a serial loop in `nest`, and has a thread issue all their loads before it
/// waits for the first.
void load_in_batches(Schedule& schedule, Nest nest, AxisId loop, std::int64_t batch);

/// Has the cache asked for what the loads will need `distance` further along the axis, if that is a logical
/// one: in the loops of `stage`, or else wherever they are done.
void prefetch(Schedule& schedule, const plan::Target& target, AxisId axis, std::int64_t distance,
              NodeId stage = -1);

/// For a CPU whose vectors follow each other in memory: lets large outputs bypass the caches.
void stream_outputs(Schedule& schedule);

/// For a CPU's nest that ends in a square of vectors: unrolls the loop over them, which keeps the square in
/// registers, if the `results` take little code beyond what is `given`.
void unroll_square_if_brief(Nest& nest, const Group& group, const std::vector<NodeId>& results,
                            const std::vector<NodeId>& given = {});

/// Sorts a nest so that block loops come first and the vector last, and otherwise keeps the order.
void blocks_first_vector_last(Nest& nest);

}  // namespace surefuse::schedule
