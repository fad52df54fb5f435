// What every step of fusion knows: the planned program, the sizes of this call, and where tensors are in
// memory.
//
// Fusion runs once for each new shape, so it may settle any question by the sizes at hand. Sizes still appear
// in its result only as symbols, and calls that get the same answers therefore share kernels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fuse/call.h"
#include "fuse/group.h"
#include "fuse/options.h"
#include "fuse/timeline.h"
#include "plan/plan.h"

namespace surefuse::fuse {

/// One coordinate for each dimension of a tensor.
using Index = std::vector<Expr>;

/// A tensor in memory.
struct Buffer {
  Argument argument;
  std::vector<Expr> strides;

  Expr offset(const Index& index) const;
};

class Context {
 public:
  Context(const plan::Plan& plan, const Call& call, const Options& options);

  const plan::Plan& plan() const { return plan_; }
  const graph::Program& program() const { return plan_.program; }
  const graph::Node& operator[](ValueId value) const { return plan_.program[value]; }
  const Timeline& timeline() const { return timeline_; }
  const Options& options() const { return options_; }

  /// The program's symbols, then the strides that are not products of extents.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const std::vector<std::string>& names(ValueId value) const { return names_[value]; }
  /// For a message: its name in quotes, or else what it is.
  std::string mention(ValueId value) const;

  std::int64_t value_of(const Expr& size) const { return graph::evaluate(size, values_); }
  std::int64_t elements(ValueId value) const { return elements_[value]; }
  std::int64_t bytes(ValueId value) const { return elements_[value] * size_of((*this)[value].dtype); }

  /// In this call or, without `Options::uses_sizes`, as they are written.
  bool equal(const Expr& a, const Expr& b) const;
  /// `a / b`, if it is whole in that sense.
  std::optional<Expr> quotient(const Expr& a, const Expr& b) const;

  const Buffer& input(ValueId value) const { return inputs_[input_numbers_[value]]; }
  const Buffer& output(int number) const { return outputs_[number]; }
  /// The outputs that this value is.
  const std::vector<int>& outputs_of(ValueId value) const { return output_numbers_[value]; }

 private:
  Buffer buffer_for(const graph::NamedValue& tensor, Storage storage, const Layout& layout);
  bool fills_vectors(const graph::Node& tensor, const Layout& layout) const;

  const plan::Plan& plan_;
  Options options_;
  Timeline timeline_;
  std::vector<Symbol> symbols_;
  std::vector<std::int64_t> values_;
  std::vector<std::int64_t> elements_;
  std::vector<std::vector<std::string>> names_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> outputs_;
  std::vector<int> input_numbers_;
  std::vector<std::vector<int>> output_numbers_;
};

/// The position of an element in row-major order.
Expr flatten(const Index& index, const graph::Shape& shape);

/// The strides of a dense tensor whose dimensions lie in memory in this order, outermost first.
std::vector<Expr> dense_strides(const graph::Shape& shape, const std::vector<int>& order);

}  // namespace surefuse::fuse
