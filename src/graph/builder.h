// A program while it grows. It keeps names distinct and shares equal nodes; primitives.h makes the nodes.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "graph/program.h"

namespace surefuse::graph {

class Builder {
 public:
  explicit Builder(std::string source_name);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Declares the symbol on its first use.
  Expr symbol(std::string_view name);
  ValueId input(std::string_view name, DType dtype, Shape shape);
  ValueId scalar(std::string_view name, DType dtype);
  void name(std::string_view name, ValueId value);
  /// Names the value too, unless it already bears this name.
  void output(std::string_view name, ValueId value);
  /// Adds an opaque step. `step_result` then declares what it gives, before any other node is added.
  void step(std::string name, std::vector<ValueId> operands, std::vector<ValueId> overwritten);
  ValueId step_result(std::string_view name, DType dtype, Shape shape);
  void schedule(ScheduleCommand command) { program_.schedule.push_back(std::move(command)); }

  /// Appends the node, or finds its equal since the last fence. Inputs and copies have no equals.
  ValueId add(Node node);

  /// Throws an `Error` if the condition never holds, and records it unless it always does.
  void require(const Expr& left, Requirement::Relation relation, const Expr& right, std::string reason);

  /// The reference stays good while nodes are added.
  const Node& operator[](ValueId value) const { return nodes_[value]; }

  std::string spell(const Expr& size) const;
  std::string spell(const Shape& shape) const;

  /// A point to return to, so that an operation that is refused halfway leaves no trace.
  struct Checkpoint {
    std::size_t nodes;
    std::size_t requirements;
  };
  Checkpoint checkpoint() const { return {nodes_.size(), program_.requirements.size()}; }
  void roll_back(Checkpoint checkpoint);

  /// The program so far, which must have an output.
  Program finish() const;

 private:
  struct NodeOrder {
    const std::deque<Node>* nodes;
    bool operator()(ValueId a, ValueId b) const;
  };

  void check_unused(std::string_view name) const;
  void check_intact(ValueId value) const;
  void check_steps() const;
  ValueId declare(std::string_view name, Node node);

  Program program_;  // all but the nodes
  std::deque<Node> nodes_;
  std::set<ValueId, NodeOrder> shared_{NodeOrder{&nodes_}};
  std::map<std::string, int, std::less<>> symbols_;
  std::map<std::string, ValueId, std::less<>> values_;
  std::set<std::string, std::less<>> outputs_;
  std::map<ValueId, std::size_t> overwritten_;  // and by which step
  std::set<std::tuple<Expr, Requirement::Relation, Expr>> required_;
};

/// Throws an `Error` unless a `.fuse` file could use the name for a value or a symbol.
void check_name(std::string_view name);

/// Whether the forms show that `a <= b`, whatever the symbols are.
inline bool is_always_at_most(const Expr& a, const Expr& b) { return minimum(a, b) == a; }

}  // namespace surefuse::graph
