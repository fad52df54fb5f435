#include "graph/verify.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/attention.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

bool is_one_of(Op op, std::initializer_list<Op> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

std::size_t elementwise_arity(Op op) { return op < Op::Add ? 1 : op == Op::Where || op == Op::Fma ? 3 : 2; }

bool can_cast(DType from, DType to) {
  if (is_narrow_float(from) || is_narrow_float(to)) return from == DType::F32 || to == DType::F32;
  return from != to && !(is_float(from) && is_integer(to) && size_of(to) < 4);
}

/// For the operations whose operands have one dtype.
bool accepts(Op op, DType dtype) {
  if (is_one_of(op, {Op::Copy, Op::Fence, Op::Require, Op::Where})) return true;
  if (op == Op::Philox) return dtype == DType::I64;
  if (op == Op::Any || op == Op::All) return dtype == DType::Bool;
  if (is_narrow_float(dtype)) return false;
  if (op == Op::Equal || op == Op::NotEqual) return true;
  if (is_one_of(op, {Op::Not, Op::And, Op::Or, Op::Xor})) return !is_float(dtype);
  if (op == Op::ShiftLeft || op == Op::ShiftRight) return is_integer(dtype);
  const bool needs_floats = (op >= Op::Floor && op <= Op::Erfc) ||
                            is_one_of(op, {Op::Atan2, Op::CopySign, Op::Fma, Op::Welford, Op::Logcumsumexp});
  return needs_floats ? is_float(dtype) : dtype != DType::Bool;
}

/// Forms that differ may be equal, as `min(N, 1) + max(N - 1, 0)` and `N` are, so some values are tried.
bool is_same_size(const Expr& a, const Expr& b) {
  const Expr gap = a - b;
  for (const int scale : {0, 1, 7}) {
    try {
      if (substitute(gap, [&](Variable symbol) { return Expr(scale * (1 + symbol.id)); }) != 0) return false;
    } catch (const Error&) {
      break;  // it overflows from here on
    }
  }
  return true;
}

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program) {
    for (const Requirement& requirement : program.requirements) {
      if (requirement.relation != Requirement::Relation::Equal) continue;
      required_equal_.insert(requirement.left);
      required_equal_.insert(requirement.right);
    }
  }

  void check(ValueId value) {
    value_ = value;
    const Node& node = program_[value];
    expect(node.operands.empty() == is_source(node.op), "has operands unless it is a source");
    for (const ValueId operand : node.operands) {
      expect(operand >= 0 && operand < value, "comes after its operands");
      expect(has_several_results(program_[operand].op) == (node.op == Op::Result),
             "reads several results through Result, and nothing else so");
    }
    if (is_source(node.op)) return check_source(node);
    if (is_elementwise(node.op)) return check_elementwise(node);
    if (is_view(node.op)) return check_view(node, program_[node.operands[0]]);
    if (node.op == Op::Scatter) return check_scatter(node, program_[node.operands[0]]);
    if (node.op == Op::ScatterAlong) return check_scatter_along(node);
    if (node.op == Op::Matmul) return check_product(node);
    if (node.op == Op::Attention) return expect(node.operands.size() == kFirstSeen, "has all operands");
    expect(node.operands.size() == 1 && !node.axes.empty(), "has one operand, and axes");
    if (node.op == Op::Result) return check_result(node, program_[node.operands[0]]);
    if (node.op == Op::Sort) return check_sort(node, program_[node.operands[0]]);
    check_reduction(node, program_[node.operands[0]]);
  }

 private:
  void expect(bool holds, std::string_view rule) const {
    if (!holds) internal_error("expected that node {} ({}) {}", value_, name_of(program_[value_].op), rule);
  }

  /// Extents of different forms may be equal through a chain of requirements.
  bool agree(const Expr& a, const Expr& b) const {
    return a == b || (required_equal_.contains(a) && required_equal_.contains(b));
  }

  void check_source(const Node& node) const {
    if (node.op == Op::Input) return;
    expect(node.shape.size() == (node.op == Op::Iota ? 1 : 0), "has the rank of its kind");
    expect(node.sizes.size() == (node.op == Op::Extent ? 1 : 0), "has a size only if it is an extent");
    if (node.op == Op::Constant) expect(node.literal.dtype == node.dtype, "has the dtype of its literal");
    if (node.op == Op::Extent || node.op == Op::Iota) expect(node.dtype == DType::I64, "is i64");
  }

  /// The operands from `first` on broadcast to the node's shape; if `exactly`, to nothing smaller.
  void check_broadcast(const Node& node, std::size_t first, bool exactly) const {
    Shape reached;
    for (std::size_t i = first; i < node.operands.size(); ++i) {
      const Shape& shape = program_[node.operands[i]].shape;
      expect(shape.size() <= node.shape.size(), "has no operand of a higher rank");
      if (shape.size() > reached.size()) reached.insert(reached.begin(), shape.size() - reached.size(), 1);
      for (int back = 1; back <= shape.size(); ++back) {
        if (shape.end()[-back] == 1) continue;
        expect(agree(shape.end()[-back], node.shape.end()[-back]), "has operands that broadcast to it");
        reached.end()[-back] = node.shape.end()[-back];
      }
    }
    expect(!exactly || reached == node.shape, "is no larger than its operands together");
  }

  void check_elementwise(const Node& node) const {
    expect(node.operands.size() == elementwise_arity(node.op), "has the right number of operands");
    check_broadcast(node, 0, true);
    const DType from = program_[node.operands.back()].dtype;
    if (node.op == Op::Cast) return expect(can_cast(from, node.dtype), "is a cast of one step");
    if (node.op == Op::Bitcast) {
      return expect(size_of(from) == size_of(node.dtype) && from != DType::Bool && node.dtype != DType::Bool,
                    "keeps the width, and is not of bools");
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const DType wanted = is_one_of(node.op, {Op::Where, Op::Require}) && i == 0 ? DType::Bool : from;
      expect(program_[node.operands[i]].dtype == wanted, "has operands of one dtype");
    }
    expect(accepts(node.op, from), "is defined for its operands' dtype");
    expect(node.dtype == (is_comparison(node.op)  ? DType::Bool
                          : node.op == Op::Philox ? DType::I32
                                                  : from),
           "has the dtype that its operands give");
  }

  void check_view(const Node& node, const Node& x) const {
    const std::size_t rank = x.shape.size();
    const std::size_t others = node.op == Op::Gather ? rank : node.op == Op::Pad ? 1 : 0;
    expect(node.op == Op::Cat || node.operands.size() == 1 + others, "has the right number of operands");
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const DType wanted = node.op == Op::Gather && i > 0 ? DType::I64 : node.dtype;
      expect(program_[node.operands[i]].dtype == wanted, "keeps the dtype, and has i64 indices");
    }
    if (node.op == Op::Expand) return check_broadcast(node, 0, false);
    if (node.op == Op::Gather) return check_broadcast(node, 1, true);
    if (node.op == Op::Reshape)
      return expect(agree(product(x.shape), product(node.shape)), "keeps its elements");
    expect(node.shape.size() == rank, "keeps the rank");
    if (node.op == Op::Permute) return check_permutation(node, x);
    if (node.op == Op::Cat) return check_cat(node);
    expect(node.sizes.size() == rank, "has a size for each axis");
    if (node.op == Op::Pad) return expect(program_[node.operands[1]].shape.empty(), "has a 0-d fill");
    expect(node.steps.size() == rank && std::count(node.steps.begin(), node.steps.end(), 0) == 0,
           "has a step other than 0 for each axis");
  }

  void check_scatter(const Node& node, const Node& x) const {
    expect(node.operands.size() == kScatterIndices + x.shape.size(), "has an index for each axis");
    expect(node.dtype == x.dtype && node.shape == x.shape, "keeps the type");
    for (std::size_t i = kScatterSource; i < node.operands.size(); ++i) {
      const DType wanted = i == kScatterSource ? x.dtype : i == kScatterMask ? DType::Bool : DType::I64;
      expect(program_[node.operands[i]].dtype == wanted, "has a source of its dtype, a mask and i64 indices");
    }
    const Node points{.shape = program_[node.operands[kScatterSource]].shape, .operands = node.operands};
    check_broadcast(points, kScatterSource, true);
  }

  void check_scatter_along(const Node& node) const {
    expect(node.operands.size() == 3 && node.axes.size() == 2,
           "has a source, an index, an axis and an operation");
    const Node& x = program_[node.operands[0]];
    const Node& source = program_[node.operands[1]];
    const Node& index = program_[node.operands[2]];
    expect(node.dtype == x.dtype && node.shape == x.shape, "keeps the type");
    expect(index.dtype == DType::I64 && index.shape == source.shape && index.shape.size() == x.shape.size(),
           "has an i64 index for each element of a source of its rank");
    expect(accepts(static_cast<Op>(node.axes[1]), source.dtype) &&
               (source.dtype == x.dtype || (is_narrow_float(x.dtype) && source.dtype == DType::F32)),
           "has a source of the dtype that it computes in");
  }

  void check_sort(const Node& node, const Node& x) const {
    expect(node.axes.size() == 2 && node.axes[0] >= 0 && node.axes[0] < x.shape.size(),
           "has an axis and a direction");
    Shape whole = node.shape;
    whole.at(node.axes[0]) = x.shape[node.axes[0]];
    expect(node.dtype == x.dtype && whole == x.shape, "keeps the dtype and the other axes");
  }

  void check_permutation(const Node& node, const Node& x) const {
    std::vector<int> all(x.shape.size());
    std::iota(all.begin(), all.end(), 0);
    expect(std::is_permutation(all.begin(), all.end(), node.axes.begin(), node.axes.end()),
           "lists each axis once");
    for (const int axis : all) expect(node.shape[axis] == x.shape[node.axes[axis]], "permutes the extents");
  }

  void check_cat(const Node& node) const {
    expect(node.axes.size() == 1 && node.axes[0] >= 0 && node.axes[0] < node.shape.size(),
           "joins along one axis");
    Expr total = 0;
    for (const ValueId operand : node.operands) {
      const Shape& shape = program_[operand].shape;
      expect(shape.size() == node.shape.size(), "has parts of its rank");
      total = total + shape[node.axes[0]];
      for (int axis = 0; axis < shape.size(); ++axis) {
        expect(axis == node.axes[0] || agree(shape[axis], node.shape[axis]),
               "has parts that agree on other axes");
      }
    }
    expect(is_same_size(total, node.shape[node.axes[0]]), "is as long as its parts");
  }

  void check_reduction(const Node& node, const Node& x) const {
    expect(node.dtype == x.dtype && accepts(node.op, x.dtype),
           "is defined for its operand's dtype, and keeps it");
    const std::vector<int>& axes = node.axes;
    expect(std::adjacent_find(axes.begin(), axes.end(), std::greater_equal<>()) == axes.end() &&
               axes.front() >= 0 && axes.back() < x.shape.size(),
           "has sorted axes of its operand");
    if (is_scan(node.op)) return expect(axes.size() == 1 && node.shape == x.shape, "scans one axis");
    Shape kept = x.shape;
    Shape dropped = x.shape;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      kept[*axis] = 1;
      dropped.erase(dropped.begin() + *axis);
    }
    expect(node.shape == kept || node.shape == dropped, "drops its axes or keeps them as 1");
  }

  void check_product(const Node& node) const {
    expect(node.operands.size() == 2 && node.axes.size() == 1, "has two operands, and a precision");
    const Node& a = program_[node.operands[0]];
    const Node& b = program_[node.operands[1]];
    expect(node.dtype == DType::F32 && a.dtype == b.dtype, "gives f32 from operands of one dtype");
    expect(!a.shape.empty() && b.shape.size() >= 2 && agree(a.shape.back(), b.shape.end()[-2]),
           "contracts equal extents");
    expect(node.shape.back() == b.shape.back(), "has the columns of its right operand");
  }

  void check_result(const Node& node, const Node& all) const {
    if (all.op == Op::Attention) return expect(node.shape.size() == all.shape.size(), "has five axes");
    const int last = all.op == Op::Welford ? 2 : 1;
    expect(node.axes[0] >= 0 && node.axes[0] <= last, "names a result");
    expect(node.shape == all.shape && node.dtype == (node.axes[0] == last ? DType::I64 : all.dtype),
           "has the type of that result");
  }

  const Program& program_;
  std::set<Expr> required_equal_;
  ValueId value_ = 0;
};

}  // namespace

void verify(const Program& program) {
  Verifier verifier(program);
  for (ValueId value = 0; value < program.nodes.size(); ++value) verifier.check(value);
  for (const auto* list : {&program.inputs, &program.outputs, &program.names}) {
    for (const NamedValue& named : *list) {
      invariant(named.value >= 0 && named.value < program.nodes.size() &&
                    !has_several_results(program[named.value].op),
                "a name stands for one value");
    }
  }
}

}  // namespace surefuse::graph
