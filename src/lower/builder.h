// Appends to kernel IR. A pure instruction goes to the outermost block where its operands exist, and only
// once, so the code that builds loops need not think about what is invariant in them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "lower/kernel.h"

namespace surefuse::lower {

using graph::Op;
using ir::kNone;
using ir::Value;

class Builder {
 public:
  ir::Kernel& kernel() { return kernel_; }
  ir::Kernel finish() &&;

  ir::Type type_of(Value value) const { return kernel_[value].type; }
  int lanes_of(Value value) const { return value == kNone ? 1 : type_of(value).lanes; }
  /// How many loops and branches are open, or lie around a value.
  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  int depth_of(Value value) const { return depths_[value]; }

  /// It goes no further out than `least_depth`.
  Value pure(ir::Instruction instruction, int least_depth = 0);
  /// It goes here, whatever came before.
  Value effect(ir::Instruction instruction);
  /// Suggests a name, if the value has none.
  Value named(Value value, const std::string& name);

  Value constant(graph::Literal literal);
  Value integer(DType dtype, std::int64_t value) {
    return constant(graph::Literal::of_integer(dtype, value));
  }
  Value real(DType dtype, double value) { return constant(graph::Literal::of_real(dtype, value)); }

  /// Scalars are spread over the lanes of the other operands.
  Value apply(Op op, DType dtype, std::vector<Value> operands, plan::Accuracy accuracy);
  /// The same for an exact operation, whose dtype follows from its operands.
  Value apply(Op op, std::vector<Value> operands);
  Value quotient(Value numerator, Value divisor);
  Value cast(Value value, DType dtype);
  Value splat(Value value, int lanes);
  /// Either half of a scalar is itself.
  Value half(Value value, int which);
  Value lane(Value vector, int which);
  Value join(std::vector<Value> scalars);

  // For these two, a mask of `kNone` is always true.
  Value both(Value mask, Value other);
  Value where(Value mask, Value then, Value otherwise);

  /// Adds one that is passed by value.
  Value add_parameter(const std::string& name, DType dtype);
  /// Places shared memory, and declares registers in the open block.
  int add_buffer(ir::Buffer buffer);
  /// Places it `bytes_taken` into a region that all borrowers share, and moves that on. Each must put a
  /// barrier before and after its use.
  int borrow_shared(ir::Buffer buffer, std::int64_t& bytes_taken);

  /// Returns the counter. The end comes last, since it may be found by looking at the counter's uses.
  Value open_loop(DType dtype, std::string name);
  void close_loop(Value counter, Value end, int unroll);
  /// Runs `then` alone if the condition is `kNone`.
  void branch(Value condition, const std::function<void()>& then,
              const std::function<void()>& otherwise = {});

 private:
  using Key = std::tuple<ir::Opcode, ir::Type, std::vector<Value>, Op, plan::Accuracy, std::uint64_t, int,
                         int, std::string_view>;
  struct Scope {
    ir::Block block;
    std::vector<Key> keys;
    bool is_branch = false;
  };

  Value create(ir::Instruction instruction, int depth);
  ir::Block close_scope();
  int splat_all(std::vector<Value>& operands);

  ir::Kernel kernel_;
  std::vector<Scope> scopes_{1};
  std::vector<int> depths_;
  std::map<Key, Value> available_;
  std::vector<int> borrowed_;
  std::int64_t most_borrowed_bytes_ = 0;
};

}  // namespace surefuse::lower
