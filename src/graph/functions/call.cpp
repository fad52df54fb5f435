#include "graph/functions/call.h"

#include <algorithm>
#include <numeric>

#include "graph/functions/promotion.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

int wrap_axis(std::int64_t axis, int rank) {
  const int count = std::max(rank, 1);
  if (axis < -count || axis >= count) fail("axis {} is not between {} and {}", axis, -count, count - 1);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

}  // namespace

void Call::reject(int i, std::string_view expected) const {
  fail("'{}' must be {}, not {}", function_.parameters[i].name, expected, describe(builder_, arguments_[i]));
}

const Argument& Call::numeric(int i) const {
  if (!arguments_[i].is_numeric()) reject(i, "a tensor or a number");
  return arguments_[i];
}

Value Call::tensor(int i, DType dtype) const { return convert(builder_, numeric(i), dtype); }

const std::vector<Argument>& Call::numerics(int i) const {
  const std::vector<Argument>* items = arguments_[i].items();
  const auto is_numeric = [](const Argument& item) { return item.is_numeric(); };
  if (items == nullptr || !std::all_of(items->begin(), items->end(), is_numeric))
    reject(i, "a list of tensors");
  return *items;
}

bool Call::flag(int i) const {
  if (arguments_[i].as<bool>() == nullptr) reject(i, "true or false");
  return *arguments_[i].as<bool>();
}

std::int64_t Call::integer(int i) const {
  const std::optional<std::int64_t> value = arguments_[i].integer();
  if (!value) reject(i, "an integer");
  return *value;
}

Expr Call::size(int i) const {
  if (arguments_[i].as<Expr>() == nullptr) reject(i, "an integer or a size");
  return *arguments_[i].as<Expr>();
}

std::vector<Expr> Call::sizes(int i) const {
  const std::vector<Argument>* items = arguments_[i].items();
  std::vector<Expr> sizes;
  for (const Argument& item : items != nullptr ? std::span(*items) : arguments_.subspan(i, 1)) {
    if (item.as<Expr>() == nullptr) reject(i, "a list of integers");
    sizes.push_back(*item.as<Expr>());
  }
  return sizes;
}

std::vector<std::int64_t> Call::integers(int i) const {
  std::vector<std::int64_t> integers;
  for (const Expr& size : sizes(i)) {
    if (!size.constant()) reject(i, "a list of integers");
    integers.push_back(*size.constant());
  }
  return integers;
}

DType Call::dtype(int i) const {
  const auto* word = arguments_[i].as<Argument::Word>();
  const std::optional<DType> dtype = word != nullptr ? find_dtype(word->text) : std::nullopt;
  if (!dtype) reject(i, "a dtype, such as f32");
  return *dtype;
}

std::string_view Call::word(int i, std::initializer_list<std::string_view> choices) const {
  const auto* word = arguments_[i].as<Argument::Word>();
  // `None` is a constant, but a natural way to write the choice `none`.
  const std::string_view text = word != nullptr           ? std::string_view(word->text)
                                : arguments_[i].is_none() ? "none"
                                                          : "";
  if (std::find(choices.begin(), choices.end(), text) == choices.end()) reject(i, join(choices, " or "));
  return text;
}

int Call::axis(int i, int rank) const { return wrap_axis(integer(i), rank); }

std::vector<int> Call::axis_list(int i, int rank) const {
  std::vector<int> axes;
  for (const std::int64_t given : integers(i)) {
    const int axis = wrap_axis(given, rank);
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) fail("axis {} is listed twice", axis);
    axes.push_back(axis);
  }
  if (rank == 0) axes.clear();
  return axes;
}

std::vector<int> Call::axis_set(int i, int rank) const {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (!arguments_[i].is_none()) axes = axis_list(i, rank);
  std::sort(axes.begin(), axes.end());
  return axes;
}

}  // namespace surefuse::graph
