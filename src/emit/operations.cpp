#include "emit/operations.h"

#include <algorithm>

#include "support/error.h"

namespace surefuse::emit {
namespace {

using graph::Op;

// Each of these is inlined once for every element that a thread unrolls.
constexpr int kMostInlinedLongFunctions = 4;

bool applies_long_function(const ir::Instruction& instruction, const Dialect& dialect) {
  return instruction.opcode == ir::Opcode::Apply && graph::is_float(instruction.type.dtype) &&
         dialect.helpers.defines(formatted("outlined_{}", graph::name_of(instruction.op)));
}

bool is_small_integer(DType dtype) { return graph::is_integer(dtype) && size_of(dtype) < 4; }

/// Empty if C++ has none. `is_logic`: on scalar bools.
std::string_view operator_for(Op op, DType dtype, bool is_logic) {
  switch (op) {
    case Op::Neg:
    case Op::Sub: return "-";
    case Op::Add: return "+";
    case Op::Mul: return "*";
    case Op::Div: return "/";
    case Op::Not: return dtype == DType::Bool ? "!" : "~";
    case Op::And: return is_logic ? "&&" : "&";
    case Op::Or: return is_logic ? "||" : "|";
    case Op::Xor: return is_logic ? "!=" : "^";
    case Op::Equal: return "==";
    case Op::NotEqual: return "!=";
    case Op::Less: return "<";
    case Op::LessEqual: return "<=";
    default: return "";
  }
}

/// The helpers that may stand in for an f32 function, by the prefix of their names, the cheapest first.
std::vector<std::string> approximations(plan::Accuracy accuracy) {
  switch (accuracy) {
    case plan::Accuracy::Portable: break;
    case plan::Accuracy::Full: return {"fast_"};
    case plan::Accuracy::Coarse: return {"coarse_", "fast_"};
    case plan::Accuracy::Flushing: return {"normal_", "fast_"};
    case plan::Accuracy::CoarseBesideOne: return {"coarse_normal_", "normal_", "coarse_", "fast_"};
  }
  return {};
}

/// The operands as a lanewise helper takes them: one at least is a real vector, and of three the first.
std::vector<Expression> mixed(std::vector<Operand> operands) {
  const bool is_fma = operands.size() == 3;
  if (is_fma && operands[0].is_splat) std::swap(operands[0], operands[1]);
  const bool has_vector =
      std::any_of(operands.begin(), operands.end(), [](const Operand& o) { return !o.is_splat; });
  std::vector<Expression> arguments;
  for (const Operand& operand : operands) {
    // A CPU's vector of bools does not hold them as its scalars do.
    const bool whole = operand.type.dtype == DType::Bool || (arguments.empty() && (is_fma || !has_vector));
    arguments.push_back(whole ? operand.whole() : operand.expression);
  }
  return arguments;
}

Operand constant_like(const Operand& operand, DType dtype, int value) {
  return {constant(graph::Literal::of_integer(dtype, value)), {dtype, operand.type.lanes}, true};
}

Expression select(const Operand& condition, const Operand& then, const Operand& otherwise) {
  return call("where", {condition.expression, then.whole(),
                        condition.is_scalar() ? otherwise.whole() : otherwise.expression});
}

/// A conversion that C++ defines as we do.
Expression plain_cast(const Expression& value, ir::Type to) {
  return call(to.lanes == 1 ? type_name(to) : formatted("cast<{}>", name_of(to.dtype)), {value});
}

/// Arithmetic on 8- and 16-bit integers is done in i32, whose low bits are the same.
Operand promoted(const Operand& operand) {
  if (!is_small_integer(operand.type.dtype)) return operand;
  return {plain_cast(operand.expression, {DType::I32, operand.is_scalar() ? 1 : operand.type.lanes}),
          {DType::I32, operand.type.lanes},
          operand.is_splat};
}

}  // namespace

Operations::Operations(const Dialect& dialect, const ir::Kernel& kernel)
    : dialect_(dialect),
      outlines_(std::ranges::count_if(kernel.instructions, [&](const ir::Instruction& each) {
                  return applies_long_function(each, dialect);
                }) > kMostInlinedLongFunctions) {}

Expression Operations::apply(const ir::Instruction& instruction, std::vector<Operand> operands,
                             bool may_overflow) {
  const ir::Type type = instruction.type;
  switch (instruction.op) {
    case Op::Copy: return operands[0].whole();
    case Op::Cast: return convert(operands[0], type.dtype);
    case Op::Bitcast: return call(formatted("bitcast<{}>", name_of(type.dtype)), {operands[0].whole()});
    case Op::Where: return select(operands[0], operands[1], operands[2]);
    case Op::Philox: return plain_cast(lanewise("philox", std::move(operands)), type);
    default: break;
  }
  if (graph::is_narrow_float(type.dtype)) {
    return call(formatted("{}_{}", graph::name_of(instruction.op), name_of(type.dtype)),
                {operands[0].whole(), operands[1].whole()});
  }
  const std::string packed = formatted("{}_{}", graph::name_of(instruction.op), name_of(type.dtype));
  if (is_small_integer(type.dtype) && type.lanes > 1 && dialect_.helpers.defines(packed))
    return call(packed, {operands[0].whole(), operands[1].whole()});
  for (Operand& operand : operands) operand = promoted(operand);
  const Expression result = compute(instruction, std::move(operands), may_overflow);
  return is_small_integer(type.dtype) ? plain_cast(result, type) : result;
}

Expression Operations::compute(const ir::Instruction& instruction, std::vector<Operand> operands,
                               bool may_overflow) {
  const ir::Type type = operands[0].type;
  const std::string helper = helper_for(instruction, type.dtype, may_overflow);
  if (!helper.empty()) return lanewise(helper, std::move(operands));
  // It is correctly rounded too, so the bits do not show which of the two was taken.
  const bool repeats_divisor = instruction.op == Op::Div && !operands[0].is_scalar() && operands[1].is_splat;
  if (repeats_divisor && type.dtype == DType::F32 && dialect_.helpers.defines("divide_all"))
    return call("divide_all", {operands[0].expression, operands[1].expression});
  const bool is_logic = type == ir::Type{DType::Bool, 1};
  return lanewise_operator(operator_for(instruction.op, type.dtype, is_logic), std::move(operands));
}

/// Empty if an operator will do.
std::string Operations::helper_for(const ir::Instruction& instruction, DType dtype, bool may_overflow) const {
  const Op op = instruction.op;
  std::string name = op == Op::CopySign ? "copysign" : std::string(graph::name_of(op));
  if (graph::is_integer(dtype)) {
    if (op == Op::Div || op == Op::Fmod || op == Op::Pow) return "integer_" + name;
    if (may_overflow && dialect_.helpers.defines("wrapping_" + name)) return "wrapping_" + name;
  } else if (dtype == DType::F32) {
    for (const std::string& prefix : approximations(instruction.accuracy)) {
      if (dialect_.helpers.defines(prefix + name)) return inlined_or_called(prefix + name);
    }
  }
  if (op == Op::Mul && graph::is_float(dtype) && instruction.type.lanes == 1 &&
      dialect_.contracts_by_default) {
    return "times";
  }
  return operator_for(op, dtype, false).empty() ? inlined_or_called(name) : "";
}

std::string Operations::inlined_or_called(const std::string& helper) const {
  return outlines_ && dialect_.helpers.defines("outlined_" + helper) ? "outlined_" + helper : helper;
}

Expression Operations::convert(const Operand& operand, DType dtype) {
  const DType from = operand.type.dtype;
  const ir::Type to{dtype, operand.type.lanes};
  if (from == dtype) return operand.whole();
  if (graph::is_narrow_float(from)) return call(formatted("from_{}", name_of(from)), {operand.whole()});
  if (graph::is_narrow_float(dtype))
    return call(formatted("{}to_{}", is_small_integer(from) ? "bytes_" : "", name_of(dtype)),
                {operand.whole()});
  if (dtype == DType::Bool) {
    const Operand number = promoted(operand);
    return lanewise_operator("!=", {number, constant_like(number, number.type.dtype, 0)});
  }
  if (from == DType::Bool && to.lanes > 1) {
    return select(operand, constant_like(operand, dtype, 1), constant_like(operand, dtype, 0));
  }
  if (graph::is_float(from) && graph::is_integer(dtype)) {
    return call(formatted("saturate<{}>", name_of(dtype)), {operand.whole()});
  }
  return plain_cast(operand.whole(), to);
}

Expression Operations::lanewise(std::string_view helper, std::vector<Operand> operands) {
  if (!dialect_.helpers.defines(helper)) internal_error("there is no device helper '{}'", helper);
  if (operands[0].type.lanes > 1) {
    extend(operands.size() == 2 ? formatted("SF_BINARY({0}, {0})", helper)
                                : formatted("SF_{}({})", operands.size() == 1 ? "UNARY" : "TERNARY", helper));
  }
  return call(helper, mixed(std::move(operands)));
}

Expression Operations::lanewise_operator(std::string_view op, std::vector<Operand> operands) {
  const bool is_vector = operands[0].type.lanes > 1;
  const std::vector<Expression> sides = mixed(std::move(operands));
  if (sides.size() == 1) {
    if (is_vector) extend(formatted("SF_PREFIX({})", op));
    return prefix(op, sides[0]);
  }
  Expression result = infix(sides[0], op, sides[1]);
  if (is_vector && op == "*" && dialect_.contracts_by_default) {
    extend("SF_BINARY(operator*, times)");
  } else if (is_vector) {
    extend(formatted("SF_{}({})", result.binding == Binding::Comparison ? "COMPARISON" : "INFIX", op));
  }
  return result;
}

void Operations::extend(std::string line) {
  if (std::find(extensions_.begin(), extensions_.end(), line) == extensions_.end()) {
    extensions_.push_back(std::move(line));
  }
}

}  // namespace surefuse::emit
