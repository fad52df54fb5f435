#include "fuse/attention.h"

namespace surefuse::fuse {
namespace {

using graph::AttentionPass;
using graph::Op;

std::vector<int> in_heads(std::initializer_list<int> last) {
  std::vector<int> axes{kSequenceAxis, kHeadAxis, kGroupAxis};
  axes.insert(axes.end(), last);
  return axes;
}

}  // namespace

std::vector<int> operand_axes(AttentionPass pass, int operand) {
  if (pass == AttentionPass::Merge) return result_axes(AttentionPass::Segments, operand);
  switch (operand) {
    case graph::kQuery: return in_heads({kQueryAxis, kKeyDepthAxis});
    case graph::kKey: return in_heads({kKeyAxis, kKeyDepthAxis});
    case graph::kValue: return in_heads({kKeyAxis, kValueDepthAxis});
    case graph::kGradient: return in_heads({kQueryAxis, kValueDepthAxis});
    default: return in_heads({kQueryAxis, kKeyAxis});
  }
}

std::vector<int> result_axes(AttentionPass pass, int result) {
  switch (pass) {
    case AttentionPass::QueryGradient: return operand_axes(pass, graph::kQuery);
    case AttentionPass::KeyGradient: return operand_axes(pass, result == 0 ? graph::kKey : graph::kValue);
    case AttentionPass::Segments:
      return result == 0 ? in_heads({kQueryAxis, kSegmentAxis, kValueDepthAxis})
                         : in_heads({kQueryAxis, kSegmentAxis});
    default: return in_heads({kQueryAxis, kValueDepthAxis});
  }
}

std::vector<Expr> attention_extents(const Context& context, ValueId attention) {
  const AttentionPass pass = pass_of(context[attention]);
  std::vector<Expr> extents(kAttentionAxes, 1);
  const auto take = [&](ValueId value, const std::vector<int>& axes) {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Expr& extent = context[value].shape[i];
      if (extents[axes[i]] == 1 && !context.equal(extent, 1)) extents[axes[i]] = extent;
    }
  };
  for (const int operand : {graph::kQuery, graph::kKey, graph::kValue})
    take(context[attention].operands[operand], operand_axes(pass, operand));
  take(attention, result_axes(pass, 0));
  return extents;
}

Index index_on(const Context& context, ValueId value, const std::vector<int>& axes) {
  const graph::Shape& shape = context[value].shape;
  Index index;
  for (const int axis : std::span(axes).last(shape.size()))
    index.push_back(context.equal(shape[index.size()], 1) ? 0 : Expr::axis(axis));
  return index;
}

NodeId add_attention(const Context& context, Inliner& inliner, ValueId attention) {
  const graph::Node& source = context[attention];
  Node node{.kind = Node::Kind::Attention,
            .dtype = source.dtype,
            .op = Op::Attention,
            .number = source.axes[0],
            .reduced = {kKeyAxis}};
  for (const ValueId operand : source.operands) {
    const std::vector<int> axes = operand_axes(pass_of(source), static_cast<int>(node.operands.size()));
    node.operands.push_back(inliner.pull(operand, index_on(context, operand, axes)));
  }
  return inliner.add(std::move(node));
}

std::vector<bool> find_score_functions(const Context& context) {
  const std::size_t count = context.program().nodes.size();
  std::vector<bool> found(count);
  std::vector<bool> has_other_use(count);
  for (auto value = static_cast<ValueId>(count) - 1; value >= 0; --value) {
    const graph::Node& node = context[value];
    const bool has_pairs = node.shape.size() >= 2 && !context.equal(node.shape.back(), 1) &&
                           !context.equal(node.shape.end()[-2], 1);
    found[value] = found[value] && !has_other_use[value] && has_pairs &&
                   (graph::is_elementwise(node.op) || graph::is_view(node.op));
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const bool is_function = node.op == Op::Attention && (i == graph::kBias || i == graph::kKeep);
      (found[value] || is_function ? found : has_other_use)[node.operands[i]] = true;
    }
  }
  return found;
}

}  // namespace surefuse::fuse
