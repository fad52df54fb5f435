// Copies a program node by node, letting a pass put others in the place of some.
#pragma once

#include <vector>

#include "graph/program.h"
#include "plan/math.h"

namespace surefuse::plan {

struct Rewritten {
  graph::Program program;
  std::vector<graph::ValueId> origins;  // for each node, the one of the first program that it came from
  std::vector<Accuracy> accuracies;     // for each node
};

/// A fence counts as an output, used or not, so that what is asked of an operator does not change its bits.
std::vector<bool> live_or_fenced(const graph::Program& program);

/// The first node from which work may move to `id`: an opaque step before that may overwrite what it reads.
graph::ValueId first_since_step(const graph::Program& program, graph::ValueId id);

class Rewriter {
 public:
  explicit Rewriter(const Rewritten& source);

  /// Calls `rewrite(id, node)` for every input and live node, whose operands already point into the new
  /// program. It returns the value to use instead, usually `add(node)`.
  template <class Rewrite>
  Rewritten run(Rewrite rewrite) {
    for (current_ = 0; current_ < std::ssize(replacements_); ++current_) {
      starts_.push_back(std::ssize(result_.origins));
      if (!wanted_[current_]) continue;
      graph::Node node = source_.program[current_];
      for (graph::ValueId& operand : node.operands) operand = replacements_[operand];
      replacements_[current_] = rewrite(current_, std::move(node));
    }
    return finish();
  }

  /// It is exact, unless it is the same operation as the current node, whose accuracy it then keeps.
  graph::ValueId add(graph::Node node);
  /// As part of another node than the current one.
  graph::ValueId add_for(graph::ValueId old, graph::Node node);
  graph::ValueId add(graph::Op op, DType dtype, graph::Shape shape, std::vector<graph::ValueId> operands);
  graph::ValueId constant(graph::Literal literal);

  graph::ValueId replacement(graph::ValueId old) const { return replacements_[old]; }
  const graph::Node& operator[](graph::ValueId added) const { return result_.program[added]; }
  Accuracy accuracy(graph::ValueId added) const { return result_.accuracies[added]; }

 private:
  Rewritten finish();

  const Rewritten& source_;
  Rewritten result_;
  std::vector<bool> wanted_;
  std::vector<graph::ValueId> replacements_;
  std::vector<graph::ValueId> starts_;  // for each old node, how many new ones came before it
  graph::ValueId current_ = 0;
};

}  // namespace surefuse::plan
