#include "schedule/cpu/attention.h"

#include <algorithm>

#include "plan/tiles.h"
#include "schedule/product/structure.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

// Wider tiles of longer heads would leave the second-level cache, and take much of a thread's stack.
constexpr int kMostResidentElements = 128 * 128;

}  // namespace

CpuAttentionSchedule schedule_cpu_attention(Group group) {
  const fuse::Node attention = group[group.nodes_of(fuse::Node::Kind::Attention).front()];
  AttentionParameters p{.pass = static_cast<graph::AttentionPass>(attention.number),
                        .columns = plan::kCpuKeysInBlock};
  SizeClass sizes{std::vector(group.rank(), kUnbounded)};
  for (const int axis : {fuse::kKeyDepthAxis, fuse::kValueDepthAxis}) {
    sizes.axis_limits[axis] = round_up(group.value_of(group.extents[axis]), kPanelLanes);
    record_multiples(group, group.extents[axis], kPanelLanes, sizes);
  }
  p.key_depth = static_cast<int>(sizes.axis_limits[fuse::kKeyDepthAxis]);
  p.value_depth = static_cast<int>(sizes.axis_limits[fuse::kValueDepthAxis]);
  if (group.value_of(group.extents[p.row_axis()]) <= kPanelLanes)
    sizes.axis_limits[p.row_axis()] = kPanelLanes;
  for (int axis = 0; axis < group.rank(); ++axis)
    sizes.axis_limits[axis] = group.extents[axis].constant().value_or(sizes.axis_limits[axis]);
  classify_accesses(group, fuse::axis_bit(fuse::kKeyAxis) - 1, 0, sizes);
  p.rows = kPanelLanes * static_cast<int>(std::min<std::int64_t>(
                             {ceil_quotient(sizes.axis_limits[p.row_axis()], kPanelLanes), kMostPanelVectors,
                              kMostResidentElements / (p.key_depth + p.value_depth) / kPanelLanes}));

  std::vector<PanelSource> resident;
  for (const int operand : p.resident()) {
    const bool has_key_depth = resident.empty();
    resident.push_back(find_panel_source(group, sizes,
                                         {attention.operands[operand], p.row_axis(),
                                          has_key_depth ? fuse::kKeyDepthAxis : fuse::kValueDepthAxis,
                                          has_key_depth ? p.key_depth : p.value_depth}));
  }
  Schedule schedule(std::move(group), std::move(sizes));
  schedule.scheduler = "attention";
  schedule.parameters =
      formatted("{}, tiles of {} x {} with heads of {} and {}", graph::kAttentionPasses[attention.number],
                p.rows, p.columns, p.key_depth, p.value_depth);
  return {std::move(schedule), p, std::move(resident)};
}

}  // namespace surefuse::schedule
