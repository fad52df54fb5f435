#include "fuse/realize.h"

#include <algorithm>
#include <limits>
#include <set>

#include "fuse/attention.h"
#include "fuse/pieces.h"
#include "fuse/product.h"
#include "fuse/repetition.h"
#include "plan/cost.h"

namespace surefuse::fuse {
namespace {

using graph::Op;

// A memory-bound kernel has about this many instructions an element to spare.
constexpr int kCheapToRecompute = 24;
constexpr int kElementaryCost = 4;
// Views, and arithmetic on coordinates, only change an offset or a mask.
constexpr double kIndexingCost = 1.0 / 16;
constexpr int kLargestTree = 256;
constexpr int kLargestCode = 900;
constexpr std::size_t kMostReads = 48;
// Each reshape of a permuted or sliced tensor can multiply the size of an index expression by its rank.
constexpr int kMostNestedDivisions = 3;
constexpr std::size_t kUsualRank = 6;
// For users on both sides of a step, a store and a load move as much as reading two operands again does.
constexpr int kMostBytesReadTwice = 2;
// A value whose users all come later costs more traffic if it is stored, but then its operands can be freed.
constexpr int kMostBytesKept = 3;

/// What inlining a value brings with it.
struct Tree {
  double cost = 0;
  double code_size = 0;
  double instructions = 0;  // for each of its elements
  std::set<ValueId> reads;
  int nested_divisions = 0;
  bool rearranged = false;   // by a view other than a reshape, since the last reshape
  bool is_constant = false;  // the next compiler folds it
  bool follows_reduction = false;
  bool computes = false;  // it does more than move and convert
  ValueId expiry =
      std::numeric_limits<ValueId>::max();  // the first node by which one of `reads` is overwritten
};

class Realizer {
 public:
  explicit Realizer(const Context& context)
      : context_(context),
        count_(std::ssize(context.program().nodes)),
        realized_(realized_for_products(context)),
        users_(count_),
        first_users_(count_),
        broadcast_(count_),
        repetitions_(count_repetitions(context)),
        trees_(count_) {
    for (ValueId user = 0; user < count_; ++user) {
      for (const ValueId operand : operands_read(user)) {
        if (users_[operand]++ == 0) first_users_[operand] = user;
        const bool repeats = graph::is_elementwise(context[user].op) || context[user].op == Op::Expand;
        if (repeats && context[operand].shape != context[user].shape) broadcast_[operand] = true;
      }
      if (context[user].op == Op::Scatter) {
        const ValueId old = context[user].operands[0];
        realized_[user] = true;
        realized_[old] = context[old].op != Op::Input;
      }
    }
  }

  std::vector<bool> run() {
    const std::vector<bool> is_score_function = find_score_functions(context_);
    for (ValueId value = 0; value < count_; ++value) {
      const Op op = context_[value].op;
      realized_[value] = realized_[value] || graph::is_reduction(op) || op == Op::Result ||
                         op >= Op::SortPass || rounds_segments(value) || has_many_parts(context_[value]) ||
                         (!graph::is_source(op) && !context_.outputs_of(value).empty());
      summarize(value);
      if (realized_[value] || (is_score_function[value] && !outlives_a_read(value))) continue;
      if (trees_[value].reads.size() > kMostReads) realize_operands(value);
      if (is_worth_realizing(value) || is_worth_keeping(value) || outlives_a_read(value))
        realize_narrowest(value);
      if (trees_[value].nested_divisions > kMostNestedDivisions) realize(value);
    }
    return std::move(realized_);
  }

 private:
  /// Only the rounded totals are then stored.
  bool rounds_segments(ValueId value) const {
    return context_[value].op == Op::Cast && context_[context_[value].operands[0]].op == Op::SegmentReduce;
  }

  /// An operand counts once where it is read at one index, and otherwise as often as it is named.
  std::multiset<ValueId> operands_read(ValueId value) const {
    const std::vector<ValueId>& operands = context_[value].operands;
    if (!graph::is_elementwise(context_[value].op)) return {operands.begin(), operands.end()};
    const std::set<ValueId> distinct(operands.begin(), operands.end());
    return {distinct.begin(), distinct.end()};
  }

