// The schedulers of reductions. All choose a `Tiling`: on a GPU by its estimated time, and on the CPU by
// rule.
#pragma once

#include "schedule/tiling.h"

namespace surefuse::schedule {

/// Reductions along the axis that is fastest in memory, and the normalizations built on them.
Choice<Tiling> choose_rows(const Group& group, const SizeClass& sizes, const Machine& machine);

/// The same with sums down the columns too, as in a norm's backward pass. Each block takes many rows, and
/// keeps those sums in registers.
Choice<Tiling> choose_persistent_rows(const Group& group, const SizeClass& sizes, const Machine& machine);

/// The same with a reduction over the results of a few rows, as in a group norm. A block or a cluster takes
/// those rows together.
Choice<Tiling> choose_nested_rows(const Group& group, const SizeClass& sizes, const Machine& machine);

/// Reductions that keep the axis that is fastest in memory, and the normalizations built on them. Vectors and
/// neighbouring threads take neighbouring results.
Choice<Tiling> choose_columns(const Group& group, const SizeClass& sizes, const Machine& machine);

}  // namespace surefuse::schedule
