// Functions that rearrange elements without looking at them.
#include <algorithm>
#include <numeric>

#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

Argument shape_of(const Call& call) {
  const Value x = call.tensor(0);
  const Shape& shape = x.shape();
  return Argument::list({shape.begin(), shape.end()});
}

Argument reshape_to(const Call& call) {
  const Value x = call.tensor(0);
  Shape shape = call.sizes(1);
  check_rank(shape.size());
  if (std::count(shape.begin(), shape.end(), -1) > 1) fail("only one extent may be -1");
  if (const auto open = std::find(shape.begin(), shape.end(), -1); open != shape.end()) {
    *open = 1;
    const Expr others = element_count(shape);
    if (others == 0) fail("beside an extent of 0, -1 could be anything");
    *open = floor_div(element_count(x.shape()), others);
  }
  return reshape(x, shape);
}

Argument expand_to(const Call& call) {
  const Value x = call.tensor(0);
  Shape shape = call.sizes(1);
  for (int i = 1; i <= std::min<int>(x.rank(), shape.size()); ++i) {
    if (Expr& extent = shape.end()[-i]; extent == -1) extent = x.shape().end()[-i];
  }
  return expand(x, shape);
}

Argument permute_axes(const Call& call) {
  const Value x = call.tensor(0);
  const std::vector<int> axes = call.axis_list(1, x.rank());
  if (axes.size() != x.rank()) fail("the order must list all {} axes, but lists {}", x.rank(), axes.size());
  return permute(x, axes);
}

Argument transpose(const Call& call) {
  const Value x = call.tensor(0);
  std::vector<int> axes(std::max(x.rank(), 1));
  std::iota(axes.begin(), axes.end(), 0);
  const int first = call.axis(1, x.rank());
  std::swap(axes[first], axes[call.axis(2, x.rank())]);
  return permute(x, axes);
}

Argument squeeze(const Call& call) {
  const Value x = call.tensor(0);
  const std::vector<int> axes = call.axis_set(1, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr& extent = x.shape()[axis];
    if (!std::binary_search(axes.begin(), axes.end(), axis) || (call[1].is_none() && extent != 1)) {
      shape.push_back(extent);
    } else {
      call.builder().require(extent, Requirement::Relation::Equal, 1, "a squeezed axis must have extent 1");
    }
  }
  return reshape(x, shape);
}

Argument insert_axis(const Call& call) {
  const Value x = call.tensor(0);
  return unsqueeze(x, call.axis(1, x.rank() + 1));
}

Argument flatten(const Call& call) {
  const Value x = call.tensor(0);
  const int first = call.axis(1, x.rank());
  const int last = call.axis(2, x.rank());
  if (first > last) fail("the first axis, {}, comes after the last, {}", first, last);
  Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  shape[first] = element_count(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(x, shape);
}

Argument flip(const Call& call) {
  const Value x = call.tensor(0);
  std::vector<Expr> starts(x.rank());
  std::vector<std::int64_t> steps(x.rank(), 1);
  for (const int axis : call.axis_set(1, x.rank())) {
    starts[axis] = x.shape()[axis] - 1;
    steps[axis] = -1;
  }
  return slice(x, starts, steps, x.shape());
}

Argument slice_exactly(const Call& call) {
  const Value x = call.tensor(0);
  for (const int i : {1, 2, 3}) {
    if (call.sizes(i).size() != x.rank()) call.reject(i, "a list with an entry for each axis");
  }
  const std::vector<std::int64_t> steps = call.integers(2);
  if (std::count(steps.begin(), steps.end(), 0) > 0) fail("a step cannot be 0");
  return slice(x, call.sizes(1), steps, call.sizes(3));
}

Argument pad_edges(const Call& call) {
  constexpr std::string_view kExpected = "a list with a pair [before, after] for each axis";
  const Value x = call.tensor(0);
  const std::vector<Argument>* pairs = call[1].items();
  if (pairs == nullptr || pairs->size() != x.rank()) call.reject(1, kExpected);
  std::vector<Expr> before;
  std::vector<Expr> after;
  for (const Argument& pair : *pairs) {
    const std::vector<Argument>* ends = pair.items();
    if (ends == nullptr || ends->size() != 2 || !ends->front().as<Expr>() || !ends->back().as<Expr>()) {
      call.reject(1, kExpected);
    }
    before.push_back(*ends->front().as<Expr>());
    after.push_back(*ends->back().as<Expr>());
  }
  const Value fill = call.tensor(2, x.dtype());
  if (fill.rank() != 0) call.reject(2, "a number or a 0-d tensor");
  return pad(x, fill, before, after);
}

/// The list's tensors, in their common dtype.
std::vector<Value> parts_of(const Call& call) {
  const std::vector<Argument>& items = call.numerics(0);
  if (items.empty()) fail("it needs at least one tensor");
  const DType dtype = result_dtype(items);
  std::vector<Value> parts;
  parts.reserve(items.size());
  for (const Argument& item : items) parts.push_back(convert(call.builder(), item, dtype));
  return parts;
}

int common_rank(const std::vector<Value>& parts) {
  const int rank = parts.front().rank();
  for (const Value& part : parts) {
    if (part.rank() != rank) fail("the ranks {} and {} differ", rank, part.rank());
  }
  return rank;
}

Argument concatenate(const Call& call) {
  std::vector<Value> parts = parts_of(call);
  // As in PyTorch, the shape [0] goes with any other.
  const Value first = parts.front();
  std::erase_if(parts, [](const Value& part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return first;
  if (common_rank(parts) == 0) fail("a 0-d tensor has no axis to join along; stack makes one");
  return cat(parts, call.axis(1, parts.front().rank()));
}

Argument stack(const Call& call) {
  std::vector<Value> parts = parts_of(call);
  const int axis = call.axis(1, common_rank(parts) + 1);
  for (Value& part : parts) part = unsqueeze(part, axis);
  return cat(parts, axis);
}

}  // namespace

std::vector<Function> view_functions() {
  return {
      {"shape", "x", shape_of},
      {"reshape", "x shape", reshape_to},
      {"expand", "x shape", expand_to},
      {"permute", "x axes", permute_axes},
      {"transpose", "x first=-2 second=-1", transpose},
      {"squeeze", "x axes=None", squeeze},
      {"unsqueeze", "x axis", insert_axis},
      {"flatten", "x first=0 last=-1", flatten},
      {"flip", "x axes=None", flip},
      {"slice", "x starts steps shape", slice_exactly},
      {"pad", "x widths value=0", pad_edges},
      {"cat", "tensors axis=0", concatenate},
      {"stack", "tensors axis=0", stack},
  };
}

}  // namespace surefuse::graph
