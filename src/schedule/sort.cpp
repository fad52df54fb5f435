#include "schedule/sort.h"

#include <algorithm>
#include <bit>

#include "schedule/product/structure.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

constexpr int kLeastThreads = 128;
// Each block of a merge first searches for its part of the two runs, which a longer tile does less often.
constexpr int kMergedTile = 2048;
constexpr std::int64_t kLeastKeysForLongTiles = 1 << 18;

Expr add_symbol(Group& group, const char* name, std::int64_t value) {
  group.symbols.push_back({name, value});
  return Expr::symbol(static_cast<int>(group.symbols.size()) - 1);
}

SortParameters choose_merge(Group& group, fuse::Node& sort) {
  const std::int64_t run = group.value_of(sort.index);
  const std::int64_t keys = group.value_of(group.size_of(sort.axes));
  SortParameters chosen{.pass = plan::SortPass::Merge,
                        .tile = keys < kLeastKeysForLongTiles ? kMergedTile / 2 : kMergedTile};
  chosen.kept = chosen.tile;
  chosen.run = sort.index = add_symbol(group, "run", run);
  chosen.run_bits =
      add_symbol(group, "run_bits", static_cast<int>(std::bit_width(static_cast<std::uint64_t>(run))));
  return chosen;
}

SortParameters choose_tiles(const Group& group, const fuse::Node& sort) {
  const std::int64_t longest = group.value_of(sort.index);
  const auto within_tile = [&](int axis) {
    const std::int64_t extent = ceil_power_of_two(group.value_of(group.extents[axis]));
    return static_cast<int>(std::clamp<std::int64_t>(extent, kKeysOfThread, longest));
  };
  return {.tile = within_tile(fuse::kElementAxis),
          .kept = within_tile(fuse::kRankAxis),
          .is_whole_row = group.value_of(group.extents[fuse::kElementAxis]) <= longest};
}

SortParameters choose(Group& group, const plan::Target& target) {
  fuse::Node& sort = group.nodes[group.nodes_of(fuse::Node::Kind::Sort).front()];
  const auto pass = static_cast<plan::SortPass>(sort.number);
  if (pass >= plan::SortPass::Count)
    return {.pass = pass, .tile = plan::kRadixTile, .kept = plan::kRadixTile, .threads = plan::kDigits};
  SortParameters chosen =
      pass == plan::SortPass::Merge ? choose_merge(group, sort) : choose_tiles(group, sort);
  if (target.is_gpu()) {
    chosen.threads = std::max(chosen.tile / kKeysOfThread, kLeastThreads);
    chosen.tiles_per_block = chosen.threads * kKeysOfThread / chosen.tile;
  }
  return chosen;
}

}  // namespace

std::string describe(const SortParameters& p) {
  constexpr const char* kVerbs[] = {"sorting", "merging", "counting digits in", "distributing"};
  return formatted("{} tiles of {}{}{}, {} to a block of {} threads", kVerbs[static_cast<int>(p.pass)],
                   p.tile, p.is_whole_row ? " that are rows" : "",
                   p.kept < p.tile ? formatted(", keeping {}", p.kept) : "", p.tiles_per_block, p.threads);
}

SortSchedule schedule_sort(Group group, const plan::Target& target) {
  const SortParameters parameters = choose(group, target);
  SizeClass sizes;
  for (const Expr& extent : group.extents)
    sizes.axis_limits.push_back(extent.constant().value_or(kUnbounded));
  classify_accesses(group, group.all_axes() & ~fuse::axis_bit(fuse::kRankAxis), 0, sizes);
  Schedule schedule(std::move(group), std::move(sizes));
  schedule.scheduler = "sort";
  schedule.parameters = describe(parameters);
  return {std::move(schedule), parameters};
}

}  // namespace surefuse::schedule
