// A function's view of its arguments. Each accessor checks what it reads, and names the parameter if it is
// wrong.
#pragma once

#include <initializer_list>

#include "graph/functions.h"

namespace surefuse::graph {

class Call {
 public:
  Call(Builder& builder, const Function& function, std::span<const Argument> arguments)
      : builder_(builder), function_(function), arguments_(arguments) {}

  Builder& builder() const { return builder_; }
  std::string_view name() const { return function_.name; }
  Op op() const { return function_.op; }
  int count() const { return static_cast<int>(arguments_.size()); }
  const Argument& operator[](int i) const { return arguments_[i]; }

  /// A tensor, a size or a literal.
  const Argument& numeric(int i) const;
  Value tensor(int i) const { return to_tensor(builder_, numeric(i)); }
  /// The argument as a 0-d or larger tensor of `dtype`.
  Value tensor(int i, DType dtype) const;
  /// A list of tensors, sizes and literals.
  const std::vector<Argument>& numerics(int i) const;

  bool flag(int i) const;
  std::int64_t integer(int i) const;
  Expr size(int i) const;
  /// A list of sizes, or one on its own.
  std::vector<Expr> sizes(int i) const;
  std::vector<std::int64_t> integers(int i) const;
  DType dtype(int i) const;
  /// The word, which must be one of `choices`.
  std::string_view word(int i, std::initializer_list<std::string_view> choices) const;

  /// An axis of a tensor of this rank; a negative one counts from the end. As in PyTorch, a 0-d tensor takes
  /// 0 and -1.
  int axis(int i, int rank) const;
  /// Distinct axes, in the order given. A 0-d tensor has none.
  std::vector<int> axis_list(int i, int rank) const;
  /// Distinct axes, sorted. `None` means all.
  std::vector<int> axis_set(int i, int rank) const;

  [[noreturn]] void reject(int i, std::string_view expected) const;

 private:
  Builder& builder_;
  const Function& function_;
  std::span<const Argument> arguments_;
};

}  // namespace surefuse::graph
