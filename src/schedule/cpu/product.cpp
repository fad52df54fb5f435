#include "schedule/cpu/product.h"

#include <algorithm>
#include <cstdlib>

#include "schedule/product/structure.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using fuse::kColumnAxis;
using fuse::kDepthAxis;
using fuse::kRowAxis;
using Kind = fuse::Node::Kind;
int knob(const char* name, int otherwise) {
  const char* v = std::getenv(name);
  return v ? std::atoi(v) : otherwise;
}

// Up to so many rows, fetching the weights takes longer than multiplying them.
constexpr std::int64_t kFewRows = 16;
constexpr std::int64_t kLongestPeriod = 32;

/// Each class costs a compilation, so rows are only one, few or many.
SizeClass classify_cpu_product(const Group& group) {
  SizeClass sizes{std::vector(group.rank(), kUnbounded)};
  const std::int64_t rows = group.value_of(group.extents[kRowAxis]);
  const std::int64_t columns = group.value_of(group.extents[kColumnAxis]);
  if (rows <= kFewRows) sizes.axis_limits[kRowAxis] = rows == 1 ? 1 : kFewRows;
  if (columns < kMostPanelVectors * kPanelLanes)
    sizes.axis_limits[kColumnAxis] = round_up(columns, kPanelLanes);
  for (int axis = 0; axis < group.rank(); ++axis)
    sizes.axis_limits[axis] = group.extents[axis].constant().value_or(sizes.axis_limits[axis]);
  if (columns % kPanelLanes == 0) record_multiples(group, group.extents[kColumnAxis], kPanelLanes, sizes);
  record_multiples(group, group.extents[kDepthAxis], kLongestPeriod, sizes);
  classify_accesses(group, fuse::kResultAxes, 0, sizes);
  return sizes;
}

}  // namespace

CpuProductSchedule schedule_cpu_product(Group scheduled) {
  SizeClass class_of_call = classify_cpu_product(scheduled);
  CpuProductSchedule result{Schedule(std::move(scheduled), std::move(class_of_call))};
  Schedule& schedule = result.schedule;
  const Group& group = schedule.group;
  const std::vector<std::int64_t>& limits = schedule.sizes().axis_limits;
  const std::vector<NodeId> products = group.nodes_of(Kind::Product);
  std::vector<NodeId> rights;
  for (const NodeId product : products) rights.push_back(group[product].operands[1]);
  std::vector<NodeId> along_columns = loads_under(group, rights);
  std::erase_if(along_columns, [&](NodeId load) {
    return fuse::unit_stride_axis(group[load]) != kColumnAxis ||
           (group[load].axes & fuse::axis_bit(kDepthAxis)) == 0;
  });
  const int terms_in_word = kWordBytes / size_of(group[rights.front()].dtype);
  const bool is_computed =
      std::ranges::any_of(rights, [&](NodeId right) { return group[right].kind != Kind::Load; });
  const bool has_few_rows = limits[kRowAxis] <= kFewRows;

  const std::int64_t vectors = ceil_quotient(limits[kColumnAxis], kPanelLanes);
  result.vectors = static_cast<int>(
      std::min<std::int64_t>(vectors, has_few_rows ? knob("K_V", kMostPanelVectors) : knob("K_MV", 4)));
  result.panels = 1;
  int words = has_few_rows ? (is_computed ? 128 / terms_in_word : knob("K_W", 64)) : knob("K_MW", 512);
  if (has_few_rows && !along_columns.empty()) {
    result.panels =
        static_cast<int>(std::min<std::int64_t>(ceil_quotient(vectors, result.vectors), knob("K_P", 4)));
    words = knob("K_NW", 16);
  }
  const int depth = static_cast<int>(std::min<std::int64_t>(
      words * terms_in_word, std::max<std::int64_t>(ceil_power_of_two(limits[kDepthAxis]), kLongestPeriod)));
  const int most_rows =
      knob("K_R", 384) / static_cast<int>(products.size()) / kCpuRowsMultiple * kCpuRowsMultiple;
  result.rows = static_cast<int>(std::min<std::int64_t>(limits[kRowAxis], most_rows));

  for (const NodeId right : rights) {
    result.rights.push_back(
        find_panel_source(group, schedule.sizes(), {right, kColumnAxis, kDepthAxis, depth, terms_in_word}));
  }
  for (const NodeId load : along_columns) schedule.placements[load].lookahead = {kDepthAxis, depth};
  schedule.scheduler = "product";
  schedule.parameters = formatted("tiles of {} x {} x {}, in {}", result.rows, result.columns(), depth,
                                  counted(result.panels, "panel"));
  return result;
}

}  // namespace surefuse::schedule
