// The steps of `make_plan`.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/math.h"
#include "plan/rewriter.h"

namespace surefuse::plan {

/// Takes a variance in two passes where the row stays on chip, and drops reductions over fewer than two
/// elements. A sum in long lanes has a greater error, so there the second pass also corrects the mean.
Rewritten choose_algorithms(const Rewritten& source, std::span<const std::int64_t> symbols,
                            std::span<const int> fastest_axes, bool has_long_lanes);

/// Takes `max(x)` and `sum(exp(x - max(x)))` in one pass, where the row is long and the terms have no other
/// use.
Rewritten keep_running_maxima(const Rewritten& source, std::span<const std::int64_t> symbols);

/// For each node, the axis that is fastest in the memory that it is computed from, where that is plain; else
/// -1.
std::vector<int> follow_fastest_axes(const graph::Program& program, std::span<const int> of_inputs);

/// Whether a reduction is over the leading axes and keeps the fastest one, by what `follow_fastest_axes`
/// gave.
bool runs_down_columns(const graph::Program& program, const graph::Node& reduction,
                       std::span<const int> fastest_axes);

/// For each node, how many live nodes and outputs use it. A schedule that names it counts too. Nodes that
/// differ only by expansions count as one, so that the batch size does not matter.
std::vector<int> count_uses(const graph::Program& program);

/// Turns `a * b + c` into one operation where nothing else uses the product.
Rewritten contract_products(const Rewritten& source);

/// How closely each node must be computed under default math.
std::vector<Accuracy> choose_accuracies(const graph::Program& program);

}  // namespace surefuse::plan
