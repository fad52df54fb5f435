// PyTorch's type promotion, and the rule that a narrow float computes in f32 and rounds once.
#pragma once

#include <span>
#include <vector>

#include "graph/functions/call.h"

namespace surefuse::graph {

/// The dtype that a numeric argument has on its own.
DType natural_dtype(const Argument& argument);

/// A numeric argument as a tensor of `dtype`. A literal becomes a constant of that dtype directly.
Value convert(Builder& builder, const Argument& argument, DType dtype);

/// The dtype of an operation on these numeric arguments. Tensors with axes decide it, unless a 0-d tensor, or
/// after that a weak operand, is of a higher kind: bool, integer, float.
DType result_dtype(std::span<const Argument> operands);

inline DType compute_dtype(DType dtype) { return is_narrow_float(dtype) ? DType::F32 : dtype; }

/// What an operation does with operands that are not floats.
enum class Domain : std::uint8_t {
  Any,      // takes them as they are
  Numbers,  // refuses bools
  Floats,   // converts them
};

/// The operands of one operation in the dtype that it computes in, and the way back from there.
class Promoted {
 public:
  Promoted(Builder& builder, std::span<const Argument> operands, Domain domain);
  /// The call's first `count` arguments.
  Promoted(const Call& call, int count, Domain domain);

  Value operator[](int i) const { return values_[i]; }
  const std::vector<Value>& values() const { return values_; }
  DType dtype() const { return dtype_; }

  /// Rounds a computed value to the operation's dtype.
  Argument round(Value result) const { return keep(cast(result, dtype_)); }
  /// A result with a dtype of its own, such as a comparison's.
  Argument keep(Value result) const { return Argument::Tensor{result, weak_ && result.rank() == 0}; }

 private:
  DType dtype_;
  bool weak_;
  std::vector<Value> values_;
};

bool is_weak(const Argument& argument);

}  // namespace surefuse::graph
