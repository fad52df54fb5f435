#include "schedule/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <span>

#include "plan/cost.h"
#include "schedule/recipes.h"
#include "schedule/work.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

// A CPU's pass gains from having its accumulators in registers only if they are few, and it does little else.
constexpr double kMostInstructionsUnrolled = 4;

class Tiler {
 public:
  Tiler(const Tiling& tiling, Schedule& schedule, const plan::Target& target)
      : tiling_(tiling), schedule_(schedule), target_(target) {}

  void run() {
    place_rows();
    place_row();
    if (inner_rows_ >= 0)
      std::stable_partition(nest_.begin(), nest_.end(),
                            [&](const Loop& loop) { return loop.axis != inner_rows_; });
    blocks_first_vector_last(nest_);
    if (target_.is_gpu()) {
      finish_for_gpu();
    } else {
      finish_for_cpu();
    }
  }

 private:
  std::int64_t limit(AxisId axis) const { return schedule_.tree[axis].limit; }
  bool is_in_row(const Loop& loop) const { return (schedule_.tree[loop.axis].roots & row_axes_) != 0; }

  /// Gives `count` neighbours along the axis to threads or a cluster, and returns what is left.
  AxisId share_out(AxisId axis, std::int64_t count, Parallel parallel) {
    if (count == 1) return axis;
    const auto [rest, shared] = editor_.split(axis, count);
    editor_.parallelize(shared, parallel);
    return rest;
  }

  void place_rows() {
    std::stable_partition(nest_.begin(), nest_.end(), [&](const Loop& loop) { return !is_in_row(loop); });
    std::vector<AxisId> kept = axes_in(group_.all_axes() & ~row_axes_);
    if (nested_ != nullptr) {
      for (const AxisId axis : nested_->reduced) std::erase(kept, axis);
      nested_rows_ = editor_.merge(nested_->reduced);
      schedule_.tree.bound(nested_rows_, schedule_.sizes().nested_limit);
      nested_rows_ = share_out(nested_rows_, tiling_.row_cluster, Parallel::Cluster);
      if (target_.is_gpu()) editor_.parallelize(nested_rows_, Parallel::Thread);
      return editor_.parallelize(editor_.merge(kept), Parallel::Block);
    }
    if (!is_row_contiguous_) vectorize_last(editor_, kept, tiling_.vector_axes, tiling_.vector);
    if (tiling_.rows_per_thread > 1) {
      const auto [rest, own] = editor_.split(kept.back(), tiling_.rows_per_thread);
      if (target_.is_gpu()) editor_[own].unroll = static_cast<int>(tiling_.rows_per_thread);
      kept.back() = rest;
    }
    if (tiling_.inner_rows > 1) {
      // A CPU's innermost loop would divide at each step, were it to run on from one axis into the next.
      if (target_.is_gpu() || 2 * limit(kept.back()) < tiling_.inner_rows) kept = {editor_.merge(kept)};
      std::tie(kept.back(), inner_rows_) = editor_.split(kept.back(), tiling_.inner_rows);
      if (target_.is_gpu()) editor_.parallelize(inner_rows_, Parallel::Thread);
    }
    AxisId rows = editor_.merge(kept);
    rows = share_out(rows, tiling_.outer_rows, Parallel::Thread);
    if (tiling_.persistent_blocks != 0) rows = divide_among_blocks(rows, tiling_.persistent_blocks).first;
    editor_.parallelize(rows, Parallel::Block);
  }

  /// The loops over the blocks and over each one's turns. A GPU's blocks sweep through memory together, while
  /// a core's prefetcher wants one long run.
  std::pair<AxisId, AxisId> divide_among_blocks(AxisId axis, std::int64_t blocks) {
    if (!target_.is_gpu()) return editor_.split_into(axis, blocks);
    const auto [turns, neighbours] = editor_.split_cyclically(axis, blocks);
    return {neighbours, turns};
  }

