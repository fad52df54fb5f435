// NumPy's indexing, and PyTorch's gather, scatter and index_select.
#include <algorithm>

#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

/// A position that counts from the end if it is negative.
Expr from_start(const Expr& position, const Expr& extent) {
  if (is_always_at_most(0, position)) return position;
  if (is_always_at_most(position, -1)) return position + extent;
  return position + extent * minimum(maximum(-position, 0), 1);
}

/// `max(size, 0)`. For `max(a, 0) - c` that is `max(a - c, 0)`, so a chain of slices does not nest its
/// extents.
Expr at_least_zero(const Expr& size) {
  for (const Term& term : size.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const Compound* inner = term.factors.front().compound.get();
    if (inner == nullptr || inner->kind != Compound::Kind::Max || inner->left != 0) continue;
    const Expr rest = size - Expr(term.factors.front());
    if (is_always_at_most(rest, 0)) return maximum(inner->right + rest, 0);
  }
  return maximum(size, 0);
}

/// What a slice takes of one axis.
struct Run {
  Expr start;
  std::int64_t step;
  Expr count;
};

/// NumPy clamps each bound on both sides. Only the side that can matter in a run that is not empty is clamped
/// here, and the clamps are kept apart, so that `x[1:]` and `x[:-1]` get one and the same extent.
Run resolve(const Argument::Range& range, const Expr& extent) {
  if (range.step == 0) fail("a step cannot be 0");
  const bool forward = range.step > 0;
  const std::int64_t step = std::clamp(range.step, -kMaxElements, kMaxElements);
  const auto candidates = [&](const std::optional<Expr>& bound, const Expr& limit) -> std::vector<Expr> {
    if (!bound) return {limit};
    const std::optional<std::int64_t> number = bound->constant();
    return {from_start(number ? std::clamp(*number, -kMaxElements - 1, kMaxElements) : *bound, extent),
            limit};
  };
  std::vector<Expr> lows = candidates(forward ? range.start : range.stop, forward ? 0 : -1);
  std::vector<Expr> highs = candidates(forward ? range.stop : range.start, forward ? extent : extent - 1);
  if (is_always_at_most(lows.back(), lows.front())) lows.resize(1);
  if (is_always_at_most(highs.front(), highs.back())) highs.resize(1);
  // No extent reaches this bound, which is how PyTorch writes "to the end".
  if (highs.front() == kMaxElements) highs.front() = highs.back();

  Expr span = highs.front() - lows.front();
  for (const Expr& high : highs) {
    for (const Expr& low : lows) span = minimum(span, high - low);
  }
  return {forward ? maximum(lows.front(), lows.back()) : minimum(highs.front(), highs.back()), step,
          ceil_div(at_least_zero(span), forward ? step : -step)};
}

Expr checked_position(Builder& builder, const Expr& given, const Expr& extent) {
  Expr position = from_start(given, extent);
  if (is_always_at_most(position, -1) || is_always_at_most(extent, position)) {
    fail("the index {} is outside an axis of extent {}", builder.spell(given), builder.spell(extent));
  }
  const std::string reason = formatted("the index {} must be in range", builder.spell(given));
  builder.require(0, Requirement::Relation::AtMost, position, reason);
  builder.require(position + 1, Requirement::Relation::AtMost, extent, reason);
  return position;
}

Value index_tensor(Builder& builder, const Argument& index) {
  if (index.is_numeric() && natural_dtype(index) == DType::Bool) {
    fail("a bool mask would give a shape that depends on the data; use where()");
  }
  if (!index.is_numeric() || is_float(natural_dtype(index))) {
    fail("an index must be an integer, not {}", describe(builder, index));
  }
  return convert(builder, index, DType::I64);
}

/// Replaces the axes that have an index by the indices' common axes, which come after `place` of the others.
Value take(Value x, const std::vector<std::optional<Value>>& indices, int place) {
  int index_rank = 0;
  for (const auto& index : indices) index_rank = std::max(index_rank, index ? index->rank() : 0);
  const int kept = static_cast<int>(std::count(indices.begin(), indices.end(), std::nullopt));
  std::vector<Value> operands;
  for (int axis = 0, seen = 0; axis < x.rank(); ++axis) {
    if (const std::optional<Value>& index = indices[axis]) {
      operands.push_back(index->rank() == 0 ? *index : unsqueeze(*index, index->rank(), kept - place));
    } else {
      ++seen;
      operands.push_back(
          coordinate(*x.builder, x.shape()[axis], kept - seen + (seen <= place ? index_rank : 0)));
    }
  }
  return gather(x, operands);
}

