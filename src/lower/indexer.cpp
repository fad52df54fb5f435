#include "lower/indexer.h"

#include <algorithm>
#include <bit>
#include <set>

#include "support/integers.h"

namespace surefuse::lower {

using graph::Compound;
using graph::Term;
using graph::Variable;

namespace {

Expr replaced(const Expr& expr, Variable variable, const Expr& replacement) {
  return graph::substitute(expr, [&](Variable each) { return each == variable ? replacement : Expr(each); });
}

/// The division of coordinates that the expression adds to a polynomial, if it has one.
const graph::Atom* added_division(const Expr& expr) {
  for (const Term& term : expr.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1) continue;
    const graph::Atom& atom = term.factors.front();
    if (atom.compound && atom.compound->kind == Compound::Kind::FloorDiv && !fuse::is_size(Expr(atom)))
      return &atom;
  }
  return nullptr;
}

}  // namespace

Indexer::Indexer(Builder& builder, const schedule::SizeClass& sizes, bool division_is_slow)
    : builder_(builder),
      sizes_(sizes),
      dtype_(sizes.wide_index ? DType::I64 : DType::I32),
      inverts_(division_is_slow && !sizes.wide_index) {
  ranges_ = [this](Variable variable) {
    return variable.kind == Variable::Kind::Symbol ? fuse::Interval() : intervals_.at(variable.id);
  };
  for (const auto& [product, multiple] : sizes.multiples) {
    if (const auto symbol = product.variable()) symbol_multiples_[symbol->id] = multiple;
  }
  // Rewriting a symbol would hide what is known about a product that has it.
  for (const auto& [product, multiple] : sizes.multiples) {
    if (product.variable()) continue;
    for (const Variable symbol : graph::variables_of(product)) symbol_multiples_.erase(symbol.id);
  }
}

Expr Indexer::variable(Value value, std::int64_t count) {
  if (count == 1) return 0;
  // One value may be two coordinates, of which only one is known to be small.
  fuse::Interval& range = intervals_.try_emplace(value, fuse::Interval{0, 0}).first->second;
  range.high = std::max(range.high, count == fuse::kUnbounded ? count : count - 1);
  return Expr::axis(value);
}

Expr Indexer::lane(int lanes) {
  return lanes == 1 ? 0 : variable(builder_.pure({ir::Opcode::LaneIndex, {dtype_, lanes}}), lanes);
}

int Indexer::lanes_of(const Expr& expr) const {
  int lanes = 1;
  for (const Variable variable : graph::variables_of(expr)) {
    if (variable.kind == Variable::Kind::Axis) lanes = std::max(lanes, builder_.lanes_of(variable.id));
  }
  return lanes;
}

Expr Indexer::simplified(const Expr& expr) const {
  // With N written as 8 * (N / 8), a row of N / 8 vectors cancels against a stride of N.
  const auto in_vectors = [&](Variable variable) {
    const auto multiple = symbol_multiples_.find(variable.id);
    if (variable.kind != Variable::Kind::Symbol || multiple == symbol_multiples_.end()) return Expr(variable);
    return multiple->second * graph::floor_div(Expr(variable), multiple->second);
  };
  return fuse::simplify(rejoined(symbol_multiples_.empty() ? expr : graph::substitute(expr, in_vectors)),
                        ranges_);
}

std::pair<Expr, Expr> Indexer::divide(const Expr& dividend, const Expr& divisor) {
  const Expr whole = simplified(dividend);
  const Expr length = simplified(divisor);
  Expr quotient = simplified(graph::floor_div(whole, length));
  Expr remainder = whole - quotient * length;
  // Simplifying may have left out the low part of both, such as the lane.
  if (const graph::Atom* atom = added_division(quotient)) {
    const Expr written(*atom);
    const Compound& rest = *written.terms().front().factors.front().compound;
    if (const std::optional<Expr> granule = graph::exact_div(length, rest.right)) {
      const Division division = add_division(rest.left, rest.right);
      remainder = remainder + *granule * (Expr(division.remainder) - (rest.left - rest.right * written));
      quotient = quotient - written + Expr(division.quotient);
    } else {
      const Division division = add_division(whole, length);
      return {Expr(division.quotient), Expr(division.remainder)};
    }
  }
  return {quotient, simplified(remainder)};
}

