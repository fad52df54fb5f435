#include <algorithm>
#include <functional>
#include <optional>

#include "reference/operations.h"
#include "reference/parallel.h"
#include "reference/rounded_reductions.h"
#include "reference/rule.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;

/// Calls `reduce(row, its number)` for every row of the operand.
void for_each_row(const Step& step, const std::function<void(const Row&, std::int64_t)>& reduce) {
  const Cells& source = step.operands[0];
  const std::vector<int>& axes = step.node.axes;
  const Extents strides = contiguous_strides(source.shape());
  Extents kept_shape;
  Extents kept_strides;
  Extents row_shape;
  Extents row_strides;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    const bool reduced = std::find(axes.begin(), axes.end(), axis) != axes.end();
    (reduced ? row_shape : kept_shape).push_back(source.shape()[axis]);
    (reduced ? row_strides : kept_strides).push_back(strides[axis]);
  }
  const std::int64_t size = element_count(row_shape);
  in_parallel(element_count(kept_shape), size, [&](std::int64_t begin, std::int64_t end) {
    Walk origins(kept_shape, kept_strides, begin);
    for (std::int64_t row = begin; row < end; ++row)
      reduce({source, row_shape, row_strides, origins.next(), size}, row);
  });
}

/// The reductions whose order does not matter, as folds of an elementwise operation.
Cells fold(const Step& step) {
  const Coding& coding = step.operands[0].coding();
  const auto [op, identity] = [&]() -> std::pair<Op, Key> {
    switch (step.node.op) {
      case Op::Prod:
      case Op::Cumprod: return {Op::Mul, 1};
      case Op::Max:
      case Op::Cummax: return {Op::Maximum, coding.lowest()};
      case Op::Min:
      case Op::Cummin: return {Op::Minimum, coding.highest()};
      case Op::Any: return {Op::Or, 0};
      case Op::All: return {Op::And, 1};
      default: return {Op::Add, 0};
    }
  }();
  const auto rule = make_rule(op, 2, coding.dtype(), coding.dtype(), Rounding::Correct);
  const Cell start = coding.exactly(identity);
  const bool cumulative = graph::is_scan(step.node.op);
  Cells result(coding.dtype(), step.shape);
  for_each_row(step, [&](const Row& row, std::int64_t number) {
    Cell state = start;
    row.for_each([&](const Cell& cell, std::int64_t position) {
      state = rule->apply({state, cell});
      if (cumulative) result.set(position, state);
    });
    if (!cumulative) result.set(number, state);
  });
  return result;
}

/// Ranks elements for `ArgMax` or `ArgMin`: a greater rank wins, and of equal ranks the first.
class Ranking {
 public:
  Ranking(const Coding& coding, Op op) : coding_(coding), reversed_(op == Op::ArgMin) {}

  Key of(Key key) const {
    if (coding_.is_nan(key)) return std::numeric_limits<Key>::max();
    if (graph::is_float(coding_.dtype()) && key == kNegativeZero) key = 0;
    return reversed_ ? ~key : key;
  }
  Key worst(const Cell& cell) const {
    return of(!cell.has_number() ? cell.ideal : reversed_ ? cell.high : cell.low);
  }
  Key best(const Cell& cell) const { return of(cell.nan ? coding_.nan() : reversed_ ? cell.low : cell.high); }

 private:
  const Coding& coding_;
  bool reversed_;
};

/// The value and the index. An element may win if, at its best, it beats all the others at their worst.
std::array<Cell, 2> winner(const Row& row, Op op) {
  if (row.size == 0) fail("cannot take the {} of no elements", graph::name_of(op));
  const Ranking ranking(row.cells.coding(), op);
  std::array<Cell, 2> result;
  Key bar = 0;
  std::int64_t bar_index = 0;
  std::int64_t index = 0;
  row.for_each([&](const Cell& cell, std::int64_t) {
    if (index == 0 || ranking.of(cell.ideal) > ranking.of(result[0].ideal))
      result = {cell, {index, index, index}};
    if (index == 0 || ranking.worst(cell) > bar) {
      bar = ranking.worst(cell);
      bar_index = index;
    }
    ++index;
  });
  index = 0;
  row.for_each([&](const Cell& cell, std::int64_t) {
    if (ranking.best(cell) > bar || (ranking.best(cell) == bar && index <= bar_index)) {
      result[0].include(cell);
      result[1].include({index, index, index});
    }
    ++index;
  });
  return result;
}

template <class Real>
void reduce_rounded(const Step& step, std::vector<Cells>& results) {
  using Reductions = RoundedReductions<Real>;
  for_each_row(step, [&](const Row& row, std::int64_t number) {
    switch (step.node.op) {
      case Op::Sum: return results[0].set(number, Reductions::sum(row, step.latitude));
      case Op::Prod: return results[0].set(number, Reductions::product(row));
      case Op::Cumsum: return Reductions::cumulative_sum(row, step.latitude, results[0]);
      case Op::Cumprod: return Reductions::cumulative_product(row, results[0]);
      case Op::Logcumsumexp: return Reductions::cumulative_log_sum(row, results[0]);
      default: {
        const auto [mean, m2] = Reductions::moments(row, step.latitude);
        results[0].set(number, mean);
        results[1].set(number, m2);
        results[2].set(number, {row.size, row.size, row.size});
      }
    }
  });
}

}  // namespace

std::vector<Cells> evaluate_reduction(const Step& step) {
  const Op op = step.node.op;
  const DType dtype = step.node.dtype;
  const bool rounds =
      graph::is_float(dtype) && op != Op::Max && op != Op::Min && op != Op::Cummax && op != Op::Cummin;
  if (!rounds && !graph::has_several_results(op)) return {fold(step)};

  std::vector<Cells> results{Cells(dtype, step.shape)};
  if (op == Op::Welford) results.emplace_back(dtype, step.shape);
  if (graph::has_several_results(op)) results.emplace_back(DType::I64, step.shape);
  if (op == Op::ArgMax || op == Op::ArgMin) {
    for_each_row(step, [&](const Row& row, std::int64_t number) {
      const auto [value, index] = winner(row, op);
      results[0].set(number, value);
      results[1].set(number, index);
    });
  } else {
    dtype == DType::F32 ? reduce_rounded<float>(step, results) : reduce_rounded<double>(step, results);
  }
  return results;
}

}  // namespace surefuse::reference
