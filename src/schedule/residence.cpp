#include "schedule/residence.h"

#include <algorithm>
#include <bit>

namespace surefuse::schedule {
namespace {

using Kind = fuse::Node::Kind;

constexpr std::int64_t kRegisterBytes = 4;
// With the values computed from them, this much of a row leaves an SM at least 512 threads.
constexpr std::int64_t kRegisterBudgetBytes = 256;
// A compiler keeps the widened values too, so more elements than this take too many registers.
constexpr std::int64_t kMostElementsInRegisters = 48;
constexpr std::int64_t kMostElementsIfSmall = 64;
constexpr int kCopiesInFlight = 4;
// A row of f32 that stays in a core's second-level cache.
constexpr std::int64_t kLongestCpuCachedRow = 65536;

/// For each node, a bit for every pass over the row that needs it. A pass ends where a reduction is used.
std::vector<std::uint64_t> passes(const Group& group, AxisSet row_axes) {
  std::vector<int> level(group.nodes.size());
  for (NodeId node = 0; node < std::ssize(level); ++node) {
    for (const NodeId operand : group[node].operands)
      level[node] = std::max(level[node], level[operand] + (group[operand].kind == Kind::Reduce ? 1 : 0));
  }
  std::vector<std::uint64_t> needed_in(level.size());
  for (NodeId node = std::ssize(level) - 1; node >= 0; --node) {
    const bool has_loops = group[node].kind == Kind::Reduce || group[node].kind == Kind::Store;
    const std::uint64_t wanted = has_loops ? std::uint64_t{1} << std::min(level[node], 63) : needed_in[node];
    for (const NodeId operand : group[node].operands) {
      if ((group[operand].axes & row_axes) != 0) needed_in[operand] |= wanted;
    }
  }
  return needed_in;
}

class Residence {
 public:
  Residence(Schedule& schedule, const Nest& nest, AxisSet row_axes)
      : schedule_(schedule),
        group_(schedule.group),
        nest_(nest),
        row_axes_(row_axes),
        needed_in_(passes(group_, row_axes)) {
    const auto in_row =
        std::find_if(nest.begin(), nest.end(), [&](const Loop& loop) { return is_in_row(loop); });
    position_ = static_cast<int>(in_row - nest.begin());
  }

  /// The narrow value is kept, and what follows from it computed again: room is scarcer than instructions.
  bool keep_loads(const plan::Target& target) {
    std::int64_t registers = kRegisterBudgetBytes;

    const std::int64_t vectors = iterations([](const Loop& loop) { return loop.is_sequential(); });
    const std::int64_t lanes =
        iterations([](const Loop& loop) { return loop.parallel == Parallel::Vectorize; });
    std::int64_t threads = 1;
    for (const Loop& loop : nest_)
      threads *= loop.parallel == Parallel::Thread ? schedule_.tree[loop.axis].limit : 1;
    const std::int64_t room = target.shared_bytes - bytes_of_states() * threads * lanes;
    std::int64_t shared = room;
    const bool is_unrolled =
        iterations([](const Loop& loop) { return loop.parallel == Parallel::Serial; }) == 1;
    // A small kernel's time is its chain of loads, so it starts them all at once.
    const bool is_small = schedule_.sizes().is_small();
    const bool fits_registers =
        is_unrolled && vectors * lanes <= (is_small ? kMostElementsIfSmall : kMostElementsInRegisters);

    for (const NodeId load : loads_by_size()) {
      const bool is_reused = std::popcount(needed_in_[load]) >= 2;
      const std::int64_t vector_bytes = lanes * size_of(group_[load].dtype);
      const std::int64_t in_registers = fuse::saturating_mul(vectors, std::max(vector_bytes, kRegisterBytes));
      const std::int64_t in_shared = fuse::saturating_mul(vectors, vector_bytes * threads);
      if ((group_[load].axes & row_axes_) == 0 && group_[load].operands.empty()) {
        // Otherwise it may be asked for only after the reductions, and be waited for.
        schedule_.cache(load, nest_, position_, Memory::Registers);
      } else if ((is_reused || (is_small && needed_in_[load] > 1)) && fits_registers &&
                 in_registers <= registers) {
        registers -= in_registers;
        schedule_.cache(load, nest_, position_, Memory::Registers);
      } else if (is_reused && group_[load].axes == group_.all_axes() && in_shared <= shared) {
        shared -= in_shared;
        schedule_.cache(load, nest_, position_, Memory::Shared);
        for (Loop& loop : schedule_.placements[load].loops) loop.unroll = kCopiesInFlight;
      }
    }
    return shared < room;
  }

  /// The CPU's caches keep the loads by themselves. What is worth a buffer is an exponential or the like.
  void keep_costly_value() {
    if (iterations([](const Loop&) { return true; }) > kLongestCpuCachedRow) return;
    for (NodeId node = std::ssize(needed_in_) - 1; node >= 0; --node) {
      const bool costly = group_[node].kind == Kind::Apply && graph::is_elementary(group_[node].op);
      if (costly && std::popcount(needed_in_[node]) >= 2)
        return schedule_.cache(node, nest_, position_, Memory::Registers);
    }
  }

 private:
  /// What the folds between warps may need of shared memory, for each lane of each thread.
  std::int64_t bytes_of_states() const {
    std::int64_t bytes = 0;
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) {
      for (const DType part : fuse::state_dtypes(group_[reduction])) bytes += size_of(part);
    }
    return bytes;
  }

  bool is_in_row(const Loop& loop) const {
    return loop.parallel != Parallel::Block && (schedule_.tree[loop.axis].roots & row_axes_) != 0;
  }

  /// Of the chosen loops within a row, together.
  template <class Choose>
  std::int64_t iterations(Choose chosen) const {
    std::int64_t count = 1;
    for (const Loop& loop : nest_) {
      if (is_in_row(loop) && chosen(loop))
        count = fuse::saturating_mul(count, schedule_.tree[loop.axis].limit);
    }
    return count;
  }

  /// Those that differ from row to row come first, since no cache holds them.
  std::vector<NodeId> loads_by_size() const {
    std::vector<NodeId> loads = group_.nodes_of(Kind::Load);
    std::stable_partition(loads.begin(), loads.end(),
                          [&](NodeId load) { return group_[load].axes == group_.all_axes(); });
    return loads;
  }

  Schedule& schedule_;
  const Group& group_;
  const Nest& nest_;
  AxisSet row_axes_;
  std::vector<std::uint64_t> needed_in_;
  int position_ = 0;  // how many loops lie outside a row
};

}  // namespace

std::int64_t reused_bytes_per_element(const Group& group, AxisSet row_axes) {
  const std::vector<std::uint64_t> needed_in = passes(group, row_axes);
  std::int64_t bytes = 0;
  for (const NodeId load : group.nodes_of(Kind::Load)) {
    if (group[load].axes == group.all_axes() && std::popcount(needed_in[load]) >= 2)
      bytes += size_of(group[load].dtype);
  }
  return bytes;
}

bool keep_rows_on_chip(Schedule& schedule, const Nest& nest, AxisSet row_axes, const plan::Target& target) {
  Residence residence(schedule, nest, row_axes);
  if (target.is_gpu()) return residence.keep_loads(target);
  residence.keep_costly_value();
  return false;
}

}  // namespace surefuse::schedule
