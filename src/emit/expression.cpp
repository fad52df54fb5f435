#include "emit/expression.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "support/format.h"

namespace surefuse::emit {
namespace {

Binding binding_of(std::string_view op) {
  if (op == "*" || op == "/") return Binding::Product;
  if (op == "+" || op == "-") return Binding::Sum;
  if (op == "<" || op == "<=" || op == "==" || op == "!=") return Binding::Comparison;
  return op == "&&" ? Binding::Conjunction : Binding::Other;
}

std::string enclosed_if(bool needed, const Expression& expression) {
  return needed ? "(" + expression.text + ")" : expression.text;
}

Expression number(std::string text) {
  const Binding binding = text[0] == '-' ? Binding::Prefix : Binding::Primary;
  return {std::move(text), binding};
}

Expression integer_constant(graph::Literal literal) {
  const std::int64_t value = literal.integer();
  if (size_of(literal.dtype) < 4) return {formatted("{}({})", name_of(literal.dtype), value)};
  const bool is_wide = literal.dtype == DType::I64;
  const std::string_view suffix = is_wide ? "LL" : "";
  // The least value has no literal, since its magnitude does not fit.
  const std::int64_t least =
      is_wide ? std::numeric_limits<std::int64_t>::min() : std::numeric_limits<std::int32_t>::min();
  if (value == least) return {formatted("{}{} - 1", value + 1, suffix), Binding::Sum};
  return number(formatted("{}{}", value, suffix));
}

/// The fewest digits that give the float back, even through a compiler that reads them as a double first.
std::string digits_of(float value) {
  const std::string shortest = formatted("{}", value);
  double read = 0;
  std::from_chars(shortest.data(), shortest.data() + shortest.size(), read);
  return static_cast<float>(read) == value ? shortest : formatted("{:.9g}", value);
}

Expression float_constant(graph::Literal literal) {
  const std::string_view type = name_of(literal.dtype);
  if (graph::is_narrow_float(literal.dtype)) return {formatted("{}({:#x})", type, literal.bits)};
  const bool is_wide = literal.dtype == DType::F64;
  const double value = literal.real();
  const int kind = is_wide ? std::fpclassify(value) : std::fpclassify(static_cast<float>(value));
  if (kind == FP_INFINITE) return number(formatted("{}infinity<{}>()", value < 0 ? "-" : "", type));
  if (kind == FP_NAN || kind == FP_SUBNORMAL) {
    return {formatted("reinterpret<{}>({:#x}{})", type, literal.bits, is_wide ? "ULL" : "U")};
  }
  std::string text = is_wide ? formatted("{}", value) : digits_of(static_cast<float>(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return number(is_wide ? text : text + "f");
}

}  // namespace

Expression call(std::string_view function, const std::vector<Expression>& arguments) {
  return {formatted("{}({})", function, join(arguments, ", ", [](const Expression& e) { return e.text; }))};
}

Expression prefix(std::string_view op, const Expression& operand) {
  return {std::string(op) + enclosed_if(operand.binding != Binding::Primary, operand), Binding::Prefix};
}

Expression infix(const Expression& left, std::string_view op, const Expression& right) {
  const Binding binding = binding_of(op);
  // Compilers warn of comparisons and bitwise operators that lean on precedence, and of `!a == b`.
  const bool chains = binding != Binding::Comparison && binding != Binding::Other;
  const auto is_loose = [&](const Expression& side) {
    if (binding == Binding::Other) return side.binding > Binding::Prefix;
    return chains ? side.binding > binding : side.binding >= binding || side.text[0] == '!';
  };
  return {formatted("{} {} {}", enclosed_if(is_loose(left), left), op,
                    enclosed_if(is_loose(right) || right.binding == binding, right)),
          binding};
}

Expression constant(graph::Literal literal) {
  if (literal.dtype == DType::Bool) return {literal.bits != 0 ? "true" : "false"};
  return graph::is_float(literal.dtype) ? float_constant(literal) : integer_constant(literal);
}

std::string type_name(ir::Type type) {
  const std::string_view element = name_of(type.dtype);
  return type.lanes == 1 ? std::string(element) : formatted("Vec<{}, {}>", element, type.lanes);
}

Expression Operand::whole() const {
  return is_splat && type.lanes > 1 ? call(formatted("splat<{}>", type.lanes), {expression}) : expression;
}

}  // namespace surefuse::emit