  void summarize(ValueId value) {
    const Op op = context_[value].op;
    Tree tree;
    if (realized_[value] || op == Op::Input || op == Op::Scalar) {
      tree.follows_reduction = graph::is_reduction(op) || op == Op::Result;
      tree.reads = {value};
      tree.instructions = 1;
      tree.expiry = context_.timeline().expiry(value);
      trees_[value] = std::move(tree);
      return;
    }
    tree.computes = graph::is_elementwise(op) && op != Op::Cast && op != Op::Copy;
    tree.is_constant = op != Op::Iota && (op != Op::Extent || context_[value].sizes[0].constant());
    for (const ValueId operand : operands_read(value)) {
      const Tree& below = trees_[operand];
      tree.is_constant = tree.is_constant && below.is_constant;
      // A table that follows from coordinates, such as an interpolation's weights, is judged on its own.
      if (!below.reads.empty() || context_.elements(operand) >= context_.elements(value)) {
        const int sharers = repetitions_[operand].is_local ? users_[operand] : 1;
        tree.cost += below.cost / sharers;
        tree.code_size += below.code_size / sharers;
        tree.instructions += below.instructions / sharers;
      }
      tree.reads.insert(below.reads.begin(), below.reads.end());
      tree.nested_divisions = std::max(tree.nested_divisions, below.nested_divisions);
      tree.rearranged = tree.rearranged || below.rearranged;
      tree.follows_reduction = tree.follows_reduction || below.follows_reduction;
      tree.computes = tree.computes || below.computes;
      tree.expiry = std::min(tree.expiry, below.expiry);
    }
    add_own_cost(value, tree);
    if (op == Op::Reshape && regroups(value)) {
      const std::size_t rank =
          std::max(context_[value].shape.size(), context_[context_[value].operands[0]].shape.size());
      if (tree.rearranged) tree.nested_divisions += rank > kUsualRank ? kMostNestedDivisions : 1;
      tree.rearranged = false;
    } else if (graph::is_view(op) && op != Op::Reshape) {
      tree.rearranged = true;
    }
    trees_[value] = std::move(tree);
  }

  void add_own_cost(ValueId value, Tree& tree) const {
    const graph::Node& node = context_[value];
    const bool is_index = tree.reads.empty() && tree.instructions == 0 && !graph::is_float(node.dtype);
    if (node.op == Op::Cat || node.op == Op::Gather) {
      tree.cost += node.op == Op::Cat ? static_cast<double>(node.operands.size()) : 1;
    } else if (graph::is_elementwise(node.op) && !is_index) {
      tree.cost += graph::is_elementary(node.op) ? kElementaryCost : 1;
      tree.code_size += code_size_of(node.op);
      tree.instructions += plan::instructions_of(node.op, node.dtype, context_.plan().accuracies[value]);
    } else if (!graph::is_source(node.op)) {
      tree.cost += kIndexingCost;
    }
  }

  /// Whether a reshape does more than add or drop dimensions of 1.
  bool regroups(ValueId reshape) const {
    const auto without_ones = [&](ValueId value) {
      graph::Shape shape = context_[value].shape;
      std::erase(shape, Expr(1));
      return shape;
    };
    return without_ones(reshape) != without_ones(context_[reshape].operands[0]);
  }

  bool is_worth_realizing(ValueId value) const {
    const Tree& tree = trees_[value];
    if (tree.cost > kLargestTree || tree.code_size > kLargestCode) return true;
    const bool computes = graph::is_elementwise(context_[value].op);
    // What follows a reduction joins its kernel for nothing, and is then computed once a row.
    if (broadcast_[value] && computes && tree.follows_reduction) return true;
    if (computes && tree.computes && !tree.is_constant &&
        is_repeated_too_often(context_, value, repetitions_[value], tree.instructions))
      return true;
    if (is_gathered_for_each_tap(value)) return true;
    if (users_[value] < 2 || repetitions_[value].is_local || tree.reads.empty()) return false;
    // For two users in other kernels: reading the operands once more, against a store and two loads.
    return tree.cost > kCheapToRecompute ||
           (computes && tree.reads.size() > 2 && bytes_read(value) > 3 * context_.bytes(value));
  }

