// C++ expressions as text, with no more parentheses than a reader needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lower/kernel.h"

namespace surefuse::emit {

/// From the tightest.
enum class Binding : std::uint8_t { Primary, Prefix, Product, Sum, Comparison, Conjunction, Other };

struct Expression {
  std::string text;
  Binding binding = Binding::Primary;
};

Expression call(std::string_view function, const std::vector<Expression>& arguments);
Expression prefix(std::string_view op, const Expression& operand);
Expression infix(const Expression& left, std::string_view op, const Expression& right);

/// Has exactly the literal's type and bits.
Expression constant(graph::Literal literal);

/// "f32", "Vec<bf16, 8>".
std::string type_name(ir::Type type);

/// A value of the kernel. A vector with one scalar in every lane is kept as that scalar, which most helpers
/// accept.
struct Operand {
  Expression expression;
  ir::Type type;
  bool is_splat = false;

  bool is_scalar() const { return is_splat || type.lanes == 1; }

  /// An expression of the type itself.
  Expression whole() const;
};

}  // namespace surefuse::emit
