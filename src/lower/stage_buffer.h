// The registers or shared memory that hold a stage's values, or a reduction's accumulators, over some loops.
#pragma once

#include <string>
#include <vector>

#include "lower/context.h"

namespace surefuse::lower {

class StageBuffer {
 public:
  /// Declares a buffer for each part, in the open block. Parallel loops take no room in registers.
  StageBuffer(Context& context, NodeId stage, const Nest& loops, const std::vector<ir::Type>& parts,
              Memory memory);

  /// The kernel's buffer for the first part.
  int buffer() const { return buffers_.front(); }
  /// How many vectors each part has.
  std::int64_t count() const { return count_; }
  /// Which of them belongs to this point, with the first `skipped` loops at their start.
  Expr index(const Coordinates& at, int skipped = 0) const;

  void write(const Coordinates& at, const State& state) const;
  /// Writes what a load from the global buffer `source` would give, if an asynchronous copy can.
  bool copy(const Coordinates& at, int source, const Address& from) const;
  /// Comes once every element is written.
  void finish() const;
  /// Only after that. The point may be in any loops.
  Value read(const Coordinates& at, int part) const;

  // For registers that keep changing.
  State get(const Expr& index) const;
  void set(const Expr& index, const State& state) const;

 private:
  Expr element(const Coordinates& at) const;
  Address shared_address(const Coordinates& at, int part) const;
  Expr clamped(const Expr& index, std::int64_t count) const;
  ir::Instruction read_vector(int buffer, const Expr& index) const;

  Context& context_;
  NodeId stage_;
  bool is_shared_;
  Nest dimensions_;
  AxisId vector_ = -1;
  int lanes_;
  std::int64_t count_ = 1;
  std::int64_t elements_ = 0;
  int depth_;
  std::vector<int> buffers_;
};

}  // namespace surefuse::lower