Indexer::Division Indexer::add_division(const Expr& dividend, const Expr& divisor) {
  const auto define = [&](Value value, const Expr& meaning) {
    intervals_.try_emplace(value, range_of(meaning));
    if (is_unrolled(meaning)) unrolled_.insert(value);
    return Variable{Variable::Kind::Axis, value};
  };
  const Value whole = floor_quotient(dividend, divisor);
  const Variable quotient = define(whole, graph::floor_div(dividend, divisor));
  const Value rest = builder_.apply(Op::Sub, {value(dividend), value(divisor * Expr(quotient))});
  const Variable remainder = define(rest, graph::floor_mod(dividend, divisor));
  intervals_[rest] = {0, range_of(divisor - 1).high};
  return divisions_.emplace_front(Division{dividend, divisor, quotient, remainder});
}

Expr Indexer::rejoined(Expr expr) const {
  for (const Division& division : divisions_) {
    // Under a division, a minimum or a maximum, a multiple of the dividend could overflow.
    if (!graph::mentions(expr, division.remainder) || !fuse::linear_coefficient(expr, division.remainder))
      continue;
    const Expr rest = division.dividend - division.divisor * Expr(division.quotient);
    if (Expr joined = replaced(expr, division.remainder, rest); !graph::mentions(joined, division.quotient))
      expr = std::move(joined);
  }
  return expr;
}

Expr Indexer::Division::expanded(Expr expr) const {
  if (graph::mentions(expr, remainder)) expr = replaced(expr, remainder, graph::floor_mod(dividend, divisor));
  if (graph::mentions(expr, quotient)) expr = replaced(expr, quotient, graph::floor_div(dividend, divisor));
  return expr;
}

Expr Indexer::expanded(Expr expr) const {
  for (const Division& division : divisions_) expr = division.expanded(std::move(expr));
  return expr;
}

Expr Indexer::with_lanes_expanded(Expr expr) const {
  for (const Division& division : divisions_) {
    const std::int64_t divisor = division.divisor.constant().value_or(0);
    if (divisor > 1 && builder_.lanes_of(division.quotient.id) % divisor == 0)
      expr = division.expanded(std::move(expr));
  }
  return expr;
}

void Indexer::sort_outermost_first(std::vector<Value>& values) const {
  const auto place = [&](Value value) {
    return std::pair(builder_.lanes_of(value), builder_.depth_of(value));
  };
  std::stable_sort(values.begin(), values.end(), [&](Value a, Value b) { return place(a) < place(b); });
}

std::pair<Value, Value> Indexer::inverse_of(const Expr& divisor) {
  const auto known = std::find(divisors_.begin(), divisors_.end(), divisor);
  if (known != divisors_.end()) return inverses_[known - divisors_.begin()];
  const std::string name = "divisor" + std::to_string(divisors_.size());
  divisors_.push_back(divisor);
  const Value inverse = builder_.add_parameter(name + "_inverse", dtype_);
  return inverses_.emplace_back(inverse, builder_.add_parameter(name + "_shift", dtype_));
}

Inverse invert(std::int64_t divisor) {
  const auto d = static_cast<std::uint64_t>(std::max<std::int64_t>(divisor, 1));
  const int shift = static_cast<int>(std::bit_width(d - 1));
  return {static_cast<std::int32_t>((((std::uint64_t{1} << shift) - d) << 32) / d + 1), shift};
}

