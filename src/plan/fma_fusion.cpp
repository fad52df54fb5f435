#include "plan/passes.h"

namespace surefuse::plan {
namespace {

using graph::Node;
using graph::Op;
using graph::ValueId;

class FmaFuser {
 public:
  explicit FmaFuser(const Rewritten& source)
      : source_(source.program), uses_(count_uses(source_)), out_(source) {}

  Rewritten run() {
    return out_.run([&](ValueId id, Node node) {
      const bool is_sum = (node.op == Op::Add || node.op == Op::Sub) && graph::is_float(node.dtype);
      for (int side = 0; is_sum && side < 2; ++side) {
        const std::vector<ValueId> path = path_to_product(source_[id].operands[side]);
        if (!path.empty()) return as_fma(std::move(node), side, path);
      }
      return out_.add(std::move(node));
    });
  }

 private:
  /// From `value` down to a product, if nothing else uses any of them. It passes through the views that a
  /// batch of one row or a constant extent makes unnecessary, since their presence must not change bits.
  std::vector<ValueId> path_to_product(ValueId value) const {
    std::vector<ValueId> path;
    for (; uses_[value] == 1; value = source_[value].operands[0]) {
      path.push_back(value);
      const Op op = source_[value].op;
      if (op == Op::Mul) return path;
      if (op != Op::Expand && op != Op::Reshape && op != Op::Permute && op != Op::Slice) break;
    }
    return {};
  }

  /// A factor of the product, seen through the views that the product was.
  ValueId factor(const std::vector<ValueId>& path, int which) {
    const Node& product = source_[path.back()];
    ValueId value = out_.replacement(product.operands[which]);
    if (path.size() == 1 || out_[value].shape.empty()) return value;
    if (out_[value].shape != product.shape)
      value = out_.add(Op::Expand, product.dtype, product.shape, {value});
    for (auto view = path.rbegin() + 1; view != path.rend(); ++view) {
      Node node = source_[*view];
      node.operands = {value};
      value = out_.add(std::move(node));
    }
    return value;
  }

  ValueId as_fma(Node sum, int side, const std::vector<ValueId>& path) {
    std::vector<ValueId> operands{factor(path, 0), factor(path, 1), sum.operands[1 - side]};
    if (sum.op == Op::Sub) {
      ValueId& subtracted = operands[side == 0 ? 2 : 0];
      subtracted = out_.add(Op::Neg, sum.dtype, out_[subtracted].shape, {subtracted});
    }
    return out_.add(Op::Fma, sum.dtype, std::move(sum.shape), std::move(operands));
  }

  const graph::Program& source_;
  std::vector<int> uses_;
  Rewriter out_;
};

}  // namespace

Rewritten fuse_multiply_adds(const Rewritten& source) { return FmaFuser(source).run(); }

}  // namespace surefuse::plan
