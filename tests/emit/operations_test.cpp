// The exact operations, against the definitions in graph/ops.h written out in plain C++.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "emit/columns.h"
#include "testing/devices.h"

namespace surefuse::test {
namespace {

using graph::Literal;
using graph::Op;

std::uint64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : 1) : 0;
  if (exponent == 0) return 1;
  const std::uint64_t root = integer_power(base, exponent / 2);
  return root * root * (exponent % 2 != 0 ? base : 1);
}

std::int64_t integer_result(Op op, int width, std::int64_t a, std::int64_t b) {
  const std::uint64_t wrapping = a;
  const bool shifts_out = b < 0 || b >= width;
  switch (op) {
    case Op::Neg: return -wrapping;
    case Op::Abs: return a < 0 ? -wrapping : wrapping;
    case Op::Not: return width == 1 ? 1 - a : ~a;
    case Op::Add: return wrapping + b;
    case Op::Sub: return wrapping - b;
    case Op::Mul: return wrapping * b;
    case Op::Div: return b == 0 ? 0 : b == -1 ? -wrapping : a / b;
    case Op::Fmod: return b == 0 || b == -1 ? 0 : a % b;
    case Op::Pow: return integer_power(a, b);
    case Op::Maximum: return std::max(a, b);
    case Op::Minimum: return std::min(a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::ShiftLeft: return shifts_out ? 0 : wrapping << b;
    case Op::ShiftRight: return a >> (shifts_out ? 63 : b);
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    default: return a <= b;
  }
}

template <class Real>
Real float_result(Op op, Real a, Real b, Real c) {
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Fmod: return std::fmod(a, b);
    case Op::CopySign: return std::copysign(a, b);
    case Op::Maximum: return std::isunordered(a, b) ? NAN : a_is_less ? b : a;
    case Op::Minimum: return std::isunordered(a, b) ? NAN : a_is_less ? a : b;
    case Op::Fma: return std::fma(a, b, c);
    case Op::Equal: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    default: return a <= b;
  }
}

Literal expected(Op op, DType result, const std::vector<Literal>& operands) {
  const Literal a = operands[0];
  const Literal b = operands[operands.size() > 1 ? 1 : 0];
  const Literal c = operands.back();
  if (op == Op::Where) return a.bits != 0 ? b : c;
  if (op == Op::Bitcast || op == Op::Copy) return {result, a.bits};
  if (!graph::is_float(a.dtype)) {
    const int width = a.dtype == DType::Bool ? 1 : 8 * size_of(a.dtype);
    return Literal::of_integer(
        result, op == Op::Cast ? a.integer() : integer_result(op, width, a.integer(), b.integer()));
  }
  if (op == Op::Cast) return Literal::of_real(result, a.real());
  return Literal::of_real(result, a.dtype != DType::F64
                                      ? float_result<float>(op, a.real(), b.real(), c.real())
                                      : float_result(op, a.real(), b.real(), c.real()));
}

class Operations : public OnEachDevice {
 protected:
  /// A scalar, a part of a register or word, and several whole ones.
  std::vector<int> widths() const { return {1, 2, on_gpu_target() ? 8 : 16}; }

  void check(int lanes, const std::vector<Column>& inputs, const std::vector<Application>& applications) {
    const std::vector<Column> results = apply_all(device(), lanes, inputs, applications);
    for (std::size_t k = 0; k < results.size(); ++k) check_one(lanes, inputs, applications[k], results[k]);
  }

  static void check_one(int lanes, const std::vector<Column>& inputs, const Application& application,
                        const Column& result) {
    for (std::size_t i = 0; i < result.size(); ++i) {
      std::vector<Literal> operands;
      for (const int input : application.inputs) {
        operands.push_back(
            inputs[input][(application.splats >> operands.size() & 1) != 0 ? i - i % lanes : i]);
      }
      const Literal wanted = expected(application.op, application.result, operands);
      // What only moves bits keeps those of a NaN too, and a narrow float has one NaN to round to.
      const bool to_the_bit = application.op == Op::Where || application.op == Op::Bitcast ||
                              graph::is_narrow_float(wanted.dtype);
      ASSERT_TRUE(to_the_bit ? result[i] == wanted : same_value(result[i], wanted))
          << graph::name_of(application.op) << " from " << name_of(operands.back().dtype) << " to "
          << name_of(wanted.dtype) << " in " << lanes << " lanes, splats " << application.splats << std::hex
          << ": of " << operands[0].bits << " and " << operands.back().bits << " is " << result[i].bits
          << ", not " << wanted.bits;
    }
  }
};
SUREFUSE_ON_EACH_DEVICE(Operations);

