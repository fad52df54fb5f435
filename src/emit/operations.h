// Spells the elementwise operations, as operators where C++ agrees with them and else as calls to helpers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "emit/dialect.h"
#include "emit/expression.h"

namespace surefuse::emit {

/// Helpers are written for one register. This records the lines that extend those in use to whole vectors.
class Operations {
 public:
  Operations(const Dialect& dialect, const ir::Kernel& kernel);

  /// An `Opcode::Apply`.
  Expression apply(const ir::Instruction& instruction, std::vector<Operand> operands, bool may_overflow);

  Expression convert(const Operand& operand, DType dtype);

  /// A call to a helper whose operands have one type.
  Expression lanewise(std::string_view helper, std::vector<Operand> operands);

  /// An operator whose operands have one type.
  Expression lanewise_operator(std::string_view op, std::vector<Operand> operands);

  const std::vector<std::string>& extensions() const { return extensions_; }

 private:
  Expression compute(const ir::Instruction& instruction, std::vector<Operand> operands, bool may_overflow);
  std::string helper_for(const ir::Instruction& instruction, DType dtype, bool may_overflow) const;
  std::string inlined_or_called(const std::string& helper) const;
  void extend(std::string line);

  const Dialect& dialect_;
  bool outlines_;
  std::vector<std::string> extensions_;
};

}  // namespace surefuse::emit