bool takes_an_axis(const Argument& item) {
  return !item.is_none() && item.as<Argument::Ellipsis>() == nullptr;
}

bool picks(const Argument& item) { return takes_an_axis(item) && item.as<Argument::Range>() == nullptr; }

/// The items with `...`, written or implied at the end, replaced by whole ranges.
std::vector<Argument> fill_ellipsis(std::vector<Argument> items, int rank) {
  const auto is_ellipsis = [](const Argument& item) { return item.as<Argument::Ellipsis>() != nullptr; };
  if (std::count_if(items.begin(), items.end(), is_ellipsis) > 1) fail("only one '...' is allowed");
  const auto given = std::count_if(items.begin(), items.end(), takes_an_axis);
  if (given > rank) fail("it has {} axes, but got {} indices", rank, given);
  auto place = std::find_if(items.begin(), items.end(), is_ellipsis);
  if (place != items.end()) place = items.erase(place);
  items.insert(place, rank - given, Argument::Range{});
  return items;
}

/// Whether the integers and tensors among the items stand together. If not, NumPy puts their axes first.
bool picks_are_adjacent(const std::vector<Argument>& items) {
  const auto first = std::find_if(items.begin(), items.end(), picks);
  return std::none_of(std::find_if_not(first, items.end(), picks), items.end(), picks);
}

Value wrapped_index(Builder& builder, const Argument& item, const Expr& extent) {
  const Value index =
      index_tensor(builder, item.items() != nullptr ? call(builder, "stack", {&item, 1}) : item);
  const Value wrapped = index + size_value(builder, extent, DType::I64);
  return where(index < 0.0, wrapped, index);
}

/// Slices first, then drops and adds axes of extent 1, then gathers.
Value index(Value x, const std::vector<Argument>& items) {
  Builder& builder = *x.builder;
  std::vector<Expr> starts;
  std::vector<std::int64_t> steps;
  Shape sliced;
  Shape reshaped;
  std::vector<std::optional<Value>> indices;  // for each axis of `reshaped`
  std::optional<int> first_pick;
  for (const Argument& item : fill_ellipsis(items, x.rank())) {
    if (picks(item) && !first_pick) first_pick = static_cast<int>(reshaped.size());
    const Expr extent = item.is_none() ? 1 : x.shape()[sliced.size()];
    const auto* range = item.as<Argument::Range>();
    const Expr* position = item.as<Expr>();
    const Run run = range != nullptr      ? resolve(*range, extent)
                    : position != nullptr ? Run{checked_position(builder, *position, extent), 1, 1}
                                          : Run{0, 1, extent};
    if (!item.is_none()) {
      starts.push_back(run.start);
      steps.push_back(run.step);
      sliced.push_back(run.count);
    }
    if (position != nullptr) continue;
    reshaped.push_back(run.count);
    indices.push_back(picks(item) ? std::optional(wrapped_index(builder, item, extent)) : std::nullopt);
  }
  const Value view = reshape(slice(x, starts, steps, sliced), reshaped);
  if (std::count(indices.begin(), indices.end(), std::nullopt) == indices.size()) return view;
  return take(view, indices, picks_are_adjacent(items) ? *first_pick : 0);
}

Argument subscript(const Call& call) {
  if (call[1].items() == nullptr) call.reject(1, "a list");
  const std::vector<Argument>& items = *call[1].items();
  const std::vector<Argument>* list = call[0].items();
  if (list == nullptr) return index(call.tensor(0), items);
  const auto size = static_cast<std::int64_t>(list->size());
  if (items.size() != 1 || !items.front().integer()) fail("a list takes one integer");
  return (*list)[*checked_position(call.builder(), *items.front().integer(), size).constant()];
}

Argument index_select(const Call& call) {
  const Value x = call.tensor(0);
  if (x.rank() == 0) call.reject(0, "a tensor with an axis");
  const int axis = call.axis(1, x.rank());
  std::vector<std::optional<Value>> indices(x.rank());
  indices[axis] = index_tensor(call.builder(), call[2]);
  return take(x, indices, axis);
}

