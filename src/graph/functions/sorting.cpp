// Stable sorts along an axis.
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

/// The first `count` values and their indices, or all.
std::vector<Value> sorted(const Call& call, int axis_argument, bool descending,
                          const std::optional<Expr>& count = {}) {
  const Value x = call.tensor(0);
  if (x.rank() == 0) call.reject(0, "a tensor with an axis");
  const int axis = call.axis(axis_argument, x.rank());
  if (count) {
    call.builder().require(0, Requirement::Relation::AtMost, *count, "k cannot be negative");
    call.builder().require(*count, Requirement::Relation::AtMost, x.shape()[axis],
                           "k must be within the axis");
  }
  // A bool has no bits to compare, and f8e4m3 no infinity to tell a NaN by.
  const DType keys = x.dtype() == DType::Bool  ? DType::U8
                     : size_of(x.dtype()) == 1 ? compute_dtype(x.dtype())
                                               : x.dtype();
  const std::vector<Value> results = sort(cast(x, keys), axis, descending, count.value_or(x.shape()[axis]));
  return {cast(results[0], x.dtype()), results[1]};
}

Argument as_list(const std::vector<Value>& results) { return Argument::list({results[0], results[1]}); }

Argument sort_all(const Call& call) { return as_list(sorted(call, 1, call.flag(2))); }

Argument argsort(const Call& call) { return sorted(call, 1, call.flag(2))[1]; }

Argument topk(const Call& call) { return as_list(sorted(call, 2, call.flag(3), call.size(1))); }

}  // namespace

std::vector<Function> sorting_functions() {
  return {
      {"sort", "x axis=-1 descending=false", sort_all},
      {"argsort", "x axis=-1 descending=false", argsort},
      {"topk", "x k axis=-1 largest=true", topk},
  };
}

}  // namespace surefuse::graph
