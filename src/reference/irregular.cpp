// Sorts, and scatters along an axis: where an element goes depends on data.
#include <algorithm>
#include <map>
#include <numeric>

#include "reference/operations.h"
#include "reference/parallel.h"
#include "reference/rounded_reductions.h"
#include "reference/rule.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;

/// A rank, and then the position, which settles ties.
using Place = std::pair<Key, std::int64_t>;

struct Sortable {
  Cell cell;
  Place ideal;
  Place earliest;
  Place latest;
};

Sortable to_sortable(const Coding& coding, const Cell& cell, std::int64_t position, bool is_descending) {
  const auto place = [&](Key key) {
    if (coding.is_nan(key)) key = coding.nan();
    if (graph::is_float(coding.dtype()) && key == kNegativeZero) key = 0;
    return Place{is_descending ? ~key : key, position};
  };
  const Place low = place(cell.has_number() ? cell.low : cell.ideal);
  const Place high = place(cell.nan ? coding.nan() : cell.high);
  return {cell, place(cell.ideal), std::min(low, high), std::max(low, high)};
}

/// The values and the positions. Elements that rounding could reorder may take each other's places.
std::vector<std::array<Cell, 2>> sort_row(std::vector<Sortable> row) {
  std::ranges::sort(row, {}, &Sortable::ideal);
  std::vector<Place> earliest_from(row.size());
  for (std::size_t i = row.size(); i-- > 0;)
    earliest_from[i] = i + 1 < row.size() ? std::min(row[i].earliest, earliest_from[i + 1]) : row[i].earliest;

  std::vector<std::array<Cell, 2>> sorted(row.size());
  for (std::size_t begin = 0, end = 0; begin < row.size(); begin = end) {
    std::array<Cell, 2> any{row[begin].cell, Cell{}};
    for (Place latest = row[begin].latest; end == begin || (end < row.size() && earliest_from[end] < latest);
         ++end) {
      latest = std::max(latest, row[end].latest);
      const std::int64_t position = row[end].ideal.second;
      any[0].include(row[end].cell);
      any[1].include({position, position, position});
    }
    for (std::size_t i = begin; i < end; ++i) {
      sorted[i] = any;
      sorted[i][0].ideal = row[i].cell.ideal;
      sorted[i][1].ideal = row[i].ideal.second;
    }
  }
  return sorted;
}

Cells converted(const Cells& cells, DType dtype) {
  const graph::Node cast{.op = cells.coding().dtype() == dtype ? Op::Copy : Op::Cast, .dtype = dtype};
  return evaluate_elementwise({cast, cells.shape(), {}, {cells}, {}});
}

template <class Real>
Cell combine_rounded(Op op, std::span<const Cell> terms) {
  return op == Op::Add ? RoundedReductions<Real>::sum(terms, {.depth = std::ssize(terms)})
                       : RoundedReductions<Real>::product(terms);
}

/// What a destination becomes. Its old value is the first term.
Cell combine(Op op, DType dtype, std::span<const Cell> terms, const Rule* exact) {
  if (op == Op::Copy) return terms.back();
  if (exact == nullptr)
    return dtype == DType::F32 ? combine_rounded<float>(op, terms) : combine_rounded<double>(op, terms);
  return std::accumulate(terms.begin() + 1, terms.end(), terms.front(),
                         [&](const Cell& total, const Cell& term) {
                           return exact->apply({total, term});
                         });
}

}  // namespace

std::vector<Cells> evaluate_sort(const Step& step) {
  const Cells& x = step.operands[0];
  const int axis = step.node.axes[0];
  std::vector<Cells> results{Cells(step.node.dtype, step.shape), Cells(DType::I64, step.shape)};
  if (results[0].size() == 0) return results;
  const std::int64_t length = x.shape()[axis];
  const std::int64_t count = step.shape[axis];
  const std::int64_t stride = contiguous_strides(x.shape())[axis];
  in_parallel(x.size() / length, length, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t number = begin; number < end; ++number) {
      const auto at = [&](std::int64_t extent, std::int64_t i) {
        return (number / stride * extent + i) * stride + number % stride;
      };
      std::vector<Sortable> row(length);
      for (std::int64_t i = 0; i < length; ++i)
        row[i] = to_sortable(x.coding(), x.at(at(length, i)), i, step.node.axes[1] != 0);
      const std::vector<std::array<Cell, 2>> sorted = sort_row(std::move(row));
      for (std::int64_t i = 0; i < count; ++i) {
        for (const int part : {0, 1}) results[part].set(at(count, i), sorted[i][part]);
      }
    }
  });
  return results;
}

Cells evaluate_scatter_along(const Step& step) {
  const Cells& source = step.operands[1];
  const Cells& indices = step.operands[2];
  if (source.size() == 0 || step.operands[0].size() == 0) return step.operands[0];
  const DType dtype = source.coding().dtype();
  const Cells old = converted(step.operands[0], dtype);
  const int axis = step.node.axes[0];
  Extents strides = contiguous_strides(step.shape);
  const std::int64_t stride = std::exchange(strides[axis], 0);

  std::map<std::int64_t, std::vector<Cell>> terms;  // by destination
  bool is_certain = true;
  Walk origins(source.shape(), strides, 0);
  for (std::int64_t i = 0; i < source.size(); ++i) {
    const Cell index = indices.at(i);
    is_certain = is_certain && index.is_certain();
    if (index.ideal < 0 || index.ideal >= step.shape[axis])
      fail("index {} is out of range for axis {}, whose extent is {}", index.ideal, axis, step.shape[axis]);
    const std::int64_t position = origins.next() + index.ideal * stride;
    terms.try_emplace(position, 1, old.at(position)).first->second.push_back(source.at(i));
  }

  const auto op = static_cast<Op>(step.node.axes[1]);
  const bool rounds = graph::is_float(dtype) && (op == Op::Add || op == Op::Mul);
  const auto exact = rounds || op == Op::Copy ? nullptr : make_rule(op, 2, dtype, dtype, Rounding::Correct);
  Cells result(dtype, step.shape);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const auto hit = terms.find(i);
    const Cell cell = hit == terms.end() ? old.at(i) : combine(op, dtype, hit->second, exact.get());
    // Rounding may have sent an element elsewhere.
    result.set(i, is_certain ? cell : result.coding().anything(cell.ideal));
  }
  return converted(result, step.node.dtype);
}

}  // namespace surefuse::reference
