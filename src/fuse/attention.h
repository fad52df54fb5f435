// What fusion knows about attention. Its kernel inlines the mask, the bias and the dropout, and takes in only
// the work that goes over one of its results.
#pragma once

#include <vector>

#include "fuse/inliner.h"
#include "graph/attention.h"

namespace surefuse::fuse {

/// A group with attention has exactly these axes, even where their extent is 1.
enum AttentionAxis : std::uint8_t {
  kSequenceAxis,
  kHeadAxis,
  kGroupAxis,
  kQueryAxis,
  kKeyAxis,
  kKeyDepthAxis,
  kValueDepthAxis,
  kSegmentAxis,
  kAttentionAxes,
};

inline bool has_attention(const Group& group) { return !group.nodes_of(Node::Kind::Attention).empty(); }

/// For each dimension of an operand or a result, counted from the last, its axis.
std::vector<int> operand_axes(graph::AttentionPass pass, int operand);
std::vector<int> result_axes(graph::AttentionPass pass, int result);

std::vector<Expr> attention_extents(const Context& context, ValueId attention);

/// The element of a value that belongs to a point of those axes.
Index index_on(const Context& context, ValueId value, const std::vector<int>& axes);

/// Adds its `Kind::Attention` node, whose `number` is the pass.
NodeId add_attention(const Context& context, Inliner& inliner, ValueId attention);

/// The values that only attention uses, for each pair of a query and a key. Those are too many to store.
std::vector<bool> find_score_functions(const Context& context);

}  // namespace surefuse::fuse
