// Loads, stores, register buffers, control flow, and what threads do together.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "emit/columns.h"
#include "emit/kernel_builder.h"
#include "graph/fault.h"
#include "support/format.h"
#include "surefuse/error.h"
#include "testing/devices.h"

namespace surefuse::test {
namespace {

using graph::Literal;
using graph::Op;
using ir::Opcode;
using ir::Value;
using ::testing::ElementsAre;

constexpr DType kEachSize[] = {DType::Bool, DType::I8, DType::BF16, DType::F32, DType::I64};

/// Neighbours differ, and but for bools no element is zero.
Column counting(DType dtype, int size, int from = 1) {
  Column column(dtype, size);
  for (int i = 0; i < size; ++i) {
    column.set(i, Literal::of_integer(
                      dtype, dtype == DType::Bool ? (from + i) % 3 : (from + i) * (i % 2 != 0 ? -1 : 1)));
  }
  return column;
}

using Memory = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Memory);

enum class Masking { None, Scalar, Vector };

struct Copy {
  DType dtype;
  int lanes;
  int alignment;  // 0 for a vector of offsets
  Masking masking;
};

constexpr int kSpan = 64;     // elements that the blocks cover
constexpr int kPresent = 37;  // of which a mask admits these, in whole vectors if it is a scalar

int admitted(const Copy& copy) {
  if (copy.masking == Masking::Scalar) return (kPresent + copy.lanes - 1) / copy.lanes * copy.lanes;
  return copy.masking == Masking::None ? kSpan : kPresent;
}

/// Copies x to y with a masked load, and y's new values to z with a masked store. Both start `alignment`
/// elements in.
void add_copy(KernelBuilder& b, const Copy& copy, Value first) {
  const Value position =
      copy.lanes == 1 ? first : b.plus(b.splat(first, copy.lanes), b.lane_index(copy.lanes));
  const Value offset = copy.alignment == 0 ? position : b.plus(first, b.integer(copy.alignment));
  std::vector<Value> place{offset};
  if (copy.masking == Masking::Scalar) place.push_back(b.less(first, b.integer(kPresent)));
  if (copy.masking == Masking::Vector)
    place.push_back(b.less(position, b.splat(b.integer(kPresent), copy.lanes)));
  const int alignment = std::max(copy.alignment, 1);
  const Value value = b.load(b.input("x", copy.dtype), copy.lanes, place, alignment);
  b.store(b.output("y", copy.dtype), value, {offset}, alignment);
  b.store(b.output("z", copy.dtype), value, place, alignment);
}

void check_copies(backend::Device& device, int lanes) {
  std::vector<Copy> copies;
  for (const DType dtype : kEachSize) {
    for (const int alignment : {0, 1, 2, 8}) {
      for (const Masking masking : {Masking::None, Masking::Scalar, Masking::Vector}) {
        if (alignment <= lanes) copies.push_back({dtype, lanes, alignment, masking});
      }
    }
  }
  KernelBuilder b;
  const Value first = b.times(b.block_index(), b.integer(lanes));
  std::vector<Column> columns;
  columns.reserve(3 * copies.size());
  std::vector<KernelArgument> arguments;
  for (const Copy& copy : copies) {
    add_copy(b, copy, first);
    // x ends where the mask does, so the simulator sees any access past that.
    arguments.push_back(
        in(columns.emplace_back(counting(copy.dtype, copy.alignment + admitted(copy))).bytes()));
    for (int k = 0; k < 2; ++k) {
      arguments.push_back(
          in_out(columns.emplace_back(counting(copy.dtype, copy.alignment + kSpan, 5)).bytes()));
    }
  }
  run_kernel(device, b.kernel, kSpan / lanes, arguments);

  for (std::size_t k = 0; k < copies.size(); ++k) {
    const Copy& copy = copies[k];
    SCOPED_TRACE(formatted("{} x {}, alignment {}, masking {}", name_of(copy.dtype), lanes, copy.alignment,
                           static_cast<int>(copy.masking)));
    const Column before = counting(copy.dtype, copy.alignment + kSpan, 5);
    for (int i = copy.alignment; i < before.size(); ++i) {
      const bool is_on = i - copy.alignment < admitted(copy);
      ASSERT_EQ(columns[3 * k + 1][i].bits, is_on ? columns[3 * k][i].bits : 0) << i;
      ASSERT_EQ(columns[3 * k + 2][i].bits, (is_on ? columns[3 * k][i] : before[i]).bits) << i;
    }
  }
}

TEST_P(Memory, MaskedLanesReadZeroAndWriteNothing) {
  for (const int lanes : {1, 2, on_gpu_target() ? 8 : 16}) check_copies(device(), lanes);
}

TEST_P(Memory, AnyByteButZeroReadsAsTrue) {
  for (const int lanes : {1, 4}) {
    KernelBuilder b;
    const Value offset = b.times(b.block_index(), b.integer(lanes));
    const Value flags = b.load(b.input("x", DType::Bool), lanes, {offset});
    b.store(b.output("y", DType::Bool), flags, {offset});
    std::vector<std::uint8_t> y(4);
    run_kernel(device(), b.kernel, 4 / lanes, {in(std::vector<std::uint8_t>{0, 1, 2, 128}), out(y)});
    EXPECT_THAT(y, ElementsAre(0, 1, 1, 1));
  }
}

TEST_P(Memory, ParametersOfEverySizeArrive) {
  KernelBuilder b;
  const std::vector<Value> scalars{b.scalar("a", DType::I8), b.scalar("b", DType::I64),
                                   b.scalar("c", DType::Bool), b.scalar("d", DType::I16),
                                   b.scalar("e", DType::F32)};
  const int y = b.output("y", DType::F64);
  for (int i = 0; i < scalars.size(); ++i)
    b.store(y, b.apply(Op::Cast, DType::F64, {scalars[i]}), {b.integer(i)});
  std::vector<double> result(5);
  run_kernel(device(), b.kernel, 1,
             {by_value<std::int8_t>(-3), by_value(std::int64_t{1} << 40), by_value(true),
              by_value<std::int16_t>(-300), by_value(2.5F), out(result)});
  EXPECT_THAT(result, ElementsAre(-3, 0x1p40, 1, -300, 2.5));
}

TEST_P(Memory, RegistersTransposeElementByElement) {
  for (const DType dtype : kEachSize) {
    KernelBuilder b;
    const int x = b.input("x", dtype);
    const int y = b.output("y", dtype);
    const int tile = b.registers("tile", {dtype, 8}, 4);
    b.loop(b.integer(4), ir::kUnrollAll,
           [&](Value row) { b.write(tile, b.load(x, 8, {b.times(row, b.integer(8))}, 8), row); });
    b.loop(b.integer(8), ir::kUnrollAll, [&](Value column) {
      const Value offsets = b.plus(b.times(b.lane_index(4), b.splat(b.integer(8), 4)), b.splat(column, 4));
      b.store(y, b.load(tile, 4, {offsets}), {b.times(column, b.integer(4))}, 4);
    });
    b.store(y, b.load(tile, 2, {b.integer(7)}), {b.integer(32)});
    b.store(y, b.load(tile, 1, {b.integer(9)}), {b.integer(34)});
    const Column from = counting(dtype, 32);
    Column to(dtype, 35);
    run_kernel(device(), b.kernel, 1, {in(from.bytes()), out(to.bytes())});
    for (int i = 0; i < 35; ++i)
      EXPECT_EQ(to[i].bits, from[i < 32 ? i % 4 * 8 + i / 4 : i - 25].bits) << name_of(dtype) << i;
  }
}

TEST_P(Memory, LanesMayLieAnyStrideApart) {
  KernelBuilder b;
  const Value stride = b.splat(b.scalar("stride", DType::I32), 8);
  const Value offsets = b.plus(b.splat(b.integer(21), 8), b.times(b.lane_index(8), stride));
  const int output = b.output("y", DType::I16);
  b.store(output, b.load(b.input("x", DType::I16), 8, {offsets}), {b.integer(0)});
  std::vector<std::int16_t> x(22);
  std::vector<std::int16_t> y(8);
  std::iota(x.begin(), x.end(), -10);
  run_kernel(device(), b.kernel, 1, {by_value(-3), out(y), in(x)});
  EXPECT_THAT(y, ElementsAre(11, 8, 5, 2, -1, -4, -7, -10));
}

TEST_P(Memory, HalvingAVectorEndsInScalars) {
  for (const DType dtype : kEachSize) {
    KernelBuilder b;
    std::vector<Value> pieces{b.load(b.input("x", dtype), 32, {b.integer(0)}, 32)};
    for (int k = 0; k < 31; ++k) pieces.insert(pieces.end(), {b.half(pieces[k], 0), b.half(pieces[k], 1)});
    const int y = b.output("y", dtype);
    for (int i = 0; i < 32; ++i) b.store(y, pieces[31 + i], {b.integer(i)});
    const Column from = counting(dtype, 32);
    Column to(dtype, 32);
    run_kernel(device(), b.kernel, 1, {in(from.bytes()), out(to.bytes())});
    EXPECT_EQ(to.bytes(), from.bytes()) << name_of(dtype);
  }
}

TEST_P(Memory, AReadKeepsItsValueAcrossWritesLoopsAndBranches) {
  KernelBuilder b;
  const Value steps = b.scalar("steps", DType::I32);
  const int y = b.output("y", DType::I32);
  const int state = b.registers("state", {DType::I32, 1}, 2);
  const Value zero = b.integer(0);
  const Value one = b.integer(1);
  b.write(state, zero, zero);
  b.write(state, one, one);
  const Value before = b.plus(b.read(state, one), b.integer(100));
  b.loop(b.plus(steps, b.read(state, zero)), 2, [&](Value) {
    const Value old = b.read(state, one);
    b.write(state, b.plus(b.read(state, zero), b.read(state, one)), one);
    b.write(state, old, zero);
  });
  b.store(y, before, {zero});
  b.branch(
      b.less(steps, b.integer(10)), [&] { b.store(y, b.read(state, zero), {one}); },
      [&] { b.store(y, steps, {one}); });
  const LoadedKernel kernel(device(), b.kernel);
  std::vector<std::int32_t> result(2);
  kernel.run(1, {by_value(9), out(result)});
  EXPECT_THAT(result, ElementsAre(101, 34));  // the ninth Fibonacci number
  kernel.run(1, {by_value(11), out(result)});
  EXPECT_THAT(result, ElementsAre(101, 11));
}

TEST_P(Memory, AnIndexQuotientByZeroDoesNotTrap) {
  KernelBuilder b;
  const Value divisor = b.scalar("divisor", DType::I32);
  const Value quotient = b.add({.opcode = Opcode::Quotient,
                                .type = {DType::I32, 8},
                                .operands = {b.lane_index(8), b.splat(divisor, 8)}});
  b.store(b.output("y", DType::I32), quotient, {b.integer(0)});
  const LoadedKernel kernel(device(), b.kernel);
  std::vector<std::int32_t> result(8);
  kernel.run(1, {by_value(0), out(result)});
  kernel.run(1, {by_value(3), out(result)});
  EXPECT_THAT(result, ElementsAre(0, 0, 0, 1, 1, 1, 2, 2));
}

TEST_P(Memory, IndexQuotientsAreExactAroundEveryMultiple) {
  std::vector<std::int32_t> dividends;
  std::vector<std::int32_t> divisors;
  for (std::int64_t divisor = 1; divisor <= INT32_MAX; divisor += 1 + divisor / 16) {
    const std::int64_t last = INT32_MAX / divisor * divisor;
    for (const std::int64_t dividend : {divisor - 1, divisor, last - 1, last}) {
      dividends.push_back(dividend);
      divisors.push_back(divisor);
    }
  }
  for (const int lanes : {1, 4}) {
    KernelBuilder b;
    const Value at = b.times(b.block_index(), b.integer(lanes));
    const std::vector<Value> operands{b.load(b.input("a", DType::I32), lanes, {at}),
                                      b.load(b.input("b", DType::I32), lanes, {at})};
    b.store(b.output("y", DType::I32), b.add({Opcode::Quotient, {DType::I32, lanes}, operands}), {at});
    std::vector<std::int32_t> result(dividends.size());
    run_kernel(device(), b.kernel, result.size() / lanes, {in(dividends), in(divisors), out(result)});
    for (std::size_t i = 0; i < result.size(); ++i)
      ASSERT_EQ(result[i], dividends[i] / divisors[i]) << divisors[i];
  }
}

TEST_P(Memory, SignedOverflowInDataIsNotAssumedAway) {
  KernelBuilder b;
  const Value x = b.scalar("x", DType::I32);
  b.store(b.output("y", DType::Bool), b.less(x, b.plus(x, b.integer(1))), {b.integer(0)});
  std::vector<std::uint8_t> grows{1};
  run_kernel(device(), b.kernel, 1, {by_value(0x7fffffff), out(grows)});
  EXPECT_EQ(grows[0], 0);
}

TEST_P(Memory, AFaultInAnyLaneFailsTheLaunch) {
  KernelBuilder b;
  b.add({.opcode = Opcode::Fault,
         .operands = {b.less(b.splat(b.scalar("last", DType::I32), 16), b.lane_index(16))},
         .number = static_cast<int>(graph::Fault::Index)});
  const LoadedKernel kernel(device(), b.kernel);
  kernel.run(1, {by_value(15)});
  // A trap would spoil a real GPU's context for the tests after this one.
  if (GetParam() == "cuda" || GetParam() == "hip") return;
  EXPECT_THROW(kernel.run(1, {by_value(14)}), Error);
}

using Threads = OnEachDevice;
SUREFUSE_ON_CUDA_DEVICES(Threads);

TEST_P(Threads, ShufflesExchangeValuesOfAnyType) {
  KernelBuilder b;
  b.kernel.threads = 32;
  std::vector<Column> columns;
  columns.reserve(6 * std::size(kEachSize));
  std::vector<KernelArgument> arguments;
  for (const DType dtype : kEachSize) {
    for (const int lanes : {1, 2, 4}) {
      const Value offset = b.times(b.thread_index(), b.integer(lanes));
      const Value own = b.load(b.input("x", dtype), lanes, {offset}, lanes);
      const Value other =
          b.add({.opcode = Opcode::Shuffle, .type = {dtype, lanes}, .operands = {own, b.integer(5)}});
      b.store(b.output("y", dtype), other, {offset}, lanes);
      arguments.push_back(in(columns.emplace_back(counting(dtype, 32 * lanes)).bytes()));
      arguments.push_back(out(columns.emplace_back(dtype, 32 * lanes).bytes()));
    }
  }
  run_kernel(device(), b.kernel, 1, arguments);
  for (std::size_t k = 0; k < columns.size(); k += 2) {
    const std::size_t size = columns[k].size();
    for (std::size_t i = 0; i < size; ++i)
      ASSERT_EQ(columns[k + 1][i].bits, columns[k][i ^ (5 * size / 32)].bits) << k;
  }
}

TEST_P(Threads, BarriersOrderSharedMemoryAtEachScope) {
  for (const ir::Scope scope : {ir::Scope::Block, ir::Scope::Cluster}) {
    const bool is_remote = scope == ir::Scope::Cluster;
    if (is_remote && device().target().max_cluster < 2) continue;
    KernelBuilder b;
    b.kernel.threads = 64;
    b.kernel.cluster = is_remote ? 2 : 1;
    b.shared("unused", DType::I8, 3);
    const int stage = b.shared("stage", DType::I16, 64 * 4);
    const Value own = b.times(b.thread_index(), b.integer(4));
    const Value global = b.plus(b.times(b.block_index(), b.integer(256)), own);
    b.store(stage, b.load(b.input("x", DType::I16), 4, {global}, 4), {own}, 4);
    b.add({.opcode = Opcode::Barrier, .scope = scope});
    std::vector<Value> place{b.apply(Op::Xor, DType::I32, {own, b.integer(128)})};
    if (is_remote) place.push_back(b.apply(Op::Xor, DType::I32, {b.block_index(), b.integer(1)}));
    const Value other = b.add({.opcode = is_remote ? Opcode::LoadRemote : Opcode::Load,
                               .type = {DType::I16, 4},
                               .operands = place,
                               .buffer = stage,
                               .alignment = 4});
    b.store(b.output("y", DType::I16), other, {global}, 4);
    b.add({.opcode = Opcode::Barrier, .scope = scope});

    std::vector<std::int16_t> x(512);
    std::vector<std::int16_t> y(512);
    std::iota(x.begin(), x.end(), 0);
    run_kernel(device(), b.kernel, 2, {in(x), out(y)});
    for (int i = 0; i < 512; ++i) ASSERT_EQ(y[i], i ^ 128 ^ (is_remote ? 256 : 0));
  }
}

}  // namespace
}  // namespace surefuse::test