/// The third argument of `gather` or `scatter`.
Value index_along(const Call& call, Value x, int along) {
  const Value index = index_tensor(call.builder(), call[2]);
  if (x.rank() == 0) call.reject(0, "a tensor with an axis");
  if (index.rank() != x.rank()) call.reject(2, formatted("a tensor of rank {}", x.rank()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == along) continue;
    call.builder().require(
        index.shape()[axis], Requirement::Relation::AtMost, x.shape()[axis],
        formatted("a {}'s index may not be longer than its tensor on axis {}", call.name(), axis));
  }
  return index;
}

Argument gather_elements(const Call& call) {
  const Value x = call.tensor(0);
  const int along = call.axis(1, x.rank());
  const Value index = index_along(call, x, along);
  return gather(x, indices_along(along, index, index.shape()));
}

Argument scatter_elements(const Call& call) {
  const Value x = call.tensor(0);
  const int along = call.axis(1, x.rank());
  const Value index = index_along(call, x, along);
  const std::string_view word = call.word(4, {"none", "sum", "prod", "max", "min"});
  const Op combiner =
      std::ranges::find(kScatterReductions, word, &std::pair<std::string_view, Op>::first)->second;

  const bool widens = combiner != Op::Copy && size_of(x.dtype()) < size_of(DType::I32);
  Value source = call.tensor(3, widens ? compute_dtype(x.dtype()) : x.dtype());
  if (source.rank() == 0) source = expand(source, index.shape());
  if (source.rank() != x.rank()) call.reject(3, formatted("a number or a tensor of rank {}", x.rank()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    call.builder().require(index.shape()[axis], Requirement::Relation::AtMost, source.shape()[axis],
                           formatted("a scatter's index may not be longer than its source on axis {}", axis));
  }
  source = corner(source, index.shape());
  if (!widens || is_float(x.dtype())) return scatter_along(x, along, index, source, combiner);
  const Value wide = cast(x, DType::I32);
  return cast(scatter_along(wide, along, index, cast(source, DType::I32), combiner), x.dtype());
}

std::vector<Value> points_in(const Call& call, Value x) {
  if (call.numerics(1).size() != x.rank()) call.reject(1, "a list with a tensor for each axis");
  std::vector<Value> indices;
  for (const Argument& index : call.numerics(1)) indices.push_back(index_tensor(call.builder(), index));
  return indices;
}

Argument gather_points(const Call& call) {
  const Value x = call.tensor(0);
  return gather(x, points_in(call, x));
}

Argument scatter_points(const Call& call) {
  const Value x = call.tensor(0);
  if (x.rank() == 0) call.reject(0, "a tensor with an axis");
  const std::vector<Value> indices = points_in(call, x);
  const Value source = cast(call.tensor(2), x.dtype());
  const Value mask = call.tensor(3);
  if (mask.dtype() != DType::Bool) call.reject(3, "a tensor of bool");
  return scatter(x, indices, source, mask);
}

template <bool kLower>
Argument triangle(const Call& call) {
  const Value x = call.tensor(0);
  if (x.rank() < 2) call.reject(0, "a tensor with at least two axes");
  const Value row = coordinate(call.builder(), x.shape().end()[-2], 1);
  const Value column = coordinate(call.builder(), x.shape().back(), 0);
  const Value edge = call[1].integer() == 0 ? row : row + index_tensor(call.builder(), call[1]);
  const Value inside = kLower ? binary(Op::LessEqual, column, edge) : binary(Op::LessEqual, edge, column);
  return where(inside, x, constant_like(x, 0));
}

}  // namespace

std::vector<Function> indexing_functions() {
  return {
      {"index", "x items", subscript},
      {"index_select", "x axis index", index_select},
      {"gather", "x axis index", gather_elements},
      {"scatter", "x axis index source reduce:none", scatter_elements},
      {"gather_nd", "x indices", gather_points},
      {"tril", "x diagonal=0", triangle<true>},
      {"triu", "x diagonal=0", triangle<false>},
      {"scatter_nd", "x indices source mask=true", scatter_points},
  };
}

}  // namespace surefuse::graph
