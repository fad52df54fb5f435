// Reductions along the axis that is fastest in memory, and the normalizations built on them. If there are
// sums down the columns as well, each block walks over many rows.
#include <algorithm>

#include "schedule/automatic.h"
#include "schedule/residence.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

// Short rows share a block, since an SM holds at most 32 blocks and needs far more than 32 warps.
constexpr std::int64_t kLeastThreads = 128;
constexpr std::int64_t kLongestTinyRow = 16;
// Two such rows still fit in one wave's registers.
constexpr std::int64_t kLongestPairedRow = 1024;
// The last of an odd number is paired with nothing.
constexpr std::int64_t kLeastPairedRows = 16;
// Three blocks of 384 or two of 512. That leaves 56 registers, enough for a thread's part of a 16-bit row.
constexpr int kThreadsInLargeBlocks = 1152;
// Past 512 threads, an SM holds too few blocks to load for one while another waits at a barrier.
constexpr std::int64_t kMostThreads = 512;
// Once a row needs a cluster, smaller blocks overlap better. A small kernel takes the least, to reach more
// SMs.
constexpr std::int64_t kThreadsInCluster = 256;
// Six such blocks fit in an SM's shared memory.
constexpr std::int64_t kMostBytesWithoutCluster = 32768;

constexpr std::int64_t kLanesPerThread = 8;
// Beyond this, unrolling a row only adds code.
constexpr std::int64_t kMostUnrolledElements = 64;
constexpr std::int64_t kElementsInFlight = 32;
constexpr std::int64_t kChunkOverSeveralAxes = 4096;

// The walkers fix the order of the column sums, so their number is the same on every GPU: an H100's 132 SMs,
// each with as many threads as have registers for their sums.
constexpr std::int64_t kMultiprocessors = 132;
constexpr std::int64_t kWalkingThreads = 256;
constexpr std::int64_t kMostWalkingThreads = 384;
constexpr std::int64_t kCpuWalkers = 64;
// So few threads cannot hide the latency of DRAM by themselves. They ask L2 for their next rows.
constexpr std::int64_t kWalkerLookahead = 1;
// The same for a long row, whose blocks load nothing while they compute: a few microseconds' traffic ahead.
constexpr std::int64_t kLookaheadElements = 1 << 21;

// Longer rows gain nothing by it: those in shared memory are already a large part of what L2 holds.
constexpr std::int64_t kLeastRowsAhead = 16;

// Two such rows fit in a core's second-level cache.
constexpr std::int64_t kLongestCpuRowAhead = 65536;
constexpr std::int64_t kMostCpuAccumulators = 8;
constexpr int kElementaryWork = 12;
constexpr int kMostWorkUnrolled = 4;

class RowScheduler {
 public:
  RowScheduler(Schedule& schedule, const Machine& machine, const fuse::Node& reduction)
      : schedule_(schedule),
        group_(schedule.group),
        target_(machine.target),
        reduction_(reduction),
        row_axes_(fuse::axis_set(reduction.reduced)),
        length_(schedule.sizes().reduced_limit),
        order_(reduction.order.is_fixed()
                   ? reduction.order
                   : plan::row_order({length_, is_ragged(), reduction.op, reduction.dtype}, target_,
                                     machine.math)),
        nest_(loops_over(group_.all_axes())),
        editor_(schedule.tree, nest_) {
    order_.lanes = std::min(order_.lanes, ceil_power_of_two(length_));
    if (prefers_longer_chunks()) order_.chunk = std::max(order_.chunk, kChunkOverSeveralAxes);
  }

  void run() {
    const AxisId rows = gather_rows();
    place_row();
    place_rows(rows);
    blocks_first_vector_last(nest_);
    schedule_.follow(nest_);
    const bool waits_in_shared = keep_rows_on_chip(schedule_, nest_, row_axes_, target_);
    if (target_.is_gpu()) {
      finish_for_gpu(waits_in_shared);
    } else {
      finish_for_cpu();
    }
  }

 private:
  /// Over several axes, offsets take the registers that a row would need, so a 16-bit one is better off in
  /// shared memory.
  bool prefers_longer_chunks() const {
    return !reduction_.order.is_fixed() && reduction_.reduced.size() > 1 &&
           length_ > 2 * kChunkOverSeveralAxes && order_.chunk != 0 && !schedule_.sizes().is_small() &&
           reused_bytes_per_element(group_, row_axes_) == 2;
  }

