// Reductions along the axis that is fastest in memory, and the normalizations built on them. A row that is
// used again after a reduction stays on chip. If there are sums down the columns as well, each block walks
// over many rows.
#include <algorithm>
#include <bit>

#include "schedule/automatic.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

// Short rows share a block, since an SM holds at most 32 blocks and needs far more than 32 warps.
constexpr std::int64_t kLeastThreads = 128;
constexpr std::int64_t kMostThreads = 512;
// Beyond this, unrolling a row only adds code.
constexpr std::int64_t kMostUnrolledElements = 64;
constexpr int kLoadsInFlight = 4;
// Three quarters of the 128 registers that each of 512 threads can have.
constexpr std::int64_t kRegisterBudgetBytes = 384;
// Two blocks for each of an H100's 132 SMs. It fixes the order of the column sums, so it is the same on every
// GPU.
constexpr std::int64_t kGpuRowWalkers = 264;
constexpr std::int64_t kCpuRowWalkers = 64;
// A row of f32 that stays in a core's second-level cache.
constexpr std::int64_t kLongestCpuCachedRow = 32768;

class RowScheduler {
 public:
  RowScheduler(Schedule& schedule, const Machine& machine, const fuse::Node& reduction)
      : schedule_(schedule),
        group_(schedule.group),
        target_(machine.target),
        reduction_(reduction),
        row_axes_(fuse::axis_set(reduction.reduced)),
        length_(schedule.sizes().reduced_limit),
        order_(reduction.order.is_fixed() ? reduction.order
                                          : plan::row_order(length_, target_, machine.math)),
        nest_(loops_over(group_.all_axes())),
        editor_(schedule.tree, nest_) {
    order_.lanes = std::min(order_.lanes, ceil_power_of_two(length_));
    if (!reduction.spread && length_ > plan::kLongestRow) order_.chunk = 0;
  }

  void run() {
    const AxisId rows = editor_.merge(axes_in(group_.all_axes() & ~row_axes_));
    std::stable_partition(nest_.begin(), nest_.end(), [&](const Loop& loop) { return loop.axis == rows; });
    place_row();
    place_rows(rows);
    blocks_first_vector_last(nest_);
    schedule_.follow(nest_);
    if (target_.is_gpu()) {
      keep_loads_in_registers();
    } else {
      keep_costly_values();
    }
  }

 private:
  /// The reduced axes in the order in which they are flattened.
  std::vector<AxisId> reduced_axes() const {
    return reduction_.order.is_fixed() ? reduction_.reduced : axes_in(row_axes_);
  }

  std::int64_t choose_vector(const std::vector<AxisId>& axes) const {
    if (!has_fastest_axis(group_, fuse::axis_bit(axes.back()))) return 1;
    if (target_.is_gpu()) return std::min(order_.lanes, gpu_vector(schedule_, axes.back()));
    // A vector that overhangs one of several axes would shift the later elements to other lanes.
    const bool may_overhang = axes.size() == 1;
    const std::int64_t whole = schedule_.sizes().multiple_of(group_.extents[axes.back()]);
    return std::min({order_.lanes, kCpuVector, may_overhang ? kCpuVector : whole});
  }

  /// Lays the planned order over chunks, steps, registers, threads and a vector.
  void place_row() {
    std::vector<AxisId> axes = reduced_axes();
    lanes_ = choose_vector(axes);
    axes.back() = vectorize(editor_, axes.back(), lanes_);
    AxisId row = editor_.merge(axes);
    schedule_.tree.bound(row, ceil_quotient(length_, lanes_));
    if (order_.chunk != 0)
      row = place_chunks(schedule_, editor_, row, order_.chunk / lanes_, reduction_.spread, target_);

    const std::int64_t vectors = order_.lanes / lanes_;
    auto [steps, side_by_side] = editor_.split(row, vectors);
    if (target_.is_gpu()) {
      // Narrow accesses leave a thread several lanes, so that it still has enough bytes in flight.
      threads_ = std::min(
          {vectors,
           std::max<std::int64_t>(order_.lanes / std::max<std::int64_t>(lanes_, 4), target_.wave_size),
           kMostThreads});
      const auto [own_lanes, threads] = editor_.split(side_by_side, threads_);
      editor_.parallelize(threads, Parallel::Thread);
      side_by_side = own_lanes;
    }
    editor_.rfactor(side_by_side, Role::Lane);
    if (target_.is_gpu() || vectors * lanes_ <= kMostUnrolledElements)
      editor_.parallelize(side_by_side, Parallel::Unroll);

    elements_per_thread_ = fuse::saturating_mul(schedule_.tree[steps].limit, order_.lanes / threads_);
    if (target_.is_gpu() && elements_per_thread_ <= kMostUnrolledElements) {
      editor_.parallelize(steps, Parallel::Unroll);
    } else if (target_.is_gpu()) {
      editor_[steps].unroll = kLoadsInFlight;
    }
  }