  /// Lays the order over chunks, steps, registers, threads and a vector.
  void place_row() {
    const std::int64_t vector = is_row_contiguous_ ? tiling_.vector : 1;
    const AxisId row = tiling_.is_shifted            ? aligned_vectors()
                       : tiling_.chunks_of_runs != 0 ? vectors_of_run()
                                                     : whole_vectors(vector);
    const auto [steps, lanes] = editor_.split(row, tiling_.lanes / vector);
    steps_ = steps;
    if (tiling_.chunk == 0 && tiling_.split > 1) {
      const auto [blocks, turns] = divide_among_blocks(steps, tiling_.split);
      editor_.parallelize(blocks, Parallel::Block);
      steps_ = turns;
    }
    own_lanes_ = share_out(lanes, tiling_.lane_threads, Parallel::Thread);
    editor_.rfactor(own_lanes_, Role::Lane);
    if (target_.is_gpu()) editor_.parallelize(own_lanes_, Parallel::Unroll);
  }

  /// Returns the loop over the vectors of a chunk.
  AxisId whole_vectors(std::int64_t vector) {
    std::vector<AxisId> axes = reduction_.order.is_fixed() ? reduction_.reduced : axes_in(row_axes_);
    // A vector that overhangs one of several axes would shift the later elements to other lanes.
    const bool overhangs =
        axes.size() > 1 && schedule_.sizes().multiple_of(group_.extents[axes.back()]) < vector;
    if (overhangs && reduction_.order.is_fixed()) axes = {editor_.merge(axes)};
    axes.back() = vectorize(editor_, axes.back(), vector);
    const AxisId row = editor_.merge(axes);
    if (!overhangs || reduction_.order.is_fixed())
      schedule_.tree.bound(row, ceil_quotient(schedule_.sizes().reduced_limit, vector));
    return place_chunks(row, tiling_.chunk / vector);
  }

  /// The same, with each chunk starting at the last aligned address before it.
  AxisId aligned_vectors() {
    AxisId row = reduction_.reduced.front();
    const Expr start = load_to_align(group_)->index - Expr::axis(row);
    schedule_.tree.bound(row, schedule_.sizes().reduced_limit);
    row = place_chunks(row, tiling_.chunk);
    if (schedule_.sizes().multiple_of(start) < tiling_.vector)
      row = editor_.shift(row, graph::floor_mod(start, tiling_.vector), tiling_.vector - 1);
    return vectorize(editor_, row, tiling_.vector);
  }

  /// The loop over the vectors of one run, inside loops over the runs. No index then takes a division.
  AxisId vectors_of_run() {
    const std::vector<AxisId> axes = axes_in(row_axes_);
    const AxisId runs = editor_.merge({axes.begin(), axes.end() - 1});
    editor_.rfactor(editor_.split_into(runs, tiling_.chunks_of_runs).first, Role::Chunk);
    return vectorize(editor_, axes.back(), tiling_.vector);
  }

  /// Neighbouring chunks go to the blocks of a cluster, then to the warps of a block, and the rest in turn.
  AxisId place_chunks(AxisId row, std::int64_t chunk) {
    if (chunk == 0) return row;
    auto [chunks, within] = editor_.split(row, chunk);
    editor_.rfactor(chunks, Role::Chunk);
    if (tiling_.split > 1) {
      editor_.parallelize(chunks, Parallel::Block);
      return within;
    }
    chunks = share_out(chunks, tiling_.cluster, Parallel::Cluster);
    chunks = share_out(chunks, tiling_.chunk_threads, Parallel::Thread);
    if (tiling_.residence == Residence::Registers) editor_.parallelize(chunks, Parallel::Unroll);
    return within;
  }

  /// A core then overlaps one row's folds and divisions with the next row's, which it would otherwise wait
  /// for.
  bool takes_rows_pass_by_pass() const { return !target_.is_gpu() && tiling_.rows_per_thread > 1; }

  /// How many loops lie outside what is kept on chip: a row, or all the rows that are taken together.
  int residence_position() const {
    if (nested_ != nullptr || takes_rows_pass_by_pass()) return 1;
    const auto inside = [&](const Loop& loop) { return loop.parallel != Parallel::Block && is_in_row(loop); };
    return static_cast<int>(std::ranges::find_if(nest_, inside) - nest_.begin());
  }

