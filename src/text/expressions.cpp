#include "text/expressions.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "support/error.h"
#include "support/suggest.h"
#include "text/spellings.h"

namespace surefuse::text {
namespace {

using graph::Argument;
using graph::Expr;

const Operator* find_operator(std::span<const Operator> operators, const Token& token) {
  if (token.kind != Token::Kind::Punctuation) return nullptr;
  for (const Operator& candidate : operators) {
    if (token.is(candidate.symbol)) return &candidate;
  }
  return nullptr;
}

template <class Number, class... Base>
Number convert_digits(std::string_view spelling, std::string_view digits, Base... base) {
  Number number{};
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base...);
  if (stop != end || error == std::errc::invalid_argument)
    fail("'{}' is not a number", spelling.substr(0, 40));
  if (error != std::errc()) fail("this number does not fit in 64 bits");
  return number;
}

Argument number_of(const Token& token, bool negated) {
  std::string digits(token.text);
  std::erase(digits, '_');
  if (token.kind == Token::Kind::Real) {
    const auto real = convert_digits<double>(token.text, digits);
    return Argument::real(negated ? -real : real);
  }
  if (!digits.starts_with("0x") && !digits.starts_with("0X")) {
    return Expr(convert_digits<std::int64_t>(token.text, negated ? "-" + digits : digits));
  }
  // Hexadecimal is for bit patterns, so it may set the sign bit.
  const auto bits = convert_digits<std::uint64_t>(token.text, digits.substr(2), 16);
  return Expr(static_cast<std::int64_t>(negated ? 0 - bits : bits));
}

bool is_number(const Token& token) {
  return token.kind == Token::Kind::Integer || token.kind == Token::Kind::Real;
}

}  // namespace

void Scope::check_unused(const Token& name) const {
  if (name.kind == Token::Kind::Name) lexer_.at(name, [&] { graph::check_name(name.text); });
  if (const auto found = definitions_.find(name.text); found != definitions_.end()) {
    lexer_.fail_at(name, formatted("'{}' is already defined, on line {}", name.text, found->second.line));
  }
}

void Scope::define(const Token& name, Argument value) {
  check_unused(name);
  definitions_.emplace(name.text, Definition{std::move(value), name.line});
}

const Argument* Scope::find(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found != definitions_.end() ? &found->second.value : nullptr;
}

const Argument& Scope::look_up(const Token& name) const {
  if (const Argument* value = find(name.text)) return *value;
  std::vector<std::string> names{"true", "false", "None", "inf", "nan"};
  for (const auto& definition : definitions_) names.emplace_back(definition.first);
  lexer_.fail_at(name, formatted("'{}' is not defined{}", name.text, suggestion(name.text, names)));
}

Argument ExpressionReader::apply(const Token& token, std::string_view function,
                                 const std::vector<Argument>& operands) {
  return lexer_.at(token, [&] { return graph::call(builder_, function, operands); });
}

Argument ExpressionReader::read(int precedence) {
  if (nesting_++ > kMaxNesting) {
    lexer_.fail_at(lexer_.peek(), formatted("expressions may nest at most {} deep", kMaxNesting));
  }
  Argument left = read_prefixed();
  bool has_compared = false;
  for (const Operator* infix = nullptr; (infix = find_operator(kBinaryOperators, lexer_.peek())) != nullptr &&
                                        infix->precedence >= precedence;) {
    const Token token = lexer_.take();
    if (infix->precedence == kComparisonPrecedence && std::exchange(has_compared, true)) {
      lexer_.fail_at(token, "comparisons do not chain: write (a < b) & (b < c)");
    }
    // `**` groups to the right, and takes a signed exponent.
    const Argument right = read(std::min(infix->precedence + 1, kUnaryPrecedence));
    left = apply(token, infix->function, {left, right});
  }
  --nesting_;
  return left;
}

Argument ExpressionReader::read_prefixed() {
  if (lexer_.take_if("+")) return read(kUnaryPrecedence);
  if (const Operator* prefix = find_operator(kUnaryOperators, lexer_.peek())) {
    const Token token = lexer_.take();
    // The least integer has no positive twin, so the sign is read with the digits.
    if (token.is("-") && is_number(lexer_.peek()) && !lexer_.peek_second().is("**")) return read_number(true);
    return apply(token, prefix->function, {read(kUnaryPrecedence)});
  }
  Argument value = read_primary();
  while (lexer_.peek().is("[")) {
    const Token bracket = lexer_.take();
    std::vector<Argument> items;
    read_items("]", [&] { items.push_back(read_index_item()); });
    value = apply(bracket, "index", {value, lexer_.at(bracket, [&] { return Argument::list(items); })});
  }
  if (lexer_.peek().is(".") && lexer_.peek_second().kind == Token::Kind::Name) {
    lexer_.fail_at(lexer_.peek(),
                   formatted("values have no methods: write {}(x, ...)", lexer_.peek_second().text));
  }
  return value;
}

