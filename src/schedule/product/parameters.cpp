#include "schedule/product/parameters.h"

#include <algorithm>
#include <array>

#include "support/format.h"
#include "support/integers.h"

namespace surefuse::schedule {

int ProductParameters::consumer_threads() const {
  const int computed_rows = multiplier == plan::Multiplier::Wgmma ? std::max(rows, kWarpgroupRows) : rows;
  return computed_rows / warp_rows * warps_across() * kWarpThreads;
}

plan::TileLayout layout_of(const ProductOperand& operand, DType dtype, const ProductParameters& parameters) {
  constexpr int kWidestSwizzle = 128;
  const bool is_left = operand.axis == fuse::kRowAxis;
  const int extent = is_left ? parameters.rows : parameters.columns;
  const int of_warp = is_left ? parameters.warp_rows : parameters.warp_columns;
  // A warp finds its elements by an exclusive or, so its share lies within a chunk or consists of whole ones.
  const int inner = operand.depth_is_inner ? parameters.depth : is_power_of_two(of_warp) ? extent : of_warp;
  return {extent * static_cast<int>(operand.parts.size()), parameters.depth,
          static_cast<int>(power_of_two_factor(inner, kWidestSwizzle / size_of(dtype))),
          operand.depth_is_inner};
}

std::string describe(const ProductParameters& p) {
  constexpr std::array kMultipliers{"wgmma", "mma.sync", "FMA"};
  return formatted(
      "{}, tiles of {} x {} x {} in {} stages, {} x {} a warp, clusters of {} x {}, up to {} blocks in bands "
      "of {}, {} producer and {} epilogue threads",
      kMultipliers[static_cast<int>(p.multiplier)], p.rows, p.columns, p.depth, p.stages, p.warp_rows,
      p.warp_columns, p.row_cluster, p.column_cluster, p.blocks, p.band, p.producer_threads,
      p.epilogue_threads);
}

ProductSchedule schedule_product(Group group, const plan::Target& target) {
  SizeClass sizes = classify_product(group);
  ProductStructure structure = find_structure(group, target);
  const ProductParameters parameters = choose_parameters(group, structure, sizes, target);
  Schedule schedule(std::move(group), std::move(sizes));
  schedule.scheduler = "product";
  schedule.parameters = describe(parameters);
  return {std::move(schedule), std::move(structure), parameters};
}

Schedule schedule_plain_product(Group group) {
  SizeClass sizes{std::vector(group.rank(), kUnbounded)};
  classify_accesses(group, fuse::kResultAxes, 0, sizes);
  Schedule schedule(std::move(group), std::move(sizes));
  schedule.scheduler = "product";
  schedule.parameters = "a thread for each result";
  return schedule;
}

}  // namespace surefuse::schedule
