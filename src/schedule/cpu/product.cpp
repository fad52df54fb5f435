#include "schedule/cpu/product.h"

#include <algorithm>

#include "schedule/product/structure.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using fuse::kColumnAxis;
using fuse::kDepthAxis;
using fuse::kRowAxis;
using Kind = fuse::Node::Kind;

// Up to so many rows, fetching the weights takes longer than multiplying them.
constexpr std::int64_t kFewRows = 16;
constexpr std::int64_t kLongestPeriod = 32;
constexpr int kMostTermsAhead = 16;
// With the panel, the sums of so many rows stay in the second-level cache.
constexpr int kMostRowsOfAllProducts = 384;

struct PanelShape {
  std::int64_t vectors = kMostPanelVectors;
  std::int64_t words = 512;
  std::int64_t panels = 1;
};

/// With few rows, the shape that keeps memory busiest.
PanelShape shape_for_few_rows(bool lies_along_columns, bool is_computed, int terms_in_word,
                              std::int64_t columns) {
  constexpr std::int64_t kLeastBlocks = 8;
  // A few long runs of each row are read at once, as long as every thread still gets a block.
  if (lies_along_columns)
    return {.words = 4,
            .panels =
                std::clamp<std::int64_t>(columns / (kLeastBlocks * kMostPanelVectors * kPanelLanes), 4, 16)};
  // Two chains hide the latency of a dequantized term. Otherwise memory serves 16 streams better than 32.
  return is_computed ? PanelShape{2, 256 / terms_in_word} : PanelShape{1, 64};
}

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

bool CpuProductSchedule::stays_in_registers(std::size_t product) const {
  const std::int64_t multiple = schedule.sizes().multiple_of(schedule.group.extents[kDepthAxis]);
  return rows == 1 && !rights[product].is_copy && multiple % rights[product].unrolled_terms == 0;
}

bool CpuProductSchedule::has_no_chunks() const {
  return rows == 1 && std::ranges::all_of(rights, &PanelSource::is_copy);
}

CpuProductSchedule schedule_cpu_product(Group scheduled) {
  SizeClass class_of_call = classify_cpu_product(scheduled);
  CpuProductSchedule result{Schedule(std::move(scheduled), std::move(class_of_call))};
  Schedule& schedule = result.schedule;
  const Group& group = schedule.group;
  const std::vector<std::int64_t>& limits = schedule.sizes().axis_limits;
  const std::vector<NodeId> products = group.nodes_of(Kind::Product);
  std::vector<NodeId> rights;
  rights.reserve(products.size());
  for (const NodeId product : products) rights.push_back(group[product].operands[1]);
  std::vector<NodeId> weights = loads_under(group, rights);
  std::erase_if(weights, [&](NodeId load) { return (group[load].axes & fuse::axis_bit(kDepthAxis)) == 0; });
  const auto lies_along_columns = [&](NodeId load) {
    return fuse::unit_stride_axis(group[load]) == kColumnAxis;
  };
  const auto is_computed = [&](NodeId right) { return group[right].kind != Kind::Load; };
  const int terms_in_word = kWordBytes / size_of(group[rights.front()].dtype);
  const PanelShape shape = limits[kRowAxis] > kFewRows
                               ? PanelShape()
                               : shape_for_few_rows(std::ranges::all_of(weights, lies_along_columns),
                                                    std::ranges::any_of(rights, is_computed), terms_in_word,
                                                    group.extents[kColumnAxis].constant().value_or(0));

  const std::int64_t vectors = ceil_quotient(limits[kColumnAxis], kPanelLanes);
  result.vectors = static_cast<int>(std::min(shape.vectors, vectors));
  result.panels = static_cast<int>(std::min(shape.panels, ceil_quotient(vectors, result.vectors)));
  const int depth = static_cast<int>(
      std::min(shape.words * terms_in_word, std::max(ceil_power_of_two(limits[kDepthAxis]), kLongestPeriod)));
  const int most_rows =
      kMostRowsOfAllProducts / static_cast<int>(products.size()) / kCpuRowsMultiple * kCpuRowsMultiple;
  result.rows = static_cast<int>(std::min<std::int64_t>(limits[kRowAxis], most_rows));

  for (const NodeId right : rights) {
    result.rights.push_back(
        find_panel_source(group, schedule.sizes(), {right, kColumnAxis, kDepthAxis, depth, terms_in_word}));
  }
  for (const NodeId load : weights) {
    if (lies_along_columns(load))
      schedule.placements[load].lookahead = {kDepthAxis, std::min(depth, kMostTermsAhead)};
  }
  schedule.scheduler = "product";
  schedule.parameters = formatted("tiles of {} x {} x {}, in {}", result.rows, result.columns(), depth,
                                  counted(result.panels, "panel"));
  return result;
}

}  // namespace surefuse::schedule