  /// Every warp folds the results of its block's rows. In a cluster every thread does, so that the blocks
  /// exchange one number each.
  void place_nested_reductions() {
    Nest loops(nest_.begin(), nest_.begin() + (tiling_.row_cluster > 1 ? 3 : 2));
    NestEditor editor(schedule_.tree, loops);
    const std::int64_t lanes = nested_->order.is_fixed() ? nested_->order.lanes : 1;
    const auto [steps, own_lanes] =
        editor.split(nested_rows_, std::max<std::int64_t>(lanes / tiling_.row_cluster, 1));
    editor.rfactor(own_lanes, Role::Lane);
    if (target_.is_gpu()) {
      editor.parallelize(steps, Parallel::Unroll);
      editor.parallelize(own_lanes, tiling_.row_cluster > 1 ? Parallel::Unroll : Parallel::Thread);
    }
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) {
      Placement& placement = schedule_.placements[reduction];
      if ((group_[reduction].loop_axes() & row_axes_) == 0) placement.loops = loops;
      placement.position = residence_position();
    }
  }

  /// The narrow value is kept, and what follows from it computed again: room is scarcer than instructions.
  void keep_loads() {
    const bool in_registers = tiling_.residence == Residence::Registers;
    std::set<int> kept_tensors;
    for (const NodeId load : group_.nodes_of(Kind::Load)) {
      const fuse::Node& node = group_[load];
      const bool is_reused = std::popcount(passes_[load]) > 1;
      const bool is_full_size = node.axes == group_.all_axes() && kept_tensors.insert(node.number).second;
      // Otherwise these would be asked for only after the reductions, and be waited for.
      const bool is_of_row = (node.axes & row_axes_) == 0 && node.operands.empty() && nested_ == nullptr &&
                             !group_.arguments[node.number].aliased;
      const bool is_late = in_registers && is_row_contiguous_ && schedule_.sizes().is_small() &&
                           passes_[load] > 1 && (node.axes & row_axes_) != 0;
      if (is_of_row || is_late || (in_registers && is_reused && is_full_size)) {
        schedule_.cache(load, nest_, residence_position(), Memory::Registers);
      } else if (tiling_.residence == Residence::Shared && is_reused && is_full_size) {
        schedule_.cache(load, nest_, residence_position(), Memory::Shared);
        for (Loop& loop : std::span(schedule_.placements[load].loops).subspan(residence_position()))
          loop.unroll = kCopiesInFlight;
      }
    }
  }

  void prefetch_rows(NodeId stage) {
    std::vector<AxisId> kept = axes_in(group_.all_axes() & ~row_axes_);
    std::int64_t distance = tiling_.prefetched_rows;
    // Where a CPU's block takes all of an axis, the next block's rows lie along the one before.
    for (; takes_rows_pass_by_pass() && kept.size() > 1 && limit(kept.back()) <= distance; kept.pop_back())
      distance /= limit(kept.back());
    if (!kept.empty()) prefetch(schedule_, target_, kept.back(), distance, stage);
  }

  void finish_for_gpu() {
    const bool has_one_pass = std::ranges::all_of(
        group_.nodes_of(Kind::Load), [&](NodeId load) { return std::popcount(passes_[load]) <= 1; });
    if (nested_ == nullptr && tiling_.residence == Residence::Reread && has_one_pass && limit(steps_) > 1) {
      load_in_batches(schedule_, nest_, steps_, tiling_.batch);
    } else {
      Nest batched = nest_;
      NestEditor editor(schedule_.tree, batched);
      editor.parallelize(tiling_.batch < limit(steps_) ? editor.split(steps_, tiling_.batch).second : steps_,
                         Parallel::Unroll);
      schedule_.follow(batched);
      // A row in shared memory is not padded to whole batches.
      if (tiling_.batch >= limit(steps_)) nest_ = batched;
      if (nested_ != nullptr) place_nested_reductions();
    }
    if (tiling_.split == 1) keep_loads();
    prefetch_rows(-1);
    std::int64_t threads = 1;
    for (const Loop& loop : nest_) {
      if (loop.parallel == Parallel::Thread)
        threads *= threads > 1 ? ceil_power_of_two(limit(loop.axis)) : limit(loop.axis);
    }
    schedule_.resident_threads =
        static_cast<int>(tiling_.resident_blocks * round_up(threads, target_.wave_size));
  }

  /// For each stage, what it computes of every element.
  std::vector<double> instructions_by_stage() const {
    std::vector<double> instructions(group_.nodes.size());
    const std::vector<std::vector<NodeId>> consumers = schedule_.consumers();
    for (NodeId id = 0; id < std::ssize(instructions); ++id) {
      const fuse::Node& node = group_[id];
      if (node.kind != Kind::Apply || node.axes != group_.all_axes()) continue;
      for (const NodeId stage : schedule_.placements[id].is_stage ? std::vector{id} : consumers[id])
        instructions[stage] += plan::instructions_of(node.op, node.dtype, plan::Accuracy::Portable);
    }
    return instructions;
  }

  /// The CPU's caches keep the loads by themselves.
  void keep_costly_values() {
    std::int64_t room = kMostCpuBufferBytes;
    for (const NodeId node : find_costly_repeats(group_, passes_)) {
      schedule_.cache(node, nest_, residence_position(), Memory::Registers);
      // Each axis of a row may have a bound that is far looser than the row's.
      std::int64_t bytes = size_of(group_[node].dtype);
      for (const Loop& loop : schedule_.buffered_loops(node))
        bytes = fuse::saturating_mul(bytes, limit(loop.axis));
      if (bytes > room)
        schedule_.placements[node] = {};
      else
        room -= bytes;
    }
  }

  /// Where a loop over rows lies inside a pass, nothing else takes a mean or the like out of that.
  void keep_row_values() {
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce))
      schedule_.placements[reduction].position = residence_position();
    for (const fuse::Node& user : group_.nodes) {
      if ((user.loop_axes() & row_axes_) == 0) continue;
      for (const NodeId operand : user.operands) {
        const fuse::Node& value = group_[operand];
        if (value.kind == Kind::Apply && value.axes != 0 && (value.axes & row_axes_) == 0)
          schedule_.cache(operand, nest_, residence_position(), Memory::Registers);
      }
    }
  }

  /// Unroll and jam. An accumulator in memory then takes several steps for each load and store, and several
  /// rows are on their way at once. A pass that also stores is slower so.
  void jam_steps() {
    const std::int64_t batch = std::min(tiling_.batch, limit(steps_));
    if (batch == 1) return;
    Nest jammed = nest_;
    NestEditor editor(schedule_.tree, jammed);
    const AxisId unrolled = editor.split(steps_, batch).second;
    editor.parallelize(unrolled, Parallel::Unroll);
    editor.reorder({own_lanes_, inner_rows_, unrolled});

    std::uint64_t storing = 0;
    for (const NodeId store : group_.nodes_of(Kind::Store))
      storing |= (group_[store].axes & row_axes_) != 0 ? passes_[store] : 0;
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) {
      if (group_[reduction].loop_axes() == group_.all_axes() && (passes_[reduction] & storing) == 0)
        schedule_.placements[reduction].loops = jammed;
    }
  }

  void finish_for_cpu() {
    schedule_.follow(nest_);
    if (nested_ != nullptr) place_nested_reductions();
    if (inner_rows_ >= 0 || takes_rows_pass_by_pass()) keep_row_values();
    if (tiling_.residence == Residence::Registers) keep_costly_values();
    if (tiling_.vector_axes > 1) keep_loads();
    stream_outputs(schedule_);
    if (inner_rows_ >= 0) return jam_steps();

    // The busiest pass has the time to fetch the next row.
    const std::vector<double> instructions = instructions_by_stage();
    const NodeId busiest =
        std::max_element(instructions.rbegin(), instructions.rend()).base() - instructions.begin() - 1;
    if (instructions[busiest] > 0 && is_row_contiguous_) prefetch_rows(busiest);

    if (tiling_.persistent_blocks != 0 || limit(own_lanes_) > kMostCpuAccumulators) return;
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) {
      if (instructions[reduction] > kMostInstructionsUnrolled ||
          group_[reduction].loop_axes() != group_.all_axes())
        continue;
      NestEditor(schedule_.tree, schedule_.placements[reduction].loops)
          .parallelize(own_lanes_, Parallel::Unroll);
    }
  }

  const Tiling& tiling_;
  Schedule& schedule_;
  const plan::Target& target_;
  const Group& group_ = schedule_.group;
  const fuse::Node& reduction_ = *main_reduction(group_);
  const fuse::Node* nested_ = nested_reduction(group_);
  const AxisSet row_axes_ = fuse::axis_set(reduction_.reduced);
  const bool is_row_contiguous_ = has_fastest_axis(group_, row_axes_);
  const std::vector<std::uint64_t> passes_ = find_passes(group_, row_axes_);
  Nest nest_ = loops_over(group_.all_axes());
  NestEditor editor_{schedule_.tree, nest_};
  AxisId inner_rows_ = -1;
  AxisId nested_rows_ = -1;
  AxisId steps_ = -1;
  AxisId own_lanes_ = -1;
};

}  // namespace