constexpr std::size_t kPairs = 1024;  // more than any dtype has pairs of edge values

/// Adds two columns with every pair of edge values, and each operation on them.
void add_operations(DType dtype, const std::vector<Op>& unary, const std::vector<Op>& binary,
                    std::vector<Column>& inputs, std::vector<Application>& applications) {
  const std::vector<Literal> edges = edge_values(dtype);
  const int a = static_cast<int>(inputs.size());
  inputs.push_back(cycle(edges, kPairs));
  inputs.push_back(cycle(edges, kPairs, edges.size()));
  for (const Op op : unary) applications.push_back({op, dtype, {a}});
  for (const Op op : binary)
    applications.push_back({op, graph::is_comparison(op) ? DType::Bool : dtype, {a, a + 1}});
}

TEST_P(Operations, IntegersWrapAndNeverTrap) {
  for (const DType dtype : {DType::U8, DType::I8, DType::I16, DType::I32, DType::I64}) {
    std::vector<Column> inputs;
    std::vector<Application> applications;
    add_operations(
        dtype, {Op::Neg, Op::Abs, Op::Not},
        {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Fmod, Op::Pow, Op::Maximum, Op::Minimum, Op::And, Op::Or,
         Op::Xor, Op::ShiftLeft, Op::ShiftRight, Op::Equal, Op::NotEqual, Op::Less, Op::LessEqual},
        inputs, applications);
    for (const int lanes : {1, widths().back()}) check(lanes, inputs, applications);
  }
}

TEST_P(Operations, FloatsAreCorrectlyRounded) {
  std::vector<Column> inputs;
  std::vector<Application> applications;
  for (const DType dtype : {DType::F32, DType::F64}) {
    const int a = static_cast<int>(inputs.size());
    add_operations(dtype, {Op::Neg, Op::Abs, Op::Floor, Op::Ceil, Op::Trunc, Op::Round, Op::Sqrt},
                   {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Fmod, Op::CopySign, Op::Maximum, Op::Minimum,
                    Op::Equal, Op::NotEqual, Op::Less, Op::LessEqual},
                   inputs, applications);
    inputs.push_back(cycle(edge_values(dtype), kPairs, 3));
    applications.push_back({Op::Fma, dtype, {a, a + 1, a + 2}});
  }
  for (const int lanes : widths()) check(lanes, inputs, applications);
}

TEST_P(Operations, LogicFollowsItsTruthTables) {
  std::vector<Column> inputs;
  std::vector<Application> applications;
  add_operations(DType::Bool, {Op::Not, Op::Copy}, {Op::And, Op::Or, Op::Xor, Op::Equal, Op::NotEqual},
                 inputs, applications);
  for (const int lanes : widths()) check(lanes, inputs, applications);
}

bool has_cast(DType from, DType to) {
  if (graph::is_narrow_float(from) || graph::is_narrow_float(to))
    return from == DType::F32 || to == DType::F32;
  return !graph::is_float(from) || !graph::is_integer(to) || size_of(to) >= 4;
}