Value Indexer::floor_quotient(const Expr& numerator, const Expr& divisor) {
  // Consecutive lanes pass at most one multiple of a long divisor, so they share one division.
  const std::optional<AlongLanes> line = along_lanes(numerator);
  if (line && line->step == 1 && range_of(divisor).low >= line->lanes) {
    const Expr first = graph::floor_div(line->rest, divisor);
    const Value passes =
        builder_.apply(Op::LessEqual, {value((first + 1) * divisor - line->rest), value(lane(line->lanes))});
    const Value before = value(first);
    return builder_.where(passes, value(first + 1), before);
  }
  const Value top = value(numerator);
  const auto divided = [&](Value dividend) {
    const bool is_known = fuse::is_size(divisor) && !divisor.constant() && !fuse::is_size(numerator);
    if (!inverts_ || !is_known || builder_.lanes_of(dividend) > 1)
      return builder_.quotient(dividend, value(divisor));
    const auto [inverse, shift] = inverse_of(divisor);
    return builder_.pure({ir::Opcode::Quotient, {dtype_}, {dividend, inverse, shift}});
  };
  if (range_of(numerator).low >= 0) return divided(top);
  if (const std::int64_t constant = divisor.constant().value_or(0); is_power_of_two(constant)) {
    const int bits = std::countr_zero(static_cast<std::uint64_t>(constant));
    return builder_.apply(Op::ShiftRight, {top, builder_.integer(dtype_, bits)});
  }
  // Below zero, floor(a / b) is ~(~a / b).
  const Value sign = builder_.apply(Op::ShiftRight, {top, builder_.integer(dtype_, 8 * size_of(dtype_) - 1)});
  return builder_.apply(Op::Xor, {divided(builder_.apply(Op::Xor, {top, sign})), sign});
}

Value Indexer::value(const graph::Atom& atom) {
  if (!atom.compound)
    return atom.variable.kind == Variable::Kind::Symbol ? symbols_[atom.variable.id] : atom.variable.id;
  const Compound& compound = *atom.compound;
  if (compound.kind == Compound::Kind::FloorDiv) return floor_quotient(compound.left, compound.right);
  return builder_.apply(compound.kind == Compound::Kind::Min ? Op::Minimum : Op::Maximum,
                        {value(compound.left), value(compound.right)});
}

Value Indexer::product(Term term) {
  std::vector<Value> factors;
  for (graph::Atom& atom : term.factors) {
    for (const auto& [symbol, multiple] : symbol_multiples_) {
      if (term.coefficient % multiple != 0 || Expr(atom) != graph::floor_div(Expr::symbol(symbol), multiple))
        continue;
      atom = {{Variable::Kind::Symbol, symbol}};
      term.coefficient /= multiple;
    }
    factors.push_back(value(atom));
  }
  if (term.coefficient != 1 || factors.empty())
    factors.insert(factors.begin(), builder_.integer(dtype_, term.coefficient));
  sort_outermost_first(factors);
  Value result = factors.front();
  for (std::size_t i = 1; i < factors.size(); ++i) result = builder_.apply(Op::Mul, {result, factors[i]});
  return result;
}

Value Indexer::value(const Expr& expr) {
  if (const auto constant = expr.constant()) return builder_.integer(dtype_, *constant);
  std::vector<Value> terms;
  std::set<Value> subtracted;
  for (const Term& term : expr.terms()) {
    terms.push_back(product({term.factors, std::abs(term.coefficient)}));
    if (term.coefficient < 0) subtracted.insert(terms.back());
  }
  // What changes least often is added first, so that those sums leave the loops.
  std::stable_partition(terms.begin(), terms.end(), [&](Value term) { return !subtracted.contains(term); });
  sort_outermost_first(terms);
  Value sum = subtracted.contains(terms.front()) ? builder_.apply(Op::Neg, {terms.front()}) : terms.front();
  for (std::size_t i = 1; i < terms.size(); ++i) {
    sum = builder_.apply(subtracted.contains(terms[i]) ? Op::Sub : Op::Add, {sum, terms[i]});
  }
  return sum;
}

std::optional<Indexer::AlongLanes> Indexer::along_lanes(const Expr& expr) const {
  AlongLanes line{expr};
  for (const Variable variable : graph::variables_of(expr)) {
    if (variable.kind != Variable::Kind::Axis || builder_.lanes_of(variable.id) == 1) continue;
    const std::optional<Expr> step = fuse::linear_coefficient(expr, variable);
    const bool is_lane = builder_.kernel()[variable.id].opcode == ir::Opcode::LaneIndex;
    if (!is_lane || !step || !step->constant()) return std::nullopt;
    line = {expr - *step * Expr(variable), *step->constant(), builder_.lanes_of(variable.id)};
  }
  return line;
}

