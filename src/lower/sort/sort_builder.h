// What the kernels of all passes of a sort share: their tiles, their keys, and the work on their results.
#pragma once

#include "lower/sort/keys.h"
#include "schedule/sort.h"

namespace surefuse::lower {

class SortBuilder : protected TileBuilder {
 public:
  SortBuilder(Context& context, const schedule::SortParameters& parameters);
  LoweredKernel finish();

 protected:
  struct Tile {
    Expr row;
    Expr start;
  };

  const Expr& length() const { return context.group.extents[fuse::kElementAxis]; }
  const Expr& results() const { return context.group.extents[fuse::kRankAxis]; }
  Expr tiles_in_row() const;
  Expr tiles() const { return context.group.extents[fuse::kSortedRowAxis] * tiles_in_row(); }
  Tile tile_at(const Expr& number);

  std::vector<DType> dtypes_of(std::span<const NodeId> parts) const;
  /// Some of the sort's operands, at one element.
  Key compute(std::span<const NodeId> parts, const Expr& row, const Expr& element);
  /// Computes and stores all that follows from one result.
  void store_results(const Expr& row, const Expr& rank, const Key& key);

  void barrier() { builder.effect({.opcode = ir::Opcode::Barrier}); }
  void unrolled(int count, const std::function<void(const Expr&)>& body) {
    indexer.repeat(count, true, body);
  }

  const schedule::SortParameters& parameters;
  const std::span<const NodeId> operands;

 private:
  Coordinates point(const Expr& row, int axis, const Expr& position);
};

/// In merge_sort.cpp and radix_sort.cpp.
LoweredKernel build_merge_sort(Context& context, const schedule::SortParameters& parameters);
LoweredKernel build_radix_sort(Context& context, const schedule::SortParameters& parameters);

LoweredKernel build_sort(const schedule::SortSchedule& sort, const plan::Target& target,
                         const plan::MathOptions& math);

}  // namespace surefuse::lower
