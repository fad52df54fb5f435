// A task computes one realized value, or the results of one reduction. Kernels are made by putting tasks
// together.
#pragma once

#include <optional>
#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

/// An input or a realized value that a task needs.
struct Read {
  ValueId value = 0;
  /// If the task takes the elements one for one: the task's dimensions that, flattened in this order, give
  /// the position in the value. The others repeat it.
  std::optional<std::vector<int>> dimensions;
};

struct Task {
  ValueId value = 0;
  std::vector<ValueId> results;  // the values that others can read: `value`, or its `Result` nodes

  graph::Shape space;             // the value's shape, or a reduction's operand's, with some dimensions split
  std::vector<int> owners;        // for each of `space`, the dimension of that shape which it is part of
  std::vector<int> dimensions;    // those of `space` that are not 1
  std::vector<int> reduced;       // those of `dimensions` that are reduced
  std::optional<int> reversed;    // one of `dimensions` whose coordinates count from the end
  std::vector<int> memory_order;  // all of `space`, from the slowest in memory to the fastest

  std::vector<Read> reads;      // largest first
  std::vector<int> read_order;  // as `memory_order`, of the read that moves the most bytes
  std::vector<ValueId> scalars;
  int node_count = 0;
  int code_size = 0;  // in nodes, once the functions among them are inlined

  bool is_reduction = false;
  bool is_scan = false;
  bool is_scatter = false;    // its space is that of the source
  bool is_product = false;    // its space is that of the result
  bool is_attention = false;  // its space is that of `AttentionAxis`
  bool is_sort = false;       // its space is that of the results
  bool is_loop = false;       // a `Search` or a `SegmentReduce`
  bool accumulates = false;   // it is a scatter that may send several elements to one place
  bool is_packed = false;     // it is a product's operand, whose rows are padded to be aligned
  bool is_inner = false;      // the dimension that is fastest in memory is reduced
  bool is_split = false;      // too long, or with too few results, to finish within a block or cluster

  /// For a product: whether its right operand is a matrix in memory, and if so whether its columns are
  /// contiguous.
  std::optional<bool> right_is_column_major;

  /// Whether it computes an exponential or the like.
  bool has_functions() const { return code_size > node_count; }
  /// Whether it needs a scheduler of its own, and so joins no other task's kernel.
  bool is_irregular() const { return is_sort || is_loop || accumulates; }

  /// The dimensions that index a result, in order.
  std::vector<int> result_dimensions() const;
  /// The coordinates of a result, from those in `space`.
  Index result_index(const Context& context, const Index& index) const;
  /// Coordinates in `space`, with each dimension counted from its start, and the split ones put together
  /// again.
  Index own_index(const Index& index) const;
  /// The order in which a result's dimensions are best laid out in memory.
  std::vector<int> result_order(const Context& context, ValueId result) const;
  /// The shape of a temporary that holds a result, with any padding.
  graph::Shape stored_shape(const Context& context, ValueId result) const;
};

struct Tasks {
  std::vector<Task> list;  // each after those that it reads
  std::vector<int> of;     // by value: the task that has it as a result, or -1
};

Tasks find_tasks(const Context& context, const std::vector<bool>& realized);

}  // namespace surefuse::fuse
