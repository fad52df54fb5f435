// A panel is the operand of a CPU's register tile: some vectors of columns for each term, or pair of terms.
// Weights mostly lie the other way round. So their raw words are transposed, and any dequantization follows.
#pragma once

#include <optional>
#include <vector>

#include "schedule/size_class.h"

namespace surefuse::schedule {

constexpr int kPanelLanes = 16;
constexpr int kMostPanelVectors = 4;
constexpr int kWordBytes = 4;

/// A load that moves along the depth by `step` elements for each `period` terms. Packed codes have a period
/// of a few terms, and their scales a long one.
struct TransposedLoad {
  NodeId load = 0;
  Expr stride;  // from one column to the next
  int period = 1;
  int step = 1;
  /// For each term of a period, which element it reads; nothing where its guards fail. The least is 0.
  std::vector<std::optional<int>> places;
  Expr origin;  // of the element at place 0, over the group's axes with a period for a term
  std::optional<std::size_t> twin;  // an earlier one of the same words, as for the two codes of a byte

  /// From the first element that so many terms read to the last.
  Expr elements(const Expr& terms) const;
};

struct PanelSource {
  NodeId operand = 0;
  int column_axis = 0;
  int depth_axis = 0;
  int depth = 0;           // the most terms in a panel
  int terms_in_word = 1;   // two if they stay bf16
  int unrolled_terms = 1;  // so many show where in its word each element lies
  std::vector<TransposedLoad> transposed;
  bool is_copy = false;  // the words of its one load are the panel
};

PanelSource find_panel_source(const Group& group, const SizeClass& sizes, PanelSource wanted);

}  // namespace surefuse::schedule