TEST_P(Operations, CastsBitcastsAndSelectionsCoverEveryDType) {
  std::vector<Column> inputs;
  std::vector<Application> applications;
  for (int from = 0; from < graph::kDTypeCount; ++from) {
    const auto source = static_cast<DType>(from);
    add_operations(source, {}, {}, inputs, applications);
    applications.push_back({Op::Where, source, {0, 2 * from, 2 * from + 1}});
    for (int to = 0; to < graph::kDTypeCount; ++to) {
      const auto target = static_cast<DType>(to);
      if (has_cast(source, target)) applications.push_back({Op::Cast, target, {2 * from}});
      if (from != 0 && to != 0 && to != from && size_of(source) == size_of(target)) {
        applications.push_back({Op::Bitcast, target, {2 * from}});
      }
    }
  }
  for (const int lanes : widths()) check(lanes, inputs, applications);
}

TEST_P(Operations, NarrowFloatsDecodeExactlyAndRoundToNearestEven) {
  constexpr std::size_t kSize = 1 << 16;
  std::vector<Column> inputs;
  std::vector<Application> applications;
  std::mt19937 random(1);
  for (const DType dtype : {DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2}) {
    Column codes(dtype, kSize);
    Column near_ties(DType::F32, kSize);
    for (std::size_t i = 0; i < kSize; ++i) {
      codes.set(i, {dtype, i});
      // Half a step past a code, the last finite one included, or an f32 to either side of that.
      const double step = i == 0 ? 0 : codes[i].real() - codes[i - 1].real();
      near_ties.set(
          i, {DType::F32, Literal::of_real(DType::F32, codes[i].real() + step / 2).bits + random() % 3 - 1});
    }
    applications.push_back({Op::Cast, DType::F32, {static_cast<int>(inputs.size())}});
    applications.push_back({Op::Cast, dtype, {static_cast<int>(inputs.size()) + 1}});
    inputs.insert(inputs.end(), {codes, near_ties});
  }
  for (const int lanes : {1, widths().back()}) check(lanes, inputs, applications);
}

TEST_P(Operations, ArithmeticOn16BitFloatsRoundsAsThroughF32) {
  std::vector<Column> inputs;
  std::vector<Application> applications;
  std::mt19937 random(1);
  for (const DType dtype : {DType::F16, DType::BF16}) {
    const std::vector<Literal> edges = edge_values(dtype);
    const int a = static_cast<int>(inputs.size());
    inputs.insert(inputs.end(), {cycle(edges, 8 * kPairs), cycle(edges, 8 * kPairs, edges.size())});
    for (std::size_t i = kPairs; i < 8 * kPairs; ++i) {
      inputs[a].set(i, {dtype, random() % 0x10000});
      inputs[a + 1].set(i, {dtype, inputs[a][i].bits ^ random() % (i % 2 == 0 ? 0x10000 : 0x800)});
    }
    applications.push_back({.op = Op::Neg, .result = dtype, .inputs = {a}, .widened = true});
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Maximum, Op::Minimum}) {
      applications.push_back({.op = op, .result = dtype, .inputs = {a, a + 1}, .widened = true});
    }
  }
  check(4, inputs, applications);
}

TEST_P(Operations, QuotientsByOneDivisorAreCorrectlyRounded) {
  constexpr std::size_t kSize = 1 << 15;
  constexpr int kLanes = 4;
  const std::vector<Literal> edges = edge_values(DType::F32);
  std::vector<Column> inputs{cycle(edges, kSize), cycle(edges, kSize, kLanes * edges.size())};
  std::mt19937 random(1);
  for (std::size_t i = kLanes * edges.size() * edges.size(); i < kSize; ++i) {
    // A divisor of all ones is the hardest to invert, and a quotient near a tie the hardest to round.
    const std::uint64_t exponent = 87 + random() % 80;
    inputs[1].set(i, {DType::F32, (random() & 0x807fffff) | exponent << 23 | (i % 32 == 0 ? 0x7fffff : 0)});
    const double tie = std::ldexp(random() % (1 << 25) | 1, static_cast<int>(random() % 200) - 125);
    inputs[0].set(i,
                  Literal::of_real(DType::F32, i % 23 == 0 ? -0.0 : tie * inputs[1][i - i % kLanes].real()));
  }
  check(kLanes, inputs, {{.op = Op::Div, .result = DType::F32, .inputs = {0, 1}, .splats = 2}});
}

