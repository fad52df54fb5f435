// Evaluates one node on whole tensors of cells.
#pragma once

#include <span>
#include <vector>

#include "graph/program.h"
#include "reference/cells.h"
#include "reference/latitude.h"

namespace surefuse::reference {

/// A node with all that it needs at this call's sizes.
struct Step {
  const graph::Node& node;
  Extents shape;
  Extents sizes;
  std::vector<Cells> operands;
  Latitude latitude;
};

enum class Wanted : std::uint8_t {
  Ideal,  // the allowed values may be left too narrow
  Bounds,
};

Cells evaluate_elementwise(const Step& step);

/// Throws an `Error` if a gather's index is out of range.
Cells evaluate_view(const Step& step);

/// Throws an `Error` if an index is out of range, or if two elements go to one place.
Cells evaluate_scatter(const Step& step);

/// Throws an `Error` if an index is out of range.
Cells evaluate_scatter_along(const Step& step);

/// The values and their positions.
std::vector<Cells> evaluate_sort(const Step& step);

/// One tensor for each result.
std::vector<Cells> evaluate_reduction(const Step& step);

/// Throws an `Error` unless the tensors have the dtypes and shapes of the `declared` inputs or outputs.
void check_tensors(const graph::Program& program, std::span<const std::int64_t> symbols,
                   const std::vector<graph::NamedValue>& declared, std::span<const HostTensor> tensors);

/// The cells of the program's outputs.
std::vector<Cells> evaluate_cells(const graph::Program& program, std::span<const std::int64_t> symbols,
                                  std::span<const HostTensor> inputs, const std::vector<Latitude>& latitude,
                                  Wanted wanted);

}  // namespace surefuse::reference
