#include "lower/mapping.h"

#include <algorithm>
#include <bit>
#include <set>

#include "support/error.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using schedule::LoopTree;

constexpr int kMostThreadBits = 10;

class Mapper {
 public:
  Mapper(const Schedule& schedule, const plan::Target& target) : schedule_(schedule), target_(target) {
    mapping_.fields.resize(schedule.placements.size());
    mapping_.memories.resize(schedule.placements.size());
  }

  Mapping run(const LoopTree& root) {
    assign_threads(root);
    mapping_.threads = static_cast<int>(round_up(mapping_.threads, target_.wave_size));
    assign_blocks(root.stages);
    const std::vector<std::vector<NodeId>> consumers = schedule_.consumers();
    for (const NodeId stage : root.stages) mapping_.memories[stage] = choose_memory(stage, consumers[stage]);
    return std::move(mapping_);
  }

 private:
  std::string mention(NodeId stage) const { return schedule_.group.mention(stage); }

  /// Inner loops get the low bits. Returns how many the tree has taken.
  int assign_threads(const LoopTree& tree) {
    int shift = 0;
    for (const LoopTree& child : tree.children) shift = std::max(shift, assign_threads(child));
    if (!tree.loop || tree.loop->parallel != Parallel::Thread) return shift;
    const std::int64_t count = schedule_.tree[tree.loop->axis].limit;
    const Field field{shift, std::countr_zero(static_cast<std::uint64_t>(ceil_power_of_two(count)))};
    if (shift + field.bits > kMostThreadBits) {
      fail(
          "the thread loops of {} need more than the {} threads of a block, with each rounded up to a power "
          "of two",
          mention(tree.stages.front()), 1 << kMostThreadBits);
    }
    for (const NodeId stage : tree.stages) mapping_.fields[stage][tree.loop->axis] = field;
    mapping_.threads = std::max(mapping_.threads, static_cast<int>(count) << shift);
    return shift + field.bits;
  }

  static std::vector<AxisId> axes_on(const Nest& loops, Parallel parallel) {
    std::vector<AxisId> axes;
    for (const Loop& loop : loops) {
      if (loop.parallel == parallel) axes.push_back(loop.axis);
    }
    return axes;
  }

  static bool includes(const std::vector<AxisId>& all, const std::vector<AxisId>& some) {
    return std::all_of(some.begin(), some.end(),
                       [&](AxisId axis) { return std::count(all.begin(), all.end(), axis); });
  }

  void assign_blocks(const std::vector<NodeId>& stages) {
    std::set<AxisId> cluster_axes;
    for (const NodeId stage : stages) {
      const Nest& loops = schedule_.placements[stage].loops;
      const std::vector<AxisId> axes = axes_on(loops, Parallel::Block);
      if (axes.size() > mapping_.block_axes.size()) mapping_.block_axes = axes;
      for (const AxisId axis : axes_on(loops, Parallel::Cluster)) cluster_axes.insert(axis);
    }
    for (const NodeId stage : stages) {
      if (includes(mapping_.block_axes, axes_on(schedule_.placements[stage].loops, Parallel::Block)))
        continue;
      fail("{} has other block loops than the rest of its kernel, and a kernel has only one grid",
           mention(stage));
    }
    if (cluster_axes.empty()) return;
    const std::int64_t blocks = schedule_.tree[*cluster_axes.begin()].limit;
    if (cluster_axes.size() > 1)
      fail("a kernel can run only one loop on a cluster, but this one has {}", cluster_axes.size());
    if (blocks > target_.max_cluster) {
      fail("a cluster on {} has at most {} blocks, but its loop has {}", target_.name, target_.max_cluster,
           blocks);
    }
    mapping_.cluster = static_cast<int>(blocks);
  }

  Memory choose_memory(NodeId stage, const std::vector<NodeId>& consumers) const {
    Memory memory = schedule_.placements[stage].memory;
    const Nest buffered = schedule_.buffered_loops(stage);
    for (const NodeId consumer : consumers) {
      for (const Parallel parallel : {Parallel::Block, Parallel::Cluster}) {
        if (includes(axes_on(schedule_.placements[consumer].loops, parallel), axes_on(buffered, parallel)))
          continue;
        fail("{} needs elements of {} that another block computes; give both the same {} loops",
             mention(consumer), mention(stage), schedule::name_of(parallel));
      }
      for (const AxisId axis : axes_on(buffered, Parallel::Thread)) {
        const auto theirs = mapping_.fields[consumer].find(axis);
        if (theirs == mapping_.fields[consumer].end() || theirs->second != mapping_.fields[stage].at(axis)) {
          memory = Memory::Shared;
        }
      }
    }
    return memory;
  }

  const Schedule& schedule_;
  const plan::Target& target_;
  Mapping mapping_;
};

/// A cluster that is too large for a whole GPU is the schedule's mistake, which mapping reports.
bool lacks_cluster(const plan::Target& target, std::int64_t blocks) {
  return target.max_cluster == 1 || (target.partitioned && blocks > target.max_cluster);
}

}  // namespace

int Mapping::thread_bits(NodeId stage) const {
  int used = 0;
  for (const auto& [axis, field] : fields[stage]) used |= field.mask();
  return used;
}

Schedule adapt_to_target(Schedule schedule, const plan::Target& target) {
  using schedule::Role;
  for (schedule::Placement& placement : schedule.placements) {
    if (!target.is_gpu()) placement.memory = Memory::Registers;
    for (Loop& loop : placement.loops) {
      const bool is_missing =
          (loop.parallel == Parallel::Thread && !target.is_gpu()) ||
          (loop.parallel == Parallel::Cluster && lacks_cluster(target, schedule.tree[loop.axis].limit));
      if (is_missing)
        loop = {loop.axis, Parallel::Serial, loop.takes_folded_results() ? Role::Chunk : Role::Lane, 1,
                loop.parallel};
    }
  }
  return schedule;
}

std::string partition_variant(const Schedule& schedule, const plan::Target& target) {
  // The automatic schedulers give a cluster only the chunks of a row, or the rows of a nested reduction.
  const bool is_nested = schedule::nested_reduction(schedule.group) != nullptr;
  const auto may_differ = [&](const Loop& loop) {
    if (schedule.has_free_loops) return loop.stands_for == Parallel::Cluster;
    return is_nested || (loop.role == schedule::Role::Chunk && loop.parallel != Parallel::Block);
  };
  for (const schedule::Placement& placement : schedule.placements) {
    if (target.partitioned && std::any_of(placement.loops.begin(), placement.loops.end(), may_differ))
      return formatted(" clusters of {}", target.max_cluster);
  }
  return "";
}

Mapping map_to_hardware(const Schedule& schedule, const LoopTree& loops, const plan::Target& target) {
  return Mapper(schedule, target).run(loops);
}

}  // namespace surefuse::lower
