#include "fuse/index_arithmetic.h"

#include <algorithm>

namespace surefuse::fuse {
namespace {

using graph::Op;
using Kind = Node::Kind;

// Larger numbers, as in a hash, are data: they may wrap, and would widen every offset of the kernel.
constexpr std::int64_t kLargestFolded = std::int64_t{1} << 30;
// An expression is a tree, so a chain of steps that each use the last one twice would double it each time.
constexpr int kMostAtoms = 48;

bool holds_indices(DType dtype) { return dtype == DType::I64 || dtype == DType::I32; }

int count_atoms(const Expr& expr) {
  int count = 0;
  for (const graph::Term& term : expr.terms()) {
    for (const graph::Atom& atom : term.factors)
      count += 1 + (atom.compound ? count_atoms(atom.compound->left) + count_atoms(atom.compound->right) : 0);
  }
  return count;
}

bool is_leaf(const Node& node) {
  return node.operands.empty() &&
         (node.kind == Kind::Index || node.kind == Kind::Inside || node.kind == Kind::Constant);
}

Node truth(bool value) { return {.kind = Kind::Constant, .dtype = DType::Bool, .literal = value ? 1U : 0U}; }

class Folder {
 public:
  Folder(const Group& group, const Node& applied) : group_(group), applied_(applied) {}

  std::optional<Node> run() const {
    const auto is_foldable = [&](NodeId id) { return is_of_coordinates(group_[id]); };
    if (!std::ranges::all_of(applied_.operands, is_foldable)) return std::nullopt;
    if (operand(0).dtype == DType::Bool) return logic();
    std::vector<Expr> operands;
    for (const NodeId id : applied_.operands) {
      const std::optional<Expr> index = as_index(group_[id]);
      if (!index) return std::nullopt;
      operands.push_back(*index);
    }
    if (graph::is_comparison(applied_.op)) return comparison(operands[0], operands[1]);
    const std::optional<Expr> result =
        holds_indices(applied_.dtype) ? arithmetic(operands.front(), operands.back()) : std::nullopt;
    if (!result || !is_small(*result)) return std::nullopt;
    return Node{.kind = Kind::Index, .dtype = applied_.dtype, .index = simplify(*result, ranges_)};
  }

 private:
  const Node& operand(int position) const { return group_[applied_.operands[position]]; }

  /// Such a node reads nothing and checks nothing, so it may be dropped. One comparison is let through for
  /// the sake of `rest != 0` in a floor division.
  bool is_of_coordinates(const Node& node) const {
    if (node.kind == Kind::Apply && graph::is_comparison(node.op))
      return is_leaf(group_[node.operands[0]]) && is_leaf(group_[node.operands[1]]);
    return is_leaf(node);
  }

  bool is_small(const Expr& expr) const {
    return count_atoms(expr) <= kMostAtoms && magnitude_of(expr, ranges_) <= kLargestFolded;
  }

  std::optional<Expr> as_index(const Node& node) const {
    if (!holds_indices(node.dtype)) return std::nullopt;
    const Expr index =
        node.kind == Kind::Index ? node.index : Expr(graph::Literal{node.dtype, node.literal}.integer());
    return is_small(index) ? std::optional(index) : std::nullopt;
  }

  std::optional<Expr> arithmetic(const Expr& a, const Expr& b) const {
    switch (applied_.op) {
      case Op::Cast: return a;
      case Op::Neg: return -a;
      case Op::Abs: return graph::maximum(a, -a);
      case Op::Add: return a + b;
      case Op::Sub: return a - b;
      case Op::Mul: return a * b;
      case Op::Minimum: return graph::minimum(a, b);
      case Op::Maximum: return graph::maximum(a, b);
      case Op::Div:
      case Op::Fmod:
        // These truncate, which is flooring only here.
        if (range_of(a, ranges_).low < 0 || !is_size(b) || group_.value_of(b) <= 0) return std::nullopt;
        return applied_.op == Op::Div ? graph::floor_div(a, b) : graph::floor_mod(a, b);
      default: return std::nullopt;
    }
  }

  std::optional<Node> comparison(const Expr& a, const Expr& b) const {
    // Each answer that the sizes give makes a kernel of its own, which only their signs are worth.
    const bool is_test = applied_.op == Op::Less || applied_.op == Op::LessEqual;
    const bool is_of_sizes = is_size(a - b) && !(a - b).constant();
    if (!is_test || (is_of_sizes && b != 0) || !is_small(a - b)) return std::nullopt;
    const Expr condition = b - a - (applied_.op == Op::Less ? 1 : 0);
    const Interval range = range_of(condition, ranges_);
    if (range.low >= 0 || range.high < 0) return truth(range.low >= 0);
    return Node{.kind = Kind::Inside, .dtype = DType::Bool, .guards = {condition}};
  }

  std::optional<bool> known(int position) const {
    if (position >= std::ssize(applied_.operands) || operand(position).kind != Kind::Constant)
      return std::nullopt;
    return operand(position).literal != 0;
  }

  /// What is left of the tests for signs in a floor division, or of a negative index's wrapping.
  std::optional<Node> logic() const {
    switch (applied_.op) {
      case Op::Where: return known(0) ? std::optional(operand(*known(0) ? 1 : 2)) : std::nullopt;
      case Op::Cast:
        if (!known(0) || !holds_indices(applied_.dtype)) return std::nullopt;
        return Node{.kind = Kind::Index, .dtype = applied_.dtype, .index = *known(0) ? 1 : 0};
      case Op::Xor: return known(0) && known(1) ? std::optional(truth(*known(0) != *known(1))) : std::nullopt;
      case Op::And: return conjunction();
      default: return std::nullopt;
    }
  }

  std::optional<Node> conjunction() const {
    if (known(0) == false || known(1) == false) return truth(false);
    Node both{.kind = Kind::Inside, .dtype = DType::Bool};
    for (const int side : {0, 1}) {
      if (operand(side).kind == Kind::Apply) return std::nullopt;
      both.guards.insert(both.guards.end(), operand(side).guards.begin(), operand(side).guards.end());
    }
    return both.guards.empty() ? truth(true) : both;
  }

  const Group& group_;
  const Node& applied_;
  const Ranges ranges_ = [this](graph::Variable variable) { return group_.range_of(variable); };
};

}  // namespace

std::optional<Node> fold_index_arithmetic(const Group& group, const Node& applied) {
  return Folder(group, applied).run();
}

}  // namespace surefuse::fuse
