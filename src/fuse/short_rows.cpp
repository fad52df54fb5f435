#include "fuse/short_rows.h"

#include <algorithm>

#include "fuse/fuse.h"
#include "fuse/repetition.h"
#include "plan/cost.h"
#include "support/integers.h"

namespace surefuse::fuse {
namespace {

using graph::Op;

constexpr std::int64_t kLongestUnrolledRow = 8;
// Lanes that are further apart are not shuffled out of whole registers.
constexpr std::int64_t kLongestShuffledBytes = 32;
// For an access whose lanes are moved one by one.
constexpr double kInstructionsOfLoneLanes = 40;
// For one that must also find each lane's address.
constexpr double kInstructionsOfGather = 120;
// For clearing a vector, folding it by halves, and spreading the result out again.
constexpr double kInstructionsOfFold = 10;
// A GPU's thread that moves this much at once keeps up with memory.
constexpr std::int64_t kLeastGpuAccessBytes = 8;

/// `kUnbounded` unless it is a constant.
std::int64_t stride_along(const Node& access, int axis) {
  if (!contains(access.axes, axis_bit(axis))) return 0;
  const std::int64_t stride = constant_stride(access, axis).value_or(kUnbounded);
  const bool is_gathered = access.kind == Node::Kind::Load && !access.operands.empty();
  return is_gathered && stride != 1 ? kUnbounded : stride;
}

bool is_guarded_along(const Node& access, int axis) {
  return std::ranges::any_of(access.guards, [&](const Expr& guard) {
    return graph::mentions(guard, {graph::Variable::Kind::Axis, axis});
  });
}

/// A small stride costs a register and a shuffle for each of its steps, unless some lanes are masked off.
double instructions_of_access(const Node& access, int axis, bool is_whole) {
  const std::int64_t stride = stride_along(access, axis);
  // What is the same for every row is loaded once.
  if (stride == 0 || stride == 1 || (axis > 0 && access.axes == axis_bit(axis))) return 1;
  if (stride == kUnbounded) return kInstructionsOfGather;
  const bool is_masked = !is_whole || is_guarded_along(access, axis);
  const bool is_far =
      std::abs(stride) > std::min(kLongestUnrolledRow, kLongestShuffledBytes / size_of(access.dtype));
  return is_masked || is_far ? kInstructionsOfLoneLanes : static_cast<double>(std::abs(stride));
}

double instructions_of_vector(const Group& group, bool is_whole) {
  double sum = 0;
  for (const Node& node : group.nodes) {
    if (node.is_access()) sum += instructions_of_access(node, group.rank() - 1, is_whole);
    if (node.kind == Node::Kind::Apply) sum += plan::instructions_of(node.op, node.dtype, node.accuracy);
    if (node.kind == Node::Kind::Reduce) sum += kInstructionsOfFold;
  }
  return sum;
}

/// With vectors along the last axis.
double cpu_instructions(const Group& group) {
  const std::int64_t length = group.value_of(group.extents.back());
  const std::int64_t rows = group.value_of(group.size_of(group.all_axes() >> 1));
  const std::int64_t whole_vectors = length / plan::kCpuVector;
  return static_cast<double>(rows) *
         (static_cast<double>(whole_vectors) * instructions_of_vector(group, true) +
          (length % plan::kCpuVector != 0 ? instructions_of_vector(group, false) : 0));
}

/// Whether unrolling would make lone accesses of any that a row's threads now do together.
bool scatters_rows(const Group& rolled, const Group& unrolled) {
  const auto is_scattered = [](const Node& node, int axis) {
    return node.is_access() && std::abs(stride_along(node, axis)) > kLongestUnrolledRow;
  };
  const int last = rolled.rank() - 1;
  const auto was_lone = [&](const Node& node) {
    return !contains(node.axes, axis_bit(last)) && is_scattered(node, last - 1);
  };
  const auto is_lone = [&](const Node& node) { return is_scattered(node, unrolled.rank() - 1); };
  return std::ranges::count_if(unrolled.nodes, is_lone) > std::ranges::count_if(rolled.nodes, was_lone);
}

/// Whether the rows are a concatenation that a GPU would store in small pieces, and can store better.
bool is_narrow_concatenation(const Group& rolled, const Group& unrolled) {
  const std::int64_t length = rolled.value_of(rolled.extents.back());
  const auto is_part = [&](const Node& node) { return is_guarded_along(node, rolled.rank() - 1); };
  const auto is_narrow = [&](NodeId store) {
    return power_of_two_factor(length, plan::kWidestVector) * size_of(rolled[store].dtype) <
           kLeastGpuAccessBytes;
  };
  const auto is_plain = [&](NodeId load) {
    return std::abs(stride_along(unrolled[load], unrolled.rank() - 1)) <= 1;
  };
  // With other lengths a thread has several stores, which only pays if its loads are plain vectors.
  return std::ranges::any_of(rolled.nodes, is_part) &&
         std::ranges::all_of(rolled.nodes_of(Node::Kind::Store), is_narrow) &&
         unrolled.value_of(unrolled.extents.back()) >= 2 * plan::kWidestVector &&
         (is_power_of_two(length) || std::ranges::all_of(unrolled.nodes_of(Node::Kind::Load), is_plain));
}

/// A GPU does well with most short rows, but not where it reduces them, or picks their elements in another
/// order.
bool pays_on_gpu(const Group& rolled, const Group& unrolled) {
  const int last = rolled.rank() - 1;
  const auto mixes_row = [&](const Node& node) {
    return node.kind == Node::Kind::Reduce ||
           (node.kind == Node::Kind::Load && stride_along(node, last) == kUnbounded);
  };
  const auto suits_thread = [&](NodeId store) {
    return !contains(rolled[store].axes, axis_bit(last)) ||
           rolled.value_of(rolled.extents.back()) * size_of(rolled[store].dtype) <=
               plan::kMostSplitStoreBytes;
  };
  if (scatters_rows(rolled, unrolled)) return false;
  return is_narrow_concatenation(rolled, unrolled) ||
         (std::ranges::any_of(rolled.nodes, mixes_row) &&
          std::ranges::all_of(rolled.nodes_of(Node::Kind::Store), suits_thread));
}

bool finds_position(Op reduction) { return reduction == Op::ArgMax || reduction == Op::ArgMin; }

/// Whether it is a tree of elementwise operations once the last axis is unrolled.
bool folds_row(const Group& group, const Node& reduction, std::int64_t length) {
  return reduction.reduced == std::vector{group.rank() - 1} &&
         (graph::has_combiner(reduction.op) || finds_position(reduction.op)) && !reduction.is_scan() &&
         (!reduction.order.is_fixed() || reduction.order.lanes >= length);
}

/// The extreme and its position. The first NaN wins, or else the first of equals.
std::vector<NodeId> find_extreme(Inliner& inliner, Op reduction, DType dtype,
                                 const std::vector<NodeId>& terms) {
  const auto position_of = [&](std::int64_t i) {
    return inliner.add({.kind = Node::Kind::Index, .dtype = DType::I32, .index = i});
  };
  const auto test = [&](Op op, std::vector<NodeId> operands) {
    return inliner.apply(op, DType::Bool, std::move(operands));
  };
  NodeId best = terms.front();
  NodeId position = position_of(0);
  for (std::int64_t i = 1; i < std::ssize(terms); ++i) {
    NodeId stays = test(Op::LessEqual,
                        reduction == Op::ArgMax ? std::vector{terms[i], best} : std::vector{best, terms[i]});
    if (graph::is_float(dtype)) stays = test(Op::Or, {stays, test(Op::NotEqual, {best, best})});
    best = inliner.apply(Op::Where, dtype, {stays, best, terms[i]});
    position = inliner.apply(Op::Where, DType::I32, {stays, position, position_of(i)});
  }
  return {best, position};
}

}  // namespace

std::vector<NodeId> reduce_unrolled(Inliner& inliner, const graph::Node& reduction,
                                    std::vector<NodeId> terms) {
  const DType dtype = reduction.dtype;
  if (finds_position(reduction.op)) return find_extreme(inliner, reduction.op, dtype, terms);
  const Op combiner = graph::combiner_of(reduction.op);
  const NodeId total = plan::fold_by_halves(std::move(terms), [&](NodeId a, NodeId b) {
    return inliner.apply(combiner, dtype, {a, b});
  });
  if (combiner != Op::Add || !graph::is_float(dtype)) return {total};
  // Lanes start from zero, so a sum is never -0.
  return {inliner.apply(Op::Add, dtype, {total, inliner.add({Node::Kind::Constant, dtype})})};
}

std::optional<Group> unroll_short_rows(const Context& context, const Group& whole,
                                       const std::function<Group(const Piece&)>& build) {
  const std::int64_t length = whole.rank() > 1 ? whole.extents.back().constant().value_or(0) : 0;
  if (length < 2 || length > kLongestUnrolledRow) return std::nullopt;
  const auto is_foldable = [&](NodeId reduction) { return folds_row(whole, whole[reduction], length); };
  if (!std::ranges::all_of(whole.nodes_of(Node::Kind::Reduce), is_foldable)) return std::nullopt;
  const Group rolled = coalesce(without_unused(whole));
  if (rolled.rank() < 2 || rolled.extents.back() != length) return std::nullopt;

  Group unrolled =
      coalesce(without_unused(build({.axis = whole.rank() - 1, .extent = length, .is_unrolled = true})));
  const bool pays = context.plan().is_for_cpu ? cpu_instructions(unrolled) < cpu_instructions(rolled)
                                              : pays_on_gpu(rolled, unrolled);
  return pays && compiles_quickly(unrolled) ? std::optional(std::move(unrolled)) : std::nullopt;
}

}  // namespace surefuse::fuse