  /// That of an input with its shape which it reads, or else the last.
  int fastest_axis(ValueId value) const {
    const graph::Shape& shape = context_[value].shape;
    for (const ValueId read : trees_[value].reads) {
      if (context_[read].op != Op::Input || context_[read].shape != shape) continue;
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] != 1 && context_.input(read).strides[axis] == 1) return axis;
      }
    }
    return static_cast<int>(shape.size()) - 1;
  }

  /// Under a window, a gather along the fastest axis loads each element of each tap by itself. The taps of
  /// a stored tensor share whole vectors.
  bool is_gathered_for_each_tap(ValueId value) const {
    const graph::Node& node = context_[value];
    if (node.op != Op::Gather || node.operands.size() < 2) return false;
    ValueId index = node.operands[1 + fastest_axis(node.operands[0])];
    while (context_[index].op == Op::Reshape || context_[index].op == Op::Expand)
      index = context_[index].operands[0];
    // What a broadcast repeats is loaded once for a vector, and so only the copies count.
    Repetition taps = repetitions_[value];
    taps.evaluations =
        std::min(taps.evaluations, taps.copies * static_cast<double>(context_.elements(value)));
    return context_[index].op != Op::Iota &&
           is_repeated_too_often(context_, value, taps, kInstructionsOfLoneLoad);
  }

  /// Whether to store a value that is used in a later phase, and so in another kernel.
  bool is_worth_keeping(ValueId value) const {
    const Timeline& timeline = context_.timeline();
    if (users_[value] == 0 || context_[value].op == Op::Operand) return false;
    const int first = timeline.phase(first_users_[value]);
    const int last = timeline.phase(timeline.last_user(value));
    const Tree& tree = trees_[value];
    if (last == timeline.phase(value) || tree.reads.empty()) return false;
    // Such as a table of cosines, which each layer would compute again for each head.
    if (first != last && broadcast_[value] && tree.computes) return true;
    const int most = first != last ? kMostBytesReadTwice : kMostBytesKept;
    return bytes_read(value) >= most * context_.bytes(narrowest(value));
  }

  bool outlives_a_read(ValueId value) const {
    return context_[value].op != Op::Input && context_.timeline().last_user(value) >= trees_[value].expiry;
  }

  std::int64_t bytes_read(ValueId value) const {
    std::int64_t bytes = 0;
    for (const ValueId read : trees_[value].reads)
      bytes += std::min(context_.elements(read), context_.elements(value)) * size_of(context_[read].dtype);
    return bytes;
  }

  void realize(ValueId value) {
    realized_[value] = true;
    summarize(value);
  }

  void realize_operands(ValueId value) {
    for (const ValueId operand : operands_read(value)) {
      if (trees_[operand].reads.size() > 2) realize(operand);
    }
    summarize(value);
  }

  /// Should it have to be stored, a value is smallest before it is widened or expanded.
  bool only_grows(ValueId value) const {
    const graph::Node& node = context_[value];
    if (node.op == Op::Reshape) return only_grows(node.operands[0]);
    return (node.op == Op::Cast || node.op == Op::Expand || node.op == Op::Pad) &&
           context_.bytes(node.operands[0]) < context_.bytes(value) && trees_[node.operands[0]].cost > 0;
  }

  ValueId narrowest(ValueId value) const {
    return only_grows(value) ? narrowest(context_[value].operands[0]) : value;
  }

  void realize_narrowest(ValueId value) {
    if (!only_grows(value)) return realize(value);
    realize_narrowest(context_[value].operands[0]);
    summarize(value);
  }

  const Context& context_;
  ValueId count_;
  std::vector<bool> realized_;
  std::vector<int> users_;
  std::vector<ValueId> first_users_;
  std::vector<bool> broadcast_;
  std::vector<Repetition> repetitions_;
  std::vector<Tree> trees_;
};

}  // namespace

std::vector<bool> choose_realized(const Context& context) { return Realizer(context).run(); }

}  // namespace surefuse::fuse