void apply(const Tiling& tiling, Schedule& schedule, const plan::Target& target) {
  Tiler(tiling, schedule, target).run();
}

std::string describe(const Tiling& tiling) {
  constexpr std::array kResidences{"", " residence=registers", " residence=shared"};
  return describe({{tiling.is_shifted ? "shifted_vector" : "vector", tiling.vector},
                   {"vector_axes", tiling.vector_axes},
                   {"lanes", tiling.lanes},
                   {"chunk", tiling.chunk},
                   {"chunks_of_runs", tiling.chunks_of_runs},
                   {"lane_threads", tiling.lane_threads},
                   {"chunk_threads", tiling.chunk_threads},
                   {"cluster", tiling.cluster},
                   {"split", tiling.split},
                   {"inner_rows", tiling.inner_rows},
                   {"outer_rows", tiling.outer_rows},
                   {"rows_per_thread", tiling.rows_per_thread},
                   {"row_cluster", tiling.row_cluster},
                   {"persistent_blocks", tiling.persistent_blocks},
                   {"batch", tiling.batch},
                   {"prefetched_rows", tiling.prefetched_rows},
                   {"resident_blocks", tiling.resident_blocks}}) +
         kResidences[static_cast<int>(tiling.residence)];
}

plan::Order order_of_row(const Group& group, const SizeClass& sizes, const Machine& machine) {
  const fuse::Node& reduction = *main_reduction(group);
  const bool is_ragged = reduction.reduced.size() == 1 &&
                         sizes.multiple_of(group.extents[reduction.reduced.front()]) < plan::kWidestVector;
  plan::Order order = reduction.order.is_fixed()
                          ? reduction.order
                          : plan::row_order({sizes.reduced_limit, is_ragged, reduction.op, reduction.dtype},
                                            machine.target, machine.math);
  order.lanes = std::min(order.lanes, ceil_power_of_two(sizes.reduced_limit));
  return order;
}

const fuse::Node* load_to_align(const Group& group) {
  const std::vector<int>& reduced = main_reduction(group)->reduced;
  if (reduced != std::vector{group.rank() - 1}) return nullptr;
  const auto load = std::ranges::find_if(group.nodes, [&](const fuse::Node& node) {
    return node.kind == Kind::Load && node.axes == group.all_axes() && node.operands.empty() &&
           fuse::unit_stride_axis(node) == reduced.front() && group.arguments[node.number].aligned;
  });
  return load != group.nodes.end() ? &*load : nullptr;
}

}  // namespace surefuse::schedule
