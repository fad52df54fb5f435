// What all parts of the lowering of one kernel share, and the loops and hardware numbers that they all use.
#pragma once

#include <functional>
#include <vector>

#include "lower/coordinates.h"
#include "lower/mapping.h"

namespace surefuse::lower {

/// One value for each part of a stage: a reduction may have several.
using State = std::vector<Value>;

class Context {
 public:
  using Body = std::function<void(const Coordinates&)>;

  Context(const Schedule& schedule, const Mapping& mapping, const plan::Target& target,
          const plan::MathOptions& math);

  const Schedule& schedule;
  const fuse::Group& group;
  const Mapping& mapping;
  const plan::Target& target;
  const plan::MathOptions& math;
  Builder builder;
  Indexer indexer;
  std::int64_t fold_bytes = 0;  // of shared memory that folds have to themselves

  std::int64_t limit_of(const Loop& loop) const { return schedule.tree[loop.axis].limit; }
  /// How many lanes the vector among these loops has; 1 if there is none.
  int lanes_of(const Nest& loops) const;

  /// These bits of the thread's number, packed together.
  Expr thread_bits(int mask);
  /// The block's place in its cluster.
  Expr rank();
  /// Met by one of each set of threads that agree in these bits.
  Expr is_first_thread(int used_bits);
  /// Met by one of all the threads and blocks that repeat a stage's work.
  Guards is_first_copy(NodeId stage);

  /// Runs `body` inside one of a stage's loops, or inside several.
  void enter(NodeId stage, const Loop& loop, Coordinates at, const Body& body);
  void enter(NodeId stage, const Nest& loops, const Coordinates& at, const Body& body);

  // Both take their offsets in elements.
  Value load(int buffer, const Address& address, int least_depth);
  void store(int buffer, const Address& address, Value value, bool streams = false);

 private:
  Expr block_coordinate(AxisId axis);
  void run_serially(const Loop& loop, Coordinates& at, const Body& body);
  bool differs_in_cluster(const Expr& expr) const;

  std::vector<Value> unequal_in_cluster_;
};

/// How many elements of this dtype make the widest access.
inline int widest_alignment(DType dtype) { return 16 / size_of(dtype); }

}  // namespace surefuse::lower
