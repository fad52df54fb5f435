#include "schedule/cpu/panel.h"

#include <algorithm>

#include "schedule/product/structure.h"
#include "support/integers.h"

namespace surefuse::schedule {
namespace {

using graph::Variable;

constexpr int kMostUnrolledTerms = 32;
// A load that skips more than this would fill its buffer with elements that nothing reads.
constexpr int kMostBytesForTerm = 8;

/// Writes the depth's coordinate as `period * lap + phase`, to see whether the load repeats itself.
std::optional<TransposedLoad> with_period(const Group& group, NodeId load, int depth_axis, int period) {
  const Variable lap{Variable::Kind::Axis, depth_axis};
  const Variable phase{Variable::Kind::Axis, group.rank()};
  const auto replaced = [](const Expr& expr, Variable variable, const Expr& replacement) {
    return graph::substitute(expr,
                             [&](Variable each) { return each == variable ? replacement : Expr(each); });
  };
  const auto split = [&](const Expr& expr) {
    return fuse::simplify(replaced(expr, lap, period * Expr(lap) + Expr(phase)), [&](Variable variable) {
      return variable == phase ? fuse::Interval{0, period - 1} : fuse::Interval();
    });
  };
  const Expr index = split(group[load].index);
  const std::int64_t step = fuse::linear_coefficient(index, lap).value_or(0).constant().value_or(0);
  if (step < 1 || step * size_of(group[load].dtype) > kMostBytesForTerm * period) return std::nullopt;

  TransposedLoad found{load, 0, period, static_cast<int>(step)};
  const Expr moved = index - replaced(index, phase, 0);
  fuse::Guards guards = group[load].guards;
  std::ranges::transform(guards, guards.begin(), split);
  std::optional<std::int64_t> first;
  for (int term = 0; term < period; ++term) {
    bool is_read = true;
    for (const Expr& guard : guards) {
      const std::optional<std::int64_t> margin = replaced(guard, phase, term).constant();
      if (!margin) return std::nullopt;
      is_read = is_read && *margin >= 0;
    }
    std::optional<int>& place = found.places.emplace_back();
    if (!is_read) continue;
    const std::optional<std::int64_t> offset = replaced(moved, phase, term).constant();
    if (!first) {
      first = offset;
      found.origin = replaced(index, phase, term);
    }
    if (!offset || *offset < *first || *offset >= *first + step) return std::nullopt;
    place = static_cast<int>(*offset - *first);
  }
  return first ? std::optional(found) : std::nullopt;
}

bool is_uniform(const TransposedLoad& load) { return std::ranges::count(load.places, 0) == load.period; }

std::optional<TransposedLoad> as_transposed(const Group& group, const SizeClass& sizes,
                                            const PanelSource& source, NodeId load) {
  const fuse::Node& node = group[load];
  const AxisSet matrix = fuse::axis_bit(source.column_axis) | fuse::axis_bit(source.depth_axis);
  const auto varies = [&](NodeId index) { return (group[index].axes & matrix) != 0; };
  const std::optional<Expr> stride =
      fuse::linear_coefficient(node.index, {Variable::Kind::Axis, source.column_axis});
  const bool is_shared = stride == Expr(0) && group.extents[source.column_axis] != 1;
  if (!stride || !fuse::is_size(*stride) || *stride == 1 || is_shared || node.dtype == DType::Bool ||
      size_of(node.dtype) > kWordBytes || std::ranges::any_of(node.operands, varies)) {
    return std::nullopt;
  }
  for (int period = 1; period < source.depth && source.depth % period == 0; period *= 2) {
    std::optional<TransposedLoad> found = with_period(group, load, source.depth_axis, period);
    if (!found) continue;
    // Part of a period would read less than a whole one, which may then pass the tensor's end.
    const bool is_whole = sizes.multiple_of(group.extents[source.depth_axis]) % period == 0;
    if (!is_uniform(*found) && (!is_whole || period > kMostUnrolledTerms)) break;
    found->stride = *stride;
    return found;
  }
  return std::nullopt;
}

}  // namespace

Expr TransposedLoad::elements(const Expr& terms) const {
  return (graph::ceil_div(terms, period) - 1) * step + std::ranges::max(places).value_or(0) + 1;
}

PanelSource find_panel_source(const Group& group, const SizeClass& sizes, PanelSource wanted) {
  wanted.unrolled_terms = wanted.terms_in_word;
  for (const NodeId load : loads_under(group, {wanted.operand})) {
    std::optional<TransposedLoad> found = as_transposed(group, sizes, wanted, load);
    if (!found) continue;
    const auto twin = std::ranges::find_if(wanted.transposed, [&](const TransposedLoad& other) {
      return group[other.load].number == group[load].number && other.origin == found->origin &&
             other.period == found->period && other.elements(1) == found->elements(1);
    });
    if (twin != wanted.transposed.end()) found->twin = twin - wanted.transposed.begin();
    wanted.transposed.push_back(*found);
    const int bytes = size_of(group[load].dtype);
    const int in_word = std::max(
        found->period * kWordBytes / bytes / static_cast<int>(power_of_two_factor(found->step, kWordBytes)),
        1);
    constexpr int kNibblesInWord = 2 * kWordBytes;
    wanted.unrolled_terms = std::max({wanted.unrolled_terms, in_word <= kNibblesInWord ? in_word : 1,
                                      is_uniform(*found) ? 1 : found->period});
    wanted.is_copy = load == wanted.operand && found->period == 1 && found->step == 1 &&
                     bytes * wanted.terms_in_word == kWordBytes;
  }
  return wanted;
}

}  // namespace surefuse::schedule