  /// Returns one outermost loop over all rows, or over pairs of them that a thread then takes in turn.
  AxisId gather_rows() {
    std::vector<AxisId> kept = axes_in(group_.all_axes() & ~row_axes_);
    const auto move_out = [&](AxisId axis) {
      std::stable_partition(nest_.begin(), nest_.end(), [&](const Loop& loop) { return loop.axis == axis; });
      return axis;
    };
    if (!kept.empty() && gains_by_pairs(kept.back())) {
      const auto [pairs, pair] = editor_.split(kept.back(), 2);
      editor_[move_out(pair)].unroll = 2;
      kept.back() = pairs;
    }
    return move_out(editor_.merge(kept));
  }

  /// A tiny row does not repay starting a thread, and a short one with narrow accesses can share its weights'
  /// loads.
  bool gains_by_pairs(AxisId rows) const {
    if (!target_.is_gpu() || schedule_.sizes().is_small() || has_column_sums() ||
        limit(rows) < kLeastPairedRows)
      return false;
    if (length_ <= kLongestTinyRow) return true;
    const bool has_weights =
        std::any_of(group_.nodes.begin(), group_.nodes.end(), [&](const fuse::Node& node) {
          return node.kind == Kind::Load && (node.axes & row_axes_) != 0 &&
                 !fuse::contains(node.axes, fuse::axis_bit(rows));
        });
    return has_weights && choose_vector(reduced_axes()) == 1 && length_ <= kLongestPairedRow &&
           length_ > kLanesPerThread * target_.wave_size / 2;
  }

  /// Left to itself, the compiler may give a large block so many registers that an SM holds just that one.
  int resident_threads() const {
    if (threads_ > kThreadsInCluster && streamed_ < 0 && reused_bytes_per_element(group_, row_axes_) == 2)
      return kThreadsInLargeBlocks;
    // Blocks of other sizes would be rounded down to too few.
    const bool gains_by_registers =
        streamed_ >= 0 || schedule_.sizes().is_small() || is_power_of_two(threads_);
    return gains_by_registers ? kThreadsWithAmpleRegisters : 0;
  }

  void finish_for_gpu(bool waits_in_shared) {
    if (!waits_in_shared && !has_column_sums()) schedule_.resident_threads = resident_threads();
    if (streamed_ >= 0) load_in_batches(schedule_, nest_, streamed_, batch_);
    if (waits_in_shared && !has_column_sums() && length_ <= kLookaheadElements / kLeastRowsAhead)
      rows_ahead_ = kLookaheadElements / length_;
    fetch_rows_ahead(rows_ahead_, -1);
  }