std::optional<std::vector<Expr>> Indexer::in_each_lane(const Expr& expr, int lanes) const {
  const Expr simple = simplified(expr);
  std::vector<Expr> each(lanes, simple);
  for (const Variable variable : graph::variables_of(simple)) {
    if (variable.kind != Variable::Kind::Axis || builder_.lanes_of(variable.id) == 1) continue;
    if (builder_.kernel()[variable.id].opcode != ir::Opcode::LaneIndex) return std::nullopt;
    for (int i = 0; i < lanes; ++i) each[i] = fuse::simplify(replaced(simple, variable, i), ranges_);
  }
  return each;
}

Expr Indexer::uniform(const Expr& condition) const {
  const std::optional<AlongLanes> line = along_lanes(condition);
  if (!line || std::abs(line->step) != 1) return condition;
  const Expr edge = line->step > 0 ? line->rest : line->rest + 1;
  return sizes_.multiple_of(edge) % line->lanes == 0 ? line->rest : condition;
}

std::optional<std::pair<Expr, Expr>> Indexer::for_all_and_any_lanes(const Expr& condition) const {
  const std::optional<AlongLanes> line = along_lanes(condition);
  if (!line) return std::nullopt;
  const Expr last = line->rest + line->step * (line->lanes - 1);
  return line->step < 0 ? std::pair(last, line->rest) : std::pair(line->rest, last);
}

std::optional<Expr> Indexer::start_of_run(const Expr& expr, std::int64_t multiple) const {
  const std::optional<AlongLanes> line = along_lanes(expr);
  if (!line || line->step != 1 || sizes_.multiple_of(line->rest) % multiple != 0) return std::nullopt;
  return line->rest;
}

bool Indexer::is_unrolled(const Expr& expr) const {
  return std::ranges::all_of(graph::variables_of(expr), [&](Variable variable) {
    return variable.kind == Variable::Kind::Axis && unrolled_.contains(variable.id);
  });
}

Expr Indexer::unrolled_part(const Expr& expr) const {
  std::vector<Term> terms = expr.terms();
  std::erase_if(terms, [&](const Term& term) { return !is_unrolled(Expr(std::vector{term})); });
  const Expr part(std::move(terms));
  return part.constant() ? 0 : part;
}

Value Indexer::offset_value(const Expr& offset) {
  const Expr displacement = unrolled_part(offset - fuse::constant_term(offset)) + fuse::constant_term(offset);
  if (displacement == 0 || displacement == offset) return value(offset);
  return builder_.pure(
      {ir::Opcode::ImmediateOffset, {dtype_}, {value(offset - displacement), value(displacement)}});
}

Value Indexer::mask(const Guards& conditions) {
  std::vector<Value> tests;
  for (const Expr& given : conditions) {
    const Expr condition = uniform(simplified(given));
    if (range_of(condition).low >= 0) continue;
    Expr subtracted;
    for (const Term& term : condition.terms()) {
      if (term.coefficient < 0 && !term.factors.empty()) subtracted = subtracted - Expr(std::vector{term});
    }
    // Unrolled tests then differ only in a constant.
    if (const Expr fixed = unrolled_part(condition); fixed != 0) subtracted = fixed - condition;
    tests.push_back(builder_.apply(Op::Less, {value(subtracted), value(condition + subtracted + 1)}));
  }
  sort_outermost_first(tests);
  Value all = kNone;
  for (const Value test : tests) all = builder_.both(all, test);
  return all;
}

Address Indexer::address(const Expr& offset, Value mask, int base_alignment, int lanes) {
  const Expr simple = simplified(offset);
  lanes = std::max({lanes, lanes_of(simple), builder_.lanes_of(mask)});
  const std::optional<AlongLanes> line = along_lanes(simple);
  if (lanes == 1) return {offset_value(simple), mask};
  if (!line || line->step != 1) return {builder_.splat(value(simple), lanes), mask, lanes};
  const int alignment = std::min<std::int64_t>({sizes_.multiple_of(line->rest), base_alignment, lanes});
  return {offset_value(line->rest), mask, lanes, alignment};
}

void Indexer::repeat(std::int64_t count, bool unrolled, const std::function<void(const Expr&)>& body) {
  if (count == 1) return body(0);
  const Value counter = builder_.open_loop(dtype_, "i");
  if (unrolled) unrolled_.insert(counter);
  body(variable(counter, count));
  builder_.close_loop(counter, builder_.integer(dtype_, count), unrolled ? ir::kUnrollAll : 1);
}

}  // namespace surefuse::lower
