// What fusion knows about matrix products. A product leads a kernel, and the elementwise work that follows it
// is that kernel's epilogue.
#pragma once

#include <optional>
#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

// A group with a product has exactly these axes, even where their extent is 1. Only operands vary along the
// depth.
constexpr int kBatchAxis = 0;
constexpr int kRowAxis = 1;
constexpr int kColumnAxis = 2;
constexpr int kDepthAxis = 3;
constexpr AxisSet kResultAxes = 0b111;

inline bool has_product(const Group& group) { return !group.nodes_of(Node::Kind::Product).empty(); }

/// Of a product whose result has this index, and whose terms this coordinate: the index of an operand.
Index operand_index(const Context& context, ValueId product, int side, const Index& result,
                    const Expr& depth);

/// A gather of whole matrices, as of experts' weights, is one load whose own index is checked.
NodeId without_repeated_checks(const Group& group, NodeId operand);

/// A load that the copy engine can do: one axis is contiguous, and all else moves by multiples of 16 bytes.
struct MatrixAccess {
  bool second_is_inner = true;
  Expr stride;  // of the other axis
  Expr offset;  // of the matrix; it may vary along any further axes, and with indices from memory
};

/// For a load over these two axes of the group. An axis of extent 1 may be given as -1.
std::optional<MatrixAccess> as_matrix_access(const Group& group, NodeId load, int first, int second);

/// The values that products want computed once: themselves, their operands, and the results of their
/// epilogues.
std::vector<bool> realized_for_products(const Context& context);

}  // namespace surefuse::fuse
