// What every kernel of tiles is written with: tile statements, loops, tensor maps and arrays of registers.
#pragma once

#include <functional>
#include <vector>

#include "fuse/product.h"
#include "lower/kernel_memo.h"
#include "lower/values.h"

namespace surefuse::lower {

using ir::TileOp;

// Of a fragment of 8 by 8 accumulators, each row belongs to a quad of threads, which hold a pair each.
constexpr int kFragment = 8;
constexpr int kPair = 2;
constexpr int kQuad = kFragment / kPair;

/// What one instruction of the copy engine takes from a matrix.
struct Box {
  int chunk = 0;
  int outer = 0;
  int chunks = 1;  // more than one only if they divide the inner axis
  bool rounds_to_tf32 = false;
  bool clips_rows = false;
};

struct TensorMap {
  int number = 0;
  Box box;
  Expr offset;  // of the matrix, over the group's axes
  DType dtype = DType::BF16;
};

class Registers {
 public:
  /// Declares them in the open block.
  Registers(Context& context, const char* name, ir::Type type, std::int64_t count);

  Value get(const Expr& index) const;
  void set(const Expr& index, Value value) const;
  void fill(Value value) const;
  /// All of them, for a tile statement.
  Value address() const;
  /// Those from this vector on.
  Value address(const Expr& index) const;
  /// One lane, counted through all the vectors.
  Value element(const Expr& index) const;

 private:
  Context& context_;
  ir::Type type_;
  std::int64_t count_;
  int buffer_;
};

class TileBuilder {
 public:
  /// Declares the kernel's arguments and symbols.
  explicit TileBuilder(Context& context);

  Context& context;
  Builder& builder;
  Indexer& indexer;
  const Sources sources;

  int add_shared(const char* name, DType dtype, std::int64_t count);
  /// It adds parameters, and so must come before any index is computed.
  TensorMap add_map(NodeId load, const fuse::MatrixAccess& access, const Expr& inner, const Expr& outer,
                    const Box& box);
  LoweredKernel finish(const Expr& blocks);

  Value statement(TileOp op, std::vector<Value> operands = {}, DType result = DType::I32);
  void init_barriers(int barriers, int count, int arrivals);
  void await(int barriers, const Expr& slot, const Expr& phase);
  void arrive_as_warp(int barriers, const Expr& slot, int blocks = 1);
  void prefetch_maps();
  /// To `blocks` blocks of the cluster. `at` tells which matrix is meant.
  void copy_box(const TensorMap& map, const Coordinates& at, const Expr& inner, const Expr& outer, Value to,
                Value barrier, int blocks = 1);
  /// Asks for the line of the cache that a load would touch.
  void prefetch_line(NodeId load, const Coordinates& at, const Guards& conditions);
  void signal(ir::Signal signal);

  Value constant(std::int64_t number) { return builder.integer(DType::I32, number); }
  Value value(const Expr& expr) { return indexer.value(indexer.simplified(expr)); }
  Expr as_index(Value number) { return indexer.variable(builder.cast(number, indexer.dtype())); }
  const Expr& extent(int axis) const { return context.group.extents[axis]; }
  Value address(int buffer, const Expr& offset = 0);
  /// As a variable, so that expressions stay small. It is less than `bound`.
  Expr named(const Expr& expr, const Expr& bound = fuse::kUnbounded, const char* name = "");
  std::pair<Expr, Expr> divide(const Expr& number, const Expr& divisor,
                               const Expr& quotients = fuse::kUnbounded);
  Expr block_index();
  /// The thread's number among `count` that start at `first`.
  Expr thread_among(int first, int count);

  void store_all(Values& values, const std::vector<NodeId>& stores, int lanes);

  /// `most` bounds a count that is no constant.
  void loop(const Expr& count, const char* name, const std::function<void(const Expr&)>& body, int unroll = 1,
            std::int64_t most = fuse::kUnbounded);
  void when(const Expr& not_negative, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});
  void in_one_lane(const std::function<void()>& body);

 private:
  void prepare_dependent_launch();

  std::vector<Expr> map_sizes_;
};

}  // namespace surefuse::lower
