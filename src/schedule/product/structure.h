// What a group with matrix products consists of, and the class of its sizes.
#pragma once

#include <optional>
#include <vector>

#include "fuse/product.h"
#include "plan/target.h"
#include "schedule/size_class.h"

namespace surefuse::schedule {

/// The left operand, which all products of a kernel share, or their right ones, which lie side by side in a
/// tile.
struct ProductOperand {
  int axis = fuse::kRowAxis;  // the one beside the depth
  std::vector<NodeId> parts;
  /// One for each part if the copy engine fetches them; otherwise threads do.
  std::vector<fuse::MatrixAccess> maps;
  bool depth_is_inner = true;
  bool is_computed = false;
  bool is_gathered = false;     // an index in memory says which matrix it is
  bool is_ready_early = false;  // no kernel that may still be running writes what it reads

  bool is_mapped() const { return !maps.empty(); }
};

struct ProductStructure {
  DType dtype = DType::BF16;  // of the operands
  bool is_tf32 = false;
  ProductOperand left;
  ProductOperand right;
  std::vector<NodeId> products;
  /// For each product, the value that goes from its accumulators to shared memory, where the rest of the
  /// epilogue reads it in rows: its first rounding to 16 bits if that is near, or else itself.
  std::vector<NodeId> staged;
};

ProductStructure find_structure(const Group& group, const plan::Target& target);

/// The loads that the roots depend on, other than through `given` nodes.
std::vector<NodeId> loads_under(const Group& group, const std::vector<NodeId>& roots,
                                const std::vector<NodeId>& given = {});

/// Records the powers of two, up to `useful`, that divide the sizes in the expression.
void record_multiples(const Group& group, const Expr& expr, std::int64_t useful, SizeClass& sizes);
/// Records the alignment of the accesses that run along any of `with_vectors`, and whether an offset or the
/// number of elements on the `counted` axes needs 64 bits.
void classify_accesses(const Group& group, AxisSet counted, AxisSet with_vectors, SizeClass& sizes);

SizeClass classify_product(const Group& group);
/// The least extent that a call of this class can have.
std::int64_t least_extent(const Group& group, const SizeClass& sizes, int axis);

}  // namespace surefuse::schedule