  /// Only a pass with hardly any arithmetic gains from having its accumulators in registers. The pass with
  /// the most has the time to fetch the next row.
  void finish_for_cpu() {
    stream_outputs(schedule_);
    std::vector<int> work(group_.nodes.size());
    const std::vector<std::vector<NodeId>> consumers = schedule_.consumers();
    for (NodeId node = 0; node < std::ssize(work); ++node) {
      if (group_[node].kind != Kind::Apply || group_[node].axes != group_.all_axes()) continue;
      const int cost = graph::is_elementary(group_[node].op) ? kElementaryWork : 1;
      for (const NodeId stage : schedule_.placements[node].is_stage ? std::vector{node} : consumers[node])
        work[stage] += cost;
    }
    const NodeId busiest = std::max_element(work.rbegin(), work.rend()).base() - work.begin() - 1;
    if (work[busiest] > 0 && reused_bytes_per_element(group_, row_axes_) > 0 &&
        length_ <= kLongestCpuRowAhead)
      fetch_rows_ahead(1, busiest);

    if (has_column_sums() || limit(own_lanes_) > kMostCpuAccumulators) return;
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) {
      NestEditor editor(schedule_.tree, schedule_.placements[reduction].loops);
      if (work[reduction] <= kMostWorkUnrolled) editor.parallelize(own_lanes_, Parallel::Unroll);
    }
  }

  /// The reduced axes in the order in which they are flattened.
  std::vector<AxisId> reduced_axes() const {
    return reduction_.order.is_fixed() ? reduction_.reduced : axes_in(row_axes_);
  }

  std::int64_t limit(AxisId axis) const { return schedule_.tree[axis].limit; }

  std::int64_t choose_vector(const std::vector<AxisId>& axes) const {
    if (!has_fastest_axis(group_, fuse::axis_bit(axes.back()))) return 1;
    if (target_.is_gpu()) return std::min(order_.lanes, gpu_vector(schedule_, axes.back()));
    // A vector that overhangs one of several axes would shift the later elements to other lanes.
    const bool may_overhang = axes.size() == 1 || !reduction_.order.is_fixed();
    const std::int64_t whole = schedule_.sizes().multiple_of(group_.extents[axes.back()]);
    return std::min({order_.lanes, kCpuVector, may_overhang ? kCpuVector : whole});
  }

  bool is_ragged() const {
    return reduction_.reduced.size() == 1 &&
           schedule_.sizes().multiple_of(group_.extents[reduction_.reduced[0]]) < plan::kWidestVector;
  }

  /// The load whose rows are worth starting early for, so that it can use aligned vectors; or null.
  const fuse::Node* load_to_align(std::int64_t lanes) const {
    const bool chunks_are_long = order_.kind == plan::Order::Kind::RaggedRows || reduction_.spread;
    if (!target_.is_gpu() || !chunks_are_long || reduction_.reduced.size() > 1 ||
        order_.lanes < plan::kWidestVector)
      return nullptr;
    // A thread's column sums need the same columns in every row.
    if (has_column_sums()) return nullptr;
    const auto load = std::find_if(group_.nodes.begin(), group_.nodes.end(), [&](const fuse::Node& node) {
      return node.kind == Kind::Load && node.axes == group_.all_axes() && node.operands.empty() &&
             fuse::unit_stride_axis(node) == reduction_.reduced[0] && group_.arguments[node.number].aligned;
    });
    return load != group_.nodes.end() && lanes < full_vector(load->dtype) ? &*load : nullptr;
  }

  /// A whole wave, unless that leaves each of its threads too few elements to repay the fold.
  std::int64_t least_threads_on_row() const {
    return std::clamp<std::int64_t>(ceil_power_of_two(length_) / kLanesPerThread, 1, target_.wave_size);
  }

  /// Lays the planned order over chunks, steps, registers, threads and a vector.
  void place_row() {
    std::vector<AxisId> axes = reduced_axes();
    std::int64_t lanes = choose_vector(axes);
    if (!target_.is_gpu() && axes.size() > 1 && lanes < kCpuVector / 2 &&
        has_fastest_axis(group_, fuse::axis_bit(axes.back()))) {
      // Vectors that cross from one row into the next are still far better than short ones.
      axes = {editor_.merge(axes)};
      lanes = std::min(order_.lanes, kCpuVector);
    }
    const fuse::Node* to_align = load_to_align(lanes);
    if (to_align != nullptr) lanes = full_vector(to_align->dtype);

    // Narrow accesses leave a thread several lanes, so that it still has enough bytes in flight.
    const std::int64_t vectors = order_.lanes / lanes;
    if (target_.is_gpu())
      threads_ = std::min(vectors, std::max(order_.lanes / kLanesPerThread, least_threads_on_row()));
    const std::int64_t lane_threads = threads_;
    const AxisId row = to_align != nullptr ? aligned_vectors(*to_align, lanes) : whole_vectors(axes, lanes);

    const auto [steps, side_by_side] = editor_.split(row, vectors);
    const auto [own_lanes, threads] = editor_.split(side_by_side, lane_threads);
    editor_.rfactor(own_lanes, Role::Lane);
    own_lanes_ = own_lanes;
    if (!target_.is_gpu()) return;

    editor_.parallelize(own_lanes, Parallel::Unroll);

    editor_.parallelize(threads, Parallel::Thread);
    const std::int64_t elements_a_step = order_.lanes / lane_threads;
    if (limit(steps) <= kMostUnrolledElements / elements_a_step)
      return editor_.parallelize(steps, Parallel::Unroll);
    streamed_ = steps;
    batch_ = std::max<std::int64_t>(kElementsInFlight / elements_a_step, 1);
  }

  /// Returns the loop over the vectors of a chunk.
  AxisId whole_vectors(std::vector<AxisId> axes, std::int64_t lanes) {
    const bool is_exact =
        axes.size() == 1 || schedule_.sizes().multiple_of(group_.extents[axes.back()]) >= lanes;
    axes.back() = vectorize(editor_, axes.back(), lanes);
    const AxisId row = editor_.merge(axes);
    if (is_exact) schedule_.tree.bound(row, ceil_quotient(length_, lanes));
    return order_.chunk != 0 && (is_exact || reduction_.spread) ? place_chunks(row, order_.chunk / lanes)
                                                                : row;
  }

  /// The same, with each chunk starting at the last aligned address before it.
  AxisId aligned_vectors(const fuse::Node& load, std::int64_t lanes) {
    AxisId row = reduction_.reduced[0];
    const Expr start = load.index - Expr::axis(row);
    schedule_.tree.bound(row, length_);
    if (order_.chunk != 0) row = place_chunks(row, order_.chunk);
    if (schedule_.sizes().multiple_of(start) < lanes)
      row = editor_.shift(row, graph::floor_mod(start, lanes), lanes - 1);
    return vectorize(editor_, row, lanes);
  }

  /// Neighbouring chunks go to the blocks of a cluster, then to the warps of a block, and the rest in turn.
  AxisId place_chunks(AxisId row, std::int64_t chunk) {
    auto [chunks, within] = editor_.split(row, chunk);
    editor_.rfactor(chunks, Role::Chunk);
    if (reduction_.spread) editor_.parallelize(chunks, Parallel::Block);
    if (reduction_.spread || !target_.is_gpu()) return within;

    const std::int64_t resident_bytes = length_ * reused_bytes_per_element(group_, row_axes_);
    const bool is_small = schedule_.sizes().is_small();
    const bool is_too_large = limit(chunks) * threads_ > (is_small ? kLeastThreads : kMostThreads) ||
                              resident_bytes > kMostBytesWithoutCluster;
    if (is_too_large && target_.max_cluster > 1 && threads_ >= target_.wave_size && !has_column_sums()) {
      const std::int64_t blocks =
          std::min(ceil_power_of_two(limit(chunks)),
                   std::max(ceil_power_of_two(limit(chunks)) * threads_ /
                                (is_small ? kLeastThreads : kThreadsInCluster),
                            ceil_power_of_two(resident_bytes) / kMostBytesWithoutCluster));
      const auto [rest, cluster] = editor_.split(chunks, std::min<std::int64_t>(blocks, target_.max_cluster));
      editor_.parallelize(cluster, Parallel::Cluster);
      chunks = rest;
    }
    if (limit(chunks) * threads_ > kMostThreads)
      chunks = editor_.split(chunks, kMostThreads / threads_).second;
    editor_.parallelize(chunks, Parallel::Thread);
    threads_ *= limit(chunks);
    return within;
  }

  bool has_column_sums() const {
    return std::any_of(group_.nodes.begin(), group_.nodes.end(), [&](const fuse::Node& node) {
      return node.kind == Kind::Reduce && fuse::axis_set(node.reduced) != row_axes_;
    });
  }

  void place_rows(AxisId rows) {
    const bool walks = has_column_sums();
    // A GPU starts about one block a cycle, in which DRAM moves 2.5 KB.
    const std::int64_t least = length_ <= kLongestTinyRow && !walks ? 2 * kLeastThreads : kLeastThreads;
    const std::int64_t room = least / ceil_power_of_two(threads_);
    const std::int64_t side_by_side =
        target_.is_gpu() ? std::clamp<std::int64_t>(limit(rows), 1, std::max<std::int64_t>(room, 1)) : 1;
    if (side_by_side > 1) {
      const auto [rest, threads] = editor_.split(rows, side_by_side);
      editor_.parallelize(threads, Parallel::Thread);
      rows = rest;
    }
    if (walks && target_.is_gpu()) {
      const std::int64_t block = threads_ * side_by_side;
      const std::int64_t blocks_on_each = std::clamp<std::int64_t>(
          kMostWalkingThreads / block, 1, std::max<std::int64_t>(ceil_quotient(kWalkingThreads, block), 1));
      const std::int64_t walkers = kMultiprocessors * blocks_on_each;
      schedule_.resident_threads = static_cast<int>(blocks_on_each * block);
      rows = editor_.deal(rows, walkers).second;
      rows_ahead_ = kWalkerLookahead * walkers * side_by_side;
    } else if (walks) {
      rows = editor_.split_into(rows, kCpuWalkers).first;
    }
    editor_.parallelize(rows, Parallel::Block);
  }

  void fetch_rows_ahead(std::int64_t rows, NodeId stage) {
    const std::vector<AxisId> kept = axes_in(group_.all_axes() & ~row_axes_);
    if (!kept.empty()) look_ahead(schedule_, target_, kept.back(), rows, stage);
  }

  Schedule& schedule_;
  const Group& group_;
  const plan::Target& target_;
  const fuse::Node& reduction_;
  AxisSet row_axes_;
  std::int64_t length_;
  plan::Order order_;
  Nest nest_;
  NestEditor editor_;
  std::int64_t threads_ = 1;  // of one block, on one row
  std::int64_t rows_ahead_ = 0;
  AxisId own_lanes_ = 0;
  AxisId streamed_ = -1;  // a loop over steps that is too long to unroll
  std::int64_t batch_ = 1;
};

}  // namespace

Declined schedule_rows(Schedule& schedule, const Machine& machine) {
  const fuse::Node* reduction = main_reduction(schedule.group);
  if (reduction == nullptr || reduction->is_scan()) return "the group has no reduction but a scan";
  if (!has_fastest_axis(schedule.group, fuse::axis_set(reduction->reduced))) {
    return "the axis that is fastest in memory is not reduced";
  }
  RowScheduler(schedule, machine, *reduction).run();
  return std::nullopt;
}

}  // namespace surefuse::schedule
