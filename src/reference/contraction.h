// Sums of products of broadcast operands, such as matrix products. The products outnumber the operands and
// the result by far, so they are made a row at a time, and never stored.
#pragma once

#include <optional>
#include <vector>

#include "reference/operations.h"

namespace surefuse::reference {

/// `sum(cast(...(a * b)))`, where nothing else uses the products.
struct Contraction {
  graph::ValueId product = 0;
  std::vector<graph::ValueId> casts;  // from the product's on
};

/// By `ValueId`: something for each sum that is a contraction at these sizes.
std::vector<std::optional<Contraction>> find_contractions(const graph::Program& program,
                                                          std::span<const std::int64_t> symbols,
                                                          const std::vector<bool>& live);

/// Gives what the steps would give one after the other. `product` alone has operands.
Cells evaluate_contraction(const Step& product, std::span<const Step> casts, const Step& sum, Wanted wanted);

/// An `Op::Matmul`, as the contraction that it means.
Cells evaluate_matmul(const Step& step, Wanted wanted);

}  // namespace surefuse::reference
