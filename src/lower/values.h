// Computes a group's values at one point of its loops, from the arguments and from stages that have finished.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/fault.h"
#include "lower/stage_buffer.h"

namespace surefuse::lower {

/// Where values come from.
struct Sources {
  std::vector<int> arguments;  // by argument: its buffer, or if it is passed by value its `Value`
  std::map<NodeId, StageBuffer> stages;
  std::vector<std::string> names;     // by node
  std::vector<bool> may_be_constant;  // by node: the next compiler might know its value, once it has unrolled
};

/// Declares the kernel's first parameters: the group's arguments, and its symbols.
Sources declare_sources(Context& context);

class Values {
 public:
  Values(Context& context, const Sources& sources, const Coordinates& at);

  /// As its consumers see it.
  Value use(NodeId node);
  /// Gives the node a value that the caller has, such as an accumulator's.
  void define(NodeId node, Value value) { known_[node] = value; }
  /// Computed here, even if it is a stage.
  Value compute(NodeId id);
  /// The operand of a store.
  Value stored_by(NodeId store);
  /// What singles out the thread that carries out a store.
  Guards owner_of(NodeId store);
  /// Fills a stage's shared memory past the registers, if it is a load that allows that.
  bool copy_async(NodeId stage);
  /// Does what the load's `Lookahead` asks for.
  void prefetch(NodeId load);
  /// Of the access's argument, in elements.
  int alignment_of(const fuse::Node& access) const;
  /// Where a load or store goes, if these further conditions hold too.
  Address address(const fuse::Node& access, Guards conditions, int lanes = 1);
  /// A node's expression at this point, with any indices that it reads from memory.
  Expr here(const Expr& expr);

 private:
  Value evaluate(const fuse::Node& node);

  Value read(NodeId stage, int part);
  Value operand_of(const fuse::Node& node, int position);
  Value load(const fuse::Node& node);
  /// Returns `valid`.
  Value check(const fuse::Node& node, Value valid, graph::Fault fault);
  Value check_index(const fuse::Node& node);
  // These are in inner_loops.cpp.
  Value search(const fuse::Node& node);
  Value reduce_segment(const fuse::Node& node);
  /// Runs `body` so many times if this point is in range, with values of its own and the number of the turn.
  void repeat(Value count, int unroll, const std::function<void(Values&, Value)>& body);
  /// An operand's expression here, if it is an index that is computed where it is used.
  std::optional<Expr> index_of(NodeId operand);
  // Cheaper forms of an operation, or `kNone` where they do not apply.
  Value philox_words(const fuse::Node& node);
  Value compare_narrowly(const fuse::Node& node);
  /// The node's own guards, and with `in_range` those of the loops.
  Guards guards_of(const fuse::Node& node, bool in_range);

  Context& context_;
  Builder& builder_;
  Indexer& indexer_;
  const Sources& sources_;
  const Coordinates& at_;
  std::map<NodeId, Value> known_;
  std::function<void(Value)> on_bad_index_;  // if set, it is told in the place of a fault
  NodeId storing_ = -1;                      // the store whose owner alone may read what it overwrites
};

}  // namespace surefuse::lower
