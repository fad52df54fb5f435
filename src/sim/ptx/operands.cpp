#include "sim/ptx/operands.h"

#include <bit>
#include <charconv>

#include "support/format.h"

namespace surefuse::sim::ptx {
namespace {

using Kind = Operand::Kind;

template <class T, class... Base>
T parse_digits(const Lexer& lexer, std::string_view digits, Base... base) {
  T value{};
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, value, base...);
  if (result.ec != std::errc() || result.ptr != end) lexer.expected("a number that fits 64 bits");
  return value;
}

Operand literal_at(const Lexer& lexer) {
  if (!lexer.at(Token::Kind::Number)) lexer.expected("a number");
  std::string_view text = lexer.peek().text;
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (prefix == 'f' || prefix == 'd') {
    if (text.size() != (prefix == 'f' ? 10 : 18)) lexer.expected("8 digits after 0f, or 16 after 0d");
    return {
        prefix == 'f' ? Kind::Float32 : Kind::Float64, {}, parse_digits<uint64_t>(lexer, text.substr(2), 16)};
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return {Kind::Float64, {}, std::bit_cast<uint64_t>(parse_digits<double>(lexer, text))};
  }
  if (text.back() == 'U') text.remove_suffix(1);
  if (prefix == 'x' || prefix == 'b') {
    return {Kind::Integer, {}, parse_digits<uint64_t>(lexer, text.substr(2), prefix == 'x' ? 16 : 2)};
  }
  return {Kind::Integer, {}, parse_digits<uint64_t>(lexer, text, text[0] == '0' ? 8 : 10)};
}

Operand parse_signed_literal(Lexer& lexer) {
  const bool negative = lexer.accept('-');
  const bool is_warp_size = lexer.at(Token::Kind::Word) && lexer.peek().text == "WARP_SZ";
  Operand literal = is_warp_size ? Operand{Kind::Integer, {}, 32} : literal_at(lexer);
  lexer.next();
  if (negative && literal.kind == Kind::Integer) literal.value = -literal.value;
  if (negative && literal.kind != Kind::Integer)
    literal.value ^= 1ULL << (literal.kind == Kind::Float32 ? 31 : 63);
  return literal;
}

uint64_t parse_factors(Lexer& lexer, uint64_t product) {
  while (lexer.accept('*')) product *= parse_signed_literal(lexer).value;
  return product;
}

/// Any number of `+ n` and `- n`, where `n` may be a product.
uint64_t parse_offset(Lexer& lexer) {
  uint64_t sum = 0;
  while (lexer.accept('+') || lexer.at('-')) sum += parse_factors(lexer, parse_signed_literal(lexer).value);
  return sum;
}

Operand parse_scalar(Lexer& lexer) {
  const bool negated = lexer.accept('!');
  if (lexer.at(Token::Kind::Word) && lexer.peek().text != "WARP_SZ") {
    Operand name{Kind::Name, std::string(lexer.next().text), 0, negated};
    if (lexer.at(Token::Kind::Dotted)) name.name += formatted(".{}", lexer.next().text);
    name.value = parse_offset(lexer);
    return name;
  }
  if (negated) lexer.expected("a predicate");
  if (!lexer.at(Token::Kind::Number) && !lexer.at(Token::Kind::Word) && !lexer.at('-'))
    lexer.expected("an operand");
  Operand literal = parse_signed_literal(lexer);
  if (literal.kind == Kind::Integer) {
    literal.value = parse_factors(lexer, literal.value);
    literal.value += parse_offset(lexer);
  }
  return literal;
}

template <class ParseItem>
Operand parse_items(Lexer& lexer, Kind kind, char closer, ParseItem parse_item) {
  Operand list{kind};
  if (kind == Kind::List && lexer.accept(closer)) return list;
  do {
    list.items.push_back(parse_item(lexer));
  } while (lexer.accept(','));
  lexer.expect(closer);
  return list;
}

Operand parse_scalar_or_list(Lexer& lexer) {
  if (lexer.accept('{')) return parse_items(lexer, Kind::List, '}', parse_scalar);
  if (lexer.accept('(')) return parse_items(lexer, Kind::List, ')', parse_scalar);
  return parse_scalar(lexer);
}

/// Variables that can be named in an initializer have equal generic and own addresses, so `generic(x)` is
/// `x`.
Operand parse_address_or_literal(Lexer& lexer) {
  Operand value = parse_scalar(lexer);
  if (value.name != "generic" || !lexer.accept('(')) return value;
  value = parse_scalar(lexer);
  lexer.expect(')');
  value.value += parse_offset(lexer);
  return value;
}

Initializer parse_initializer(Lexer& lexer) {
  Operand first = parse_address_or_literal(lexer);
  if (first.kind != Kind::Integer || first.value == 0 || !lexer.accept('(')) return {std::move(first)};
  Initializer byte{parse_address_or_literal(lexer), static_cast<uint32_t>(std::countr_zero(first.value))};
  lexer.expect(')');
  return byte;
}

}  // namespace

Operand parse_operand(Lexer& lexer) {
  if (lexer.accept('[')) return parse_items(lexer, Kind::Address, ']', parse_scalar_or_list);
  Operand first = parse_scalar_or_list(lexer);
  if (!lexer.accept('|')) return first;
  Operand pair{Kind::Pair};
  pair.items = {std::move(first), parse_scalar(lexer)};
  return pair;
}

uint64_t parse_count(Lexer& lexer, uint64_t largest) {
  const Operand count = literal_at(lexer);
  if (count.kind != Kind::Integer || count.value > largest)
    lexer.expected(formatted("an integer up to {}", largest));
  lexer.next();
  return count.value;
}

std::vector<Initializer> parse_initializers(Lexer& lexer) {
  std::vector<Initializer> values;
  size_t depth = 0;
  do {
    while (lexer.accept('{')) ++depth;
    if (!lexer.at('}')) values.push_back(parse_initializer(lexer));
    while (depth > 0 && lexer.accept('}')) --depth;
    if (depth > 0) lexer.expect(',');
  } while (depth > 0);
  return values;
}

}  // namespace surefuse::sim::ptx
