#include "graph/functions.h"

#include <algorithm>
#include <charconv>

#include "graph/functions/call.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "support/error.h"
#include "support/suggest.h"

namespace surefuse::graph {
namespace {

Argument parse_default(std::string_view text) {
  if (auto named = find_named_constant(text)) return *named;
  const char* const end = text.data() + text.size();
  if (std::int64_t whole = 0; std::from_chars(text.data(), end, whole).ptr == end) return Expr(whole);
  double real = 0;
  invariant(std::from_chars(text.data(), end, real).ptr == end, "a default is a constant");
  return Argument::real(real);
}

Function::Parameter parse_parameter(std::string_view text) {
  const std::size_t mark = text.find_first_of("=:");
  Function::Parameter parameter{std::string(text.substr(0, mark))};
  if (mark == std::string_view::npos) return parameter;
  parameter.takes_word = text[mark] == ':';
  const std::string_view fallback = text.substr(mark + 1);
  if (fallback.empty()) return parameter;
  parameter.fallback = parameter.takes_word ? Argument::Word{std::string(fallback)} : parse_default(fallback);
  return parameter;
}

std::vector<std::string> parameter_names(const Function& function) {
  std::vector<std::string> names;
  names.reserve(function.parameters.size());
  for (const Function::Parameter& parameter : function.parameters) names.push_back(parameter.name);
  return names;
}

std::string spell_signature(const Function& function) {
  return formatted("{}({})", function.name, join(parameter_names(function), ", "));
}

/// One argument for each parameter, by Python's rules.
std::vector<Argument> bind(const Function& function, std::span<const Argument> positional,
                           std::span<const Keyword> keywords) {
  const std::vector<Function::Parameter>& parameters = function.parameters;
  if (positional.size() > parameters.size()) {
    fail("too many arguments for {}: it got {}", spell_signature(function), positional.size());
  }
  std::vector<const Argument*> given(parameters.size());
  for (std::size_t i = 0; i < positional.size(); ++i) given[i] = &positional[i];
  for (const Keyword& keyword : keywords) {
    const Argument*& slot = given[find_parameter(function, keyword.name)];
    if (slot != nullptr) fail("{} got '{}' twice", spell_signature(function), keyword.name);
    slot = &keyword.value;
  }
  std::vector<Argument> arguments;
  arguments.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::optional<Argument>& fallback = parameters[i].fallback;
    if (given[i] == nullptr && !fallback)
      fail("{} needs '{}'", spell_signature(function), parameters[i].name);
    arguments.push_back(given[i] != nullptr ? *given[i] : *fallback);
  }
  return arguments;
}

/// "add f32[M, N] and f32[K]" or "apply softmax to f32[M]": the required arguments tell which call is meant.
std::string describe_attempt(const Builder& builder, const Function& function,
                             std::span<const Argument> arguments) {
  std::vector<std::string> operands;
  for (std::size_t i = 0; i < arguments.size() && !function.parameters[i].fallback; ++i) {
    operands.push_back(describe(builder, arguments[i]));
  }
  if (function.name == "index") return "index " + operands.front();
  const std::string list = join(operands, " and ");
  constexpr std::pair<std::string_view, std::string_view> kVerbs[] = {
      {"add", "add"}, {"sub", "subtract"}, {"mul", "multiply"}, {"div", "divide"}, {"neg", "negate"}};
  for (const auto& [name, verb] : kVerbs) {
    if (function.name == name) return formatted("{} {}", verb, list);
  }
  return is_comparison(function.op) ? "compare " + list : formatted("apply {} to {}", function.name, list);
}

}  // namespace

Function::Function(std::string_view name, std::string_view signature, Body body, Op op)
    : name(name), body(body), op(op) {
  for (std::size_t start = 0; start < signature.size();) {
    const std::size_t end = std::min(signature.find(' ', start), signature.size());
    parameters.push_back(parse_parameter(signature.substr(start, end - start)));
    start = end + 1;
  }
}

const std::vector<Function>& functions() {
  static const std::vector<Function> kTable = [] {
    std::vector<Function> table;
    for (const auto section :
         {elementwise_functions, activation_functions, reduction_functions, attention_functions,
          view_functions, indexing_functions, sorting_functions, creation_functions}) {
      for (Function& function : section()) table.push_back(std::move(function));
    }
    std::sort(table.begin(), table.end(),
              [](const Function& a, const Function& b) { return a.name < b.name; });
    return table;
  }();
  return kTable;
}

const Function& find_function(std::string_view name) {
  const std::vector<Function>& table = functions();
  const auto found = std::partition_point(table.begin(), table.end(),
                                          [&](const Function& function) { return function.name < name; });
  if (found != table.end() && found->name == name) return *found;
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const Function& function : table) names.push_back(function.name);
  fail("there is no function '{}'{}", name, suggestion(name, names));
}

std::size_t find_parameter(const Function& function, std::string_view name) {
  for (std::size_t i = 0; i < function.parameters.size(); ++i) {
    if (function.parameters[i].name == name) return i;
  }
  fail("{} has no parameter '{}'{}", spell_signature(function), name,
       suggestion(name, parameter_names(function)));
}

Argument call(Builder& builder, std::string_view function, std::span<const Argument> positional,
              std::span<const Keyword> keywords) {
  const Function& callee = find_function(function);
  const std::vector<Argument> arguments = bind(callee, positional, keywords);
  const Builder::Checkpoint checkpoint = builder.checkpoint();
  try {
    if (auto folded = fold_numbers(builder, function, arguments)) return *folded;
    return callee.body(Call(builder, callee, arguments));
  } catch (const Error& error) {
    builder.roll_back(checkpoint);
    fail("cannot {}: {}", describe_attempt(builder, callee, arguments), error.what());
  }
}

Value to_tensor(Builder& builder, const Argument& argument) {
  if (!argument.is_numeric()) fail("expected a tensor or a number, but got {}", describe(builder, argument));
  return convert(builder, argument, natural_dtype(argument));
}

}  // namespace surefuse::graph
