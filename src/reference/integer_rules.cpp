// The elementwise operations on integers and bools.
#include "reference/rule.h"
#include "support/error.h"

namespace surefuse::reference {
namespace {

using graph::Op;
__extension__ using Int128 = __int128;

/// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
std::uint32_t philox(std::uint64_t key, std::uint64_t counter) {
  const auto high = [](std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32); };
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  std::array<std::uint32_t, 4> state{low(counter / 4), high(counter / 4), 0, 0};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * state[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * state[2];
    state = {high(second) ^ state[1] ^ (low(key) + round * 0x9E3779B9), low(second),
             high(first) ^ state[3] ^ (high(key) + round * 0xBB67AE85), low(first)};
  }
  return state[counter % 4];
}

std::uint64_t wrapping_power(Key base, Key exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t power = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto rest = static_cast<std::uint64_t>(exponent); rest != 0; rest /= 2, square *= square) {
    if (rest % 2 == 1) power *= square;
  }
  return power;
}

class IntegerRule final : public Rule {
 public:
  IntegerRule(Op op, int arity, DType operand, DType result) : Rule(arity, operand, result), op_(op) {}

 private:
  /// The result before it wraps.
  Int128 value(Key a, Key b) const {
    const bool shifts_out = b < 0 || b >= 8 * operand().bytes();
    switch (op_) {
      case Op::Neg: return -Int128{a};
      case Op::Abs: return a < 0 ? -Int128{a} : a;
      case Op::Not: return Int128{operand().lowest()} + operand().highest() - a;
      case Op::Floor:
      case Op::Ceil:
      case Op::Trunc:
      case Op::Round: return a;
      case Op::Add: return Int128{a} + b;
      case Op::Sub: return Int128{a} - b;
      case Op::Mul: return Int128{a} * b;
      case Op::Div: return b == 0 ? 0 : Int128{a} / b;
      case Op::Fmod: return b == 0 ? 0 : Int128{a} % b;
      case Op::Pow: return wrapping_power(a, b);
      case Op::Maximum: return std::max(a, b);
      case Op::Minimum: return std::min(a, b);
      case Op::And: return a & b;
      case Op::Or: return a | b;
      case Op::Xor: return a ^ b;
      case Op::ShiftLeft: return shifts_out ? 0 : Int128{a} * (Int128{1} << b);
      case Op::ShiftRight: return a >> (shifts_out ? 63 : b);
      case Op::Philox: return philox(a, b);
      default: internal_error("'{}' is not an operation on integers", graph::name_of(op_));
    }
  }

  Cell at(Key a, Key b, Key /*c*/) const override {
    return result().exactly(result().key(static_cast<std::uint64_t>(value(a, b))));
  }

  bool is_monotonic(const Cell& b) const {
    if (op_ == Op::ShiftLeft || op_ == Op::ShiftRight) return b.is_discrete();
    return op_ != Op::Fmod && op_ != Op::Pow && op_ != Op::And && op_ != Op::Or && op_ != Op::Xor &&
           op_ != Op::Philox;
  }

  bool may_wrap(const Cell& a, const Cell& b) const {
    if (op_ == Op::Div) return a.low == result().lowest() && b.allows_number(-1);
    for (const Key left : {a.low, a.high}) {
      for (const Key right : {b.low, b.high}) {
        const Int128 corner = value(left, right);
        if (corner < result().lowest() || corner > result().highest()) return true;
      }
    }
    return false;
  }

  Cell between(Cell tried, const Operands& operands) const override {
    const Cell& a = operands[0];
    const Cell& b = operands[1];
    if (is_monotonic(b) && !may_wrap(a, b)) return tried;
    if (op_ == Op::Fmod && b.low >= 0) {
      const Key most = std::max<Key>(b.high - 1, 0);
      return {tried.ideal, std::clamp<Key>(a.low, -most, 0), std::clamp<Key>(a.high, 0, most)};
    }
    if (op_ == Op::And && (a.low >= 0 || b.low >= 0)) return {tried.ideal, 0, b.low >= 0 ? b.high : a.high};
    return result().anything(tried.ideal);
  }

  Op op_;
};

}  // namespace

std::unique_ptr<Rule> make_integer_rule(Op op, int arity, DType operand, DType result) {
  return std::make_unique<IntegerRule>(op, arity, operand, result);
}

}  // namespace surefuse::reference