Argument ExpressionReader::read_primary() {
  const Token& token = lexer_.peek();
  if (is_number(token)) return read_number(false);
  if (token.kind == Token::Kind::Name && lexer_.peek_second().is("(")) return read_call();
  if (token.kind == Token::Kind::Name || token.kind == Token::Kind::Temporary) return read_name();
  if (token.is("(") || token.is("[")) return read_bracketed();
  lexer_.fail_expected("a value");
}

Argument ExpressionReader::read_number(bool negated) {
  const Token token = lexer_.take();
  return lexer_.at(token, [&] { return number_of(token, negated); });
}

Argument ExpressionReader::read_name() {
  const Token name = lexer_.take();
  if (auto constant = graph::find_named_constant(name.text)) return *constant;
  if (declaring_ && scope_.find(name.text) == nullptr) return declare_symbol(name);
  return scope_.look_up(name);
}

/// A list, a tuple (which is a list too), or one value in parentheses.
Argument ExpressionReader::read_bracketed() {
  const Token bracket = lexer_.take();
  bool is_list = bracket.is("[");
  std::vector<Argument> items;
  read_items(is_list ? "]" : ")", [&] {
    items.push_back(read());
    is_list = is_list || lexer_.peek().is(",");
  });
  if (!is_list && items.size() == 1) return items.front();
  return lexer_.at(bracket, [&] { return Argument::list(std::move(items)); });
}

Argument ExpressionReader::read_call() {
  const Token name = lexer_.take();
  const graph::Function& function = *lexer_.at(name, [&] { return &graph::find_function(name.text); });
  lexer_.expect("(");
  std::vector<Argument> positional;
  std::vector<graph::Keyword> keywords;
  read_items(")", [&] {
    const Token first = lexer_.peek();
    const bool is_named = first.kind == Token::Kind::Name && lexer_.peek_second().is("=");
    if (!is_named && !keywords.empty()) {
      lexer_.fail_at(first, "an argument without a name cannot follow one with a name");
    }
    std::size_t parameter = positional.size();
    if (is_named) {
      parameter = lexer_.at(first, [&] { return graph::find_parameter(function, first.text); });
      lexer_.take();
      lexer_.take();
    }
    const bool is_word = parameter < function.parameters.size() && function.parameters[parameter].takes_word;
    Argument value = is_word ? read_word() : read();
    if (is_named) {
      keywords.push_back({std::string(first.text), std::move(value)});
    } else {
      positional.push_back(std::move(value));
    }
  });
  return lexer_.at(name, [&] { return graph::call(builder_, name.text, positional, keywords); });
}

/// A word is never looked up, so `approximate=tanh` works beside a value called `tanh`.
Argument ExpressionReader::read_word() {
  const Token token = lexer_.peek();
  if (token.kind == Token::Kind::String) return Argument::Word{lexer_.take().unquoted()};
  if (token.kind != Token::Kind::Name || graph::find_named_constant(token.text)) return read();
  lexer_.take();
  return Argument::Word{std::string(token.text)};
}

Argument ExpressionReader::read_index_item() {
  if (lexer_.take_if("...")) return Argument::Ellipsis{};
  const auto at_bound = [&] {
    return !lexer_.peek().is(":") && !lexer_.peek().is(",") && !lexer_.peek().is("]");
  };
  const auto read_bound = [&](const Token& token, const Argument& bound) -> std::optional<Expr> {
    if (bound.is_none()) return std::nullopt;
    if (bound.as<Expr>() != nullptr) return *bound.as<Expr>();
    lexer_.fail_at(token, "a slice's bound must be an integer or a size, not " + describe(builder_, bound));
  };
  const Token first = lexer_.peek();
  Argument start = first.is(":") ? Argument() : read();
  if (!lexer_.take_if(":")) return start;
  Argument::Range range{read_bound(first, start)};
  if (const Token second = lexer_.peek(); at_bound()) range.stop = read_bound(second, read());
  if (lexer_.take_if(":") && at_bound()) range.step = read_integer();
  return range;
}

Expr ExpressionReader::read_size(int precedence) {
  const Token first = lexer_.peek();
  const Argument value = read(precedence);
  if (value.as<Expr>() == nullptr) {
    lexer_.fail_at(first, "expected an integer or a size, but found " + describe(builder_, value));
  }
  return *value.as<Expr>();
}

std::int64_t ExpressionReader::read_integer() {
  const Token first = lexer_.peek();
  const Argument value = read();
  if (!value.integer()) lexer_.fail_at(first, "expected an integer, but found " + describe(builder_, value));
  return *value.integer();
}

graph::Shape ExpressionReader::read_declared_shape() {
  if (!lexer_.take_if("[")) lexer_.fail_expected("a shape, such as [M, N] or []");
  graph::Shape shape;
  declaring_ = true;
  read_items("]", [&] { shape.push_back(read_size()); });
  declaring_ = false;
  return shape;
}

Expr ExpressionReader::declare_symbol(const Token& name) {
  scope_.check_unused(name);
  Expr symbol = lexer_.at(name, [&] { return builder_.symbol(name.text); });
  scope_.define(name, symbol);
  return symbol;
}

}  // namespace surefuse::text