  bool has_column_sums() const {
    return std::any_of(group_.nodes.begin(), group_.nodes.end(), [&](const fuse::Node& node) {
      return node.kind == Kind::Reduce && fuse::axis_set(node.reduced) != row_axes_;
    });
  }

  void place_rows(AxisId rows) {
    const std::int64_t side_by_side =
        target_.is_gpu() ? std::min(kLeastThreads / threads_, ceil_power_of_two(schedule_.tree[rows].limit))
                         : 1;
    if (side_by_side > 1) {
      const auto [rest, threads] = editor_.split(rows, side_by_side);
      editor_.parallelize(threads, Parallel::Thread);
      rows = rest;
    }
    if (has_column_sums())
      rows = editor_.split_into(rows, target_.is_gpu() ? kGpuRowWalkers : kCpuRowWalkers).first;
    editor_.parallelize(rows, Parallel::Block);
  }

  /// For each node, one bit for every pass over the row that needs it. A pass ends where a reduction's result
  /// is used.
  std::vector<std::uint64_t> passes() const {
    std::vector<int> level(group_.nodes.size());
    for (NodeId node = 0; node < std::ssize(level); ++node) {
      for (const NodeId operand : group_[node].operands) {
        level[node] = std::max(level[node], level[operand] + (group_[operand].kind == Kind::Reduce ? 1 : 0));
      }
    }
    std::vector<std::uint64_t> needed_in(level.size());
    const std::vector<std::vector<NodeId>> consumers = schedule_.consumers();
    for (NodeId node = 0; node < std::ssize(level); ++node) {
      if ((group_[node].axes & row_axes_) == 0) continue;
      for (const NodeId stage : consumers[node])
        needed_in[node] |= std::uint64_t{1} << std::min(level[stage], 63);
    }
    return needed_in;
  }

  /// How many loops lie outside a row, or nothing if a loop over its chunks makes it too long to keep.
  std::optional<int> row_position() const {
    const auto in_row = std::find_if(nest_.begin(), nest_.end(), [&](const Loop& loop) {
      return loop.parallel != Parallel::Block && (schedule_.tree[loop.axis].roots & row_axes_) != 0;
    });
    if (target_.is_gpu() && in_row->role == Role::Chunk && in_row->is_sequential()) return std::nullopt;
    return in_row - nest_.begin();
  }

  /// The narrow value is kept, and what follows from it computed again: registers are scarcer than
  /// instructions.
  void keep_loads_in_registers() {
    const std::optional<int> position = row_position();
    if (!position || elements_per_thread_ > kMostUnrolledElements) return;
    const std::vector<std::uint64_t> needed_in = passes();
    std::int64_t bytes = 0;
    for (const NodeId load : group_.nodes_of(Kind::Load)) {
      if (std::popcount(needed_in[load]) < 2) continue;
      bytes +=
          elements_per_thread_ / lanes_ * std::max<std::int64_t>(lanes_ * size_of(group_[load].dtype), 4);
      if (bytes <= kRegisterBudgetBytes) schedule_.cache(load, nest_, *position, Memory::Registers);
    }
  }

  /// The CPU's caches keep the loads by themselves. What is worth a buffer is an exponential or the like.
  void keep_costly_values() {
    if (length_ > kLongestCpuCachedRow) return;
    const std::vector<std::uint64_t> needed_in = passes();
    for (NodeId node = std::ssize(needed_in) - 1; node >= 0; --node) {
      const bool costly = group_[node].kind == Kind::Apply && graph::is_elementary(group_[node].op);
      if (costly && std::popcount(needed_in[node]) >= 2)
        return schedule_.cache(node, nest_, *row_position(), Memory::Registers);
    }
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
  std::int64_t lanes_ = 1;
  std::int64_t threads_ = 1;
  std::int64_t elements_per_thread_ = 1;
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
