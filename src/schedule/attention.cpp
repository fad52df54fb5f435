#include "schedule/attention.h"

#include <algorithm>

#include "plan/tiles.h"
#include "schedule/product/parameters.h"
#include "schedule/product/structure.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using graph::AttentionPass;

constexpr int kDepthMultiple = 32;
constexpr int kElementBytes = 2;
constexpr int kBarrierBytes = 512;
constexpr int kFewestStages = 2;
constexpr int kMostStages = 4;
// What is left of a consumer's registers beside its addresses.
constexpr int kMostAccumulators = 192;

/// All that a kernel knows of a length is whether it is within a tile, or within a segment.
SizeClass classify_attention(const Group& group) {
  SizeClass sizes;
  for (int axis = 0; axis < group.rank(); ++axis) {
    const std::int64_t extent = group.value_of(group.extents[axis]);
    std::int64_t limit = kUnbounded;
    if (axis == fuse::kKeyDepthAxis || axis == fuse::kValueDepthAxis) {
      limit = round_up(extent, kDepthMultiple);
      record_multiples(group, group.extents[axis], 2 * kDepthMultiple, sizes);
    } else if (axis == fuse::kQueryAxis && extent <= kWarpgroupRows) {
      limit = kWarpgroupRows;
    } else if (axis == fuse::kKeyAxis && extent <= plan::kSegmentKeys) {
      limit = plan::kSegmentKeys;
    }
    sizes.axis_limits.push_back(group.extents[axis].constant().value_or(limit));
  }
  classify_accesses(group, fuse::axis_bit(fuse::kKeyAxis) - 1,
                    fuse::axis_bit(fuse::kKeyDepthAxis) | fuse::axis_bit(fuse::kValueDepthAxis), sizes);
  return sizes;
}

/// The gradient of the keys needs these between two products, where the latency of global memory would show.
std::vector<fuse::NodeId> loads_by_query(const Group& group, const fuse::Node& attention) {
  constexpr std::size_t kMostLoads = 4;
  const std::vector<fuse::NodeId>& operands = attention.operands;
  std::vector<fuse::NodeId> loads =
      loads_under(group, {operands[graph::kLogSum], operands[graph::kDelta], operands[graph::kKeep]});
  std::erase_if(loads, [&](fuse::NodeId load) {
    return (group[load].axes >> fuse::kQueryAxis) != 1 || size_of(group[load].dtype) < size_of(DType::F32);
  });
  loads.resize(std::min(loads.size(), kMostLoads));
  return loads;
}

AttentionParameters choose(const Group& group, const SizeClass& sizes, const plan::Target& target) {
  const fuse::Node& attention = group[group.nodes_of(fuse::Node::Kind::Attention).front()];
  AttentionParameters p{static_cast<AttentionPass>(attention.number)};
  if (p.pass == AttentionPass::Merge) return p;
  p.key_depth = static_cast<int>(round_up(sizes.axis_limits[fuse::kKeyDepthAxis], kDepthMultiple));
  p.value_depth = static_cast<int>(round_up(sizes.axis_limits[fuse::kValueDepthAxis], kDepthMultiple));
  const int depths = p.key_depth + p.value_depth;
  p.merges_segments =
      p.pass == AttentionPass::Forward && sizes.axis_limits[fuse::kKeyAxis] > plan::kSegmentKeys;

  p.columns = plan::keys_in_block(std::max(p.key_depth, p.value_depth));
  // A backward pass holds the scores and their gradient, beside its own results.
  const int results = (p.is_by_key() ? depths : p.key_depth) / 2;
  const bool is_short = sizes.axis_limits[p.column_axis()] <= p.columns / 2;
  if (!p.is_forward() && (results + p.columns > kMostAccumulators || is_short)) p.columns /= 2;

  if (p.is_by_key()) p.staged = loads_by_query(group, attention);
  int column_bytes = depths * kElementBytes;
  for (const fuse::NodeId load : p.staged) column_bytes += size_of(group[load].dtype);

  const auto bytes = [&] {
    return p.resident_slots * p.rows * (p.is_forward() ? p.key_depth : depths) * kElementBytes +
           p.stages * p.columns * column_bytes +
           (p.merges_segments ? p.rows * p.value_depth * size_of(DType::F32) : 0) + kBarrierBytes;
  };
  const auto grow = [&](int& number, int step) {
    number += step;
    if (bytes() > target.shared_bytes) number -= step;
  };
  std::tie(p.rows, p.stages, p.resident_slots) = std::tuple(kWarpgroupRows, kFewestStages, 1);
  if (sizes.axis_limits[p.row_axis()] > kWarpgroupRows) grow(p.rows, kWarpgroupRows);
  grow(p.resident_slots, 1);
  for (int stages = kFewestStages; stages < kMostStages; ++stages) grow(p.stages, 1);

  p.blocks = target.processors;
  const auto varies = [&](int operand) {
    return (group[attention.operands[operand]].axes & fuse::axis_bit(p.row_axis())) != 0;
  };
  const std::int64_t tiles = ceil_quotient(group.value_of(group.extents[p.row_axis()]), p.rows);
  const std::int64_t matrices =
      group.value_of(group.size_of(fuse::axis_bit(p.is_by_key() ? fuse::kGroupAxis : fuse::kQueryAxis) - 1));
  p.pairs_tiles =
      (varies(graph::kFirstSeen) || varies(graph::kLastSeen)) && tiles > 1 && tiles * matrices > p.blocks;
  return p;
}

}  // namespace

std::vector<int> AttentionParameters::resident() const {
  if (is_by_key()) return {graph::kKey, graph::kValue};
  return pass == AttentionPass::QueryGradient ? std::vector<int>{graph::kQuery, graph::kGradient}
                                              : std::vector<int>{graph::kQuery};
}

std::vector<int> AttentionParameters::streamed() const {
  return is_by_key() ? std::vector<int>{graph::kQuery, graph::kGradient}
                     : std::vector<int>{graph::kKey, graph::kValue};
}

std::string describe(const AttentionParameters& p) {
  if (p.pass == AttentionPass::Merge) return "merging segments";
  return formatted(
      "{}, tiles of {} x {} with heads of {} and {}, {} stages and {} for the rows, up to {} blocks{}{}",
      p.pass == AttentionPass::Segments ? "segments" : graph::kAttentionPasses[static_cast<int>(p.pass)],
      p.rows, p.columns, p.key_depth, p.value_depth, p.stages, p.resident_slots, p.blocks,
      p.pairs_tiles ? ", tiles in pairs" : "", p.merges_segments ? ", segments in turn" : "");
}

AttentionSchedule schedule_attention(Group group, const plan::Target& target) {
  SizeClass sizes = classify_attention(group);
  const AttentionParameters parameters = choose(group, sizes, target);
  Schedule schedule(std::move(group), std::move(sizes));
  schedule.scheduler = "attention";
  schedule.parameters = describe(parameters);
  return {std::move(schedule), parameters};
}

}  // namespace surefuse::schedule
