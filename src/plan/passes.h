// The steps of `make_plan`.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/math.h"
#include "plan/order.h"
#include "plan/rewriter.h"

namespace surefuse::plan {

/// Takes a variance in two passes where the row stays on chip, subtracts its mean in two parts, reduces
/// images plane by plane, and drops reductions over fewer than two elements and scatters of none. Without
/// `restructures`, it only subtracts means in two parts.
Rewritten choose_algorithms(const Rewritten& source, std::span<const std::int64_t> symbols,
                            std::span<const int> fastest_axes, bool restructures);

/// Takes `max(x)` and `sum(exp(x - max(x)))` in one pass, where the row is long.
Rewritten keep_running_maxima(const Rewritten& source, std::span<const std::int64_t> symbols);

/// For a scan that `segment_scans` has seen, or that is to stay whole.
Order scan_order(const graph::Node& scan, const Target& target, const MathOptions& math);

/// Cuts long scans into segments, which can be scanned side by side once their totals are known.
Rewritten segment_scans(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
                        const MathOptions& math);

Row row_of(const graph::Program& program, const graph::Node& reduction,
           std::span<const std::int64_t> symbols);

/// So few elements gain nothing from an order that follows the layout.
constexpr std::int64_t kLongestAlwaysFixed = 32;

/// For each node, whether it is a reduction over a long leading axis that is, or may be, an input's.
std::vector<bool> find_batch_reductions(const graph::Program& program, std::span<const std::int64_t> symbols);

/// `fastest_axes` has, for each input, its axis with the least stride, or -1.
std::vector<Direction> find_directions(const graph::Program& program, std::span<const std::int64_t> symbols,
                                       std::span<const int> fastest_axes);

/// For each node, how many live nodes and outputs use it. A schedule that names it counts too. Nodes that
/// differ only by expansions count as one, so that the batch size does not matter.
std::vector<int> count_uses(const graph::Program& program);

/// Turns `a * b + c` into one operation where nothing else uses the product.
Rewritten fuse_multiply_adds(const Rewritten& source);

/// How closely each node must be computed under default math.
std::vector<Accuracy> choose_accuracies(const graph::Program& program);

/// Writes as other operations the matrix products that get no kernel of tiles.
Rewritten decompose_products(const Rewritten& source, std::span<const std::int64_t> symbols,
                             const Target& target, const MathOptions& math, bool uses_tiles);

/// Marks the operands of the other products, and cuts a long K into segments.
Rewritten arrange_products(const Rewritten& source, std::span<const std::int64_t> symbols,
                           const Target& target, const MathOptions& math);

/// The same two for attention, whose composition has matrix products.
Rewritten decompose_attention(const Rewritten& source, std::span<const std::int64_t> symbols,
                              const Target& target, const MathOptions& math, bool uses_tiles);
Rewritten arrange_attention(const Rewritten& source, std::span<const std::int64_t> symbols,
                            const Target& target);

/// Writes each `ScatterAlong` and each `Sort` as the operations that suit its sizes.
Rewritten decompose_scatters(const Rewritten& source, std::span<const std::int64_t> symbols,
                             const Target& target, const MathOptions& math);
Rewritten decompose_sorts(const Rewritten& source, std::span<const std::int64_t> symbols,
                          const Target& target, const MathOptions& math);

/// Once all is decided, equal nodes on both sides of a fence can be one again.
Rewritten remove_fences(const Rewritten& source);

/// Moves a slice or gather of whole rows before the reductions that nothing else uses.
Rewritten select_rows_first(Rewritten current, std::span<const std::int64_t> symbols);

/// Writes a reduction across the parts of a stack as elementwise operations on them.
Rewritten reduce_stacks(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
                        const MathOptions& math);

}  // namespace surefuse::plan