TEST_P(Operations, AnyOperandMayBeASplat) {
  std::vector<Column> inputs;
  std::vector<Application> plain;
  inputs.push_back(cycle(edge_values(DType::Bool), kPairs, 3));
  for (const DType dtype : {DType::Bool, DType::I8, DType::BF16, DType::F32, DType::I64}) {
    const int a = static_cast<int>(inputs.size());
    std::vector<Op> binary{Op::Sub, Op::Div, Op::Less};
    if (dtype == DType::Bool) binary = {Op::And, Op::Equal};
    if (dtype == DType::BF16) binary = {};
    add_operations(dtype, {}, binary, inputs, plain);
    plain.push_back({Op::Where, dtype, {0, a, a + 1}});
    plain.push_back({Op::Cast, DType::F32, {a}});
    if (dtype == DType::F32) plain.push_back({Op::Fma, dtype, {a, a + 1, a}});
  }
  std::vector<Application> applications;
  for (Application application : plain) {
    while (++application.splats < 1U << application.inputs.size()) applications.push_back(application);
  }
  check(4, inputs, applications);
}

TEST_P(Operations, PortableMathShowsOneNaN) {
  for (const auto& [dtype, bits] : {std::pair{DType::F32, DType::I32}, std::pair{DType::F64, DType::I64}}) {
    const Literal nan = Literal::of_real(dtype, NAN);
    const Literal one = Literal::of_real(dtype, 1);
    const std::vector<Column> inputs{cycle({{dtype, Literal::of_integer(bits, -1).bits}}, 1),
                                     cycle({Literal::of_real(dtype, 0)}, 1), cycle({one}, 1)};
    const std::vector<Application> applications{{Op::Copy, dtype, {0}},
                                                {Op::Div, dtype, {1, 1}},
                                                {Op::Add, dtype, {0, 1}},
                                                {Op::Bitcast, bits, {0}},
                                                {Op::CopySign, dtype, {2, 0}}};
    for (const int lanes : {1, 4}) {
      const std::vector<Column> results = apply_all(device(), lanes, inputs, applications, true);
      for (int k = 0; k < 4; ++k) EXPECT_EQ(results[k][0].bits, nan.bits) << k;
      EXPECT_EQ(results[4][0].bits, one.bits);
    }
  }
}

TEST_P(Operations, TheWidestVectorsWork) {
  std::vector<Column> inputs;
  std::vector<Application> applications;
  add_operations(DType::F64, {Op::Sqrt}, {Op::Less}, inputs, applications);
  add_operations(DType::U8, {}, {Op::Add}, inputs, applications);
  applications.push_back({Op::Cast, DType::F64, {2}});
  check(64, inputs, applications);
}

/// Philox4x32-10 as Salmon and others define it, with the upper half of the counter zero.
std::array<std::uint32_t, 4> philox_block(std::uint64_t key, std::uint64_t block) {
  std::array<std::uint32_t, 4> x{static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32)};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<std::uint32_t>((second >> 32) ^ x[1] ^ (key + round * 0x9E3779B9)),
         static_cast<std::uint32_t>(second),
         static_cast<std::uint32_t>((first >> 32) ^ x[3] ^ ((key >> 32) + round * 0xBB67AE85)),
         static_cast<std::uint32_t>(first)};
  }
  return x;
}

TEST_P(Operations, PhiloxGivesTheWordsOfEachBlockInOrder) {
  ASSERT_EQ(philox_block(0, 0)[0], 0x6627e8d5U);  // the published answer for zeros
  std::vector<Column> inputs;
  std::vector<Application> none;
  add_operations(DType::I64, {}, {}, inputs, none);
  for (const int lanes : {1, 8}) {
    const Column words = apply_all(device(), lanes, inputs, {{Op::Philox, DType::I32, {0, 1}}})[0];
    for (std::size_t i = 0; i < words.size(); ++i) {
      ASSERT_EQ(words[i].bits, philox_block(inputs[0][i].bits, inputs[1][i].bits / 4)[inputs[1][i].bits % 4])
          << i;
    }
  }
}

}  // namespace
}  // namespace surefuse::test
