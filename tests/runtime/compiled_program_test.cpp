#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <thread>

#include "support/format.h"
#include "surefuse/program.h"
#include "surefuse/runtime.h"
#include "testing/environment.h"
#include "testing/errors.h"

namespace {
thread_local long allocations = 0;
}

// Replaced for this whole test program, to count.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes == 0 ? 1 : bytes);
}
void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace surefuse {
namespace {

using test::error_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kScaledAdd =
    "input a: f32[N]\ninput b: f32[N]\nscalar alpha: f32\ny = a * alpha + b\noutput y";

TEST(CompiledProgram, RunsOnTheCallersVectors) {
  const CompiledProgram compiled(Program::parse(kScaledAdd));
  const std::vector<float> a{1, 2, 3};
  std::vector<float> y(3);
  const Buffer forwards(a.data(), DType::F32, {3});
  const Buffer backwards(&a.back(), DType::F32, {3}, {-1});
  compiled.run({forwards, backwards, 10}, {Buffer(y.data(), DType::F32, {3})});
  EXPECT_THAT(y, ElementsAre(13, 22, 31));
}

TEST(CompiledProgram, PicksNoDeviceByItself) {
  EXPECT_THAT(error_of([] { CompiledProgram(Program::parse(kScaledAdd), {.device = ""}); }),
              HasSubstr("the device has no name"));
}

TEST(CompiledProgram, GivesOutputTypesWithoutPointers) {
  const CompiledProgram compiled(Program::parse("input x: i8[M, N]\ny = sum(x, axes=[0])\noutput y, x"));
  EXPECT_TRUE((compiled.output_types({Buffer(nullptr, DType::I8, {2, 7})}) ==
               std::vector<TensorType>{{DType::I64, {7}}, {DType::I8, {2, 7}}}));
}

TEST(CompiledProgram, TakesValuesForSymbolsThatNoInputBinds) {
  const CompiledProgram compiled(Program::parse("symbol N\ny = iota(N) * 2\noutput y"));
  std::vector<std::int64_t> y(3);
  const Buffer output(y.data(), DType::I64, {3});
  EXPECT_THAT(error_of([&] { compiled.run({}, {output}); }), HasSubstr("N"));
  compiled.run({}, {output}, nullptr, {{"N", 3}});
  EXPECT_THAT(y, ElementsAre(0, 2, 4));
}

TEST(CompiledProgram, ChecksAnIntegerScalarOnEveryCall) {
  const CompiledProgram compiled(Program::parse("scalar k: u8\ny = i32(k) + 1\noutput y"));
  std::int32_t y = 0;
  compiled.run({255}, {Buffer(&y, DType::I32, {})});
  EXPECT_EQ(error_of([&] { compiled.run({256}, {Buffer(&y, DType::I32, {})}); }),
            "input 'k' is a scalar of u8, which cannot hold 256");
  EXPECT_EQ(y, 256);
}

TEST(CompiledProgram, ContractsUnlessAnOptionOrTheEnvironmentForbidsIt) {
  const auto square_less_rounded_square = [](const CompileOptions& options) {
    const float a = 1 + 0x1p-12F;
    float b = -1 - 0x1p-11F;
    const Buffer sum(&b, DType::F32, {1});
    CompiledProgram(Program::parse(kScaledAdd), options).run({Buffer(&a, DType::F32, {1}), sum, a}, {sum});
    return b;
  };
  const test::ScopedVariable allowed("SUREFUSE_DISABLE_FMA", "0");
  EXPECT_EQ(square_less_rounded_square({}), 0x1p-24F);
  EXPECT_EQ(square_less_rounded_square({.fma = false}), 0);
  const test::ScopedVariable disabled("SUREFUSE_DISABLE_FMA", "1");
  EXPECT_EQ(square_less_rounded_square({}), 0);
  const test::ScopedVariable unclear("SUREFUSE_DISABLE_FMA", "maybe");
  EXPECT_THAT(error_of([&] { square_less_rounded_square({}); }), HasSubstr("must be 0 or 1"));
}

TEST(CompiledProgram, AForkedChildGoesOnAfterItsParentUsedThreads) {
  const CompiledProgram compiled(Program::parse(kScaledAdd));
  std::vector<float> x(1 << 20, 1);
  const Buffer all(x.data(), DType::F32, {1 << 20});
  compiled.run({all, all, 2}, {all});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // the fault would be a wait without end
    compiled.run({all, all, 2}, {all});
    _exit(std::count(x.begin(), x.end(), 9) == 1 << 20 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CompiledProgram, ARepeatedCallAllocatesNothing) {
  const CompiledProgram compiled(Program::parse("input x: f32[N]\nscalar k: i32\ny = x[::-1] * k\noutput y"));
  std::vector<float> x{1, 2, 3};
  const auto allocations_to_run = [&] {
    const long before = allocations;
    compiled.run({Buffer(x.data(), DType::F32, {3}), 2}, {Buffer(x.data(), DType::F32, {3})});
    return allocations - before;
  };
  EXPECT_GT(allocations_to_run(), 0);
  EXPECT_EQ(allocations_to_run(), 0);
  EXPECT_THAT(x, ElementsAre(4, 8, 12));
}

TEST(CompiledProgram, AMillionCallsWithATemporaryLeakNothing) {
  const CompiledProgram compiled(Program::parse("input x: i32[3]\ny = x[::-1] + 1\noutput y"));
  std::vector<std::int32_t> x{0, 1, 2};
  const Buffer both(x.data(), DType::I32, {3});
  const std::vector<Argument> inputs{both};
  compiled.run(inputs, {both});
  const std::size_t before = mallinfo2().uordblks;
  for (int call = 1; call < 1'000'000; ++call) compiled.run(inputs, {both});
  EXPECT_LE(mallinfo2().uordblks, before);
  EXPECT_THAT(x, ElementsAre(1'000'000, 1'000'001, 1'000'002));
}

TEST(CompiledProgram, ManyThreadsCompileProgramsOfTheirOwnAtOnce) {
  const test::ScopedVariable off("SUREFUSE_CACHE", "off");
  std::vector<std::int32_t> results(4);
  std::vector<std::thread> threads(results.size());
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([&results, i] {
      const CompiledProgram compiled(Program::parse(formatted("scalar k: i32\ny = k * {}\noutput y", i + 2)));
      compiled.run({10}, {Buffer(&results[i], DType::I32, {})});
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(results, ElementsAre(20, 30, 40, 50));
}

}  // namespace
}  // namespace surefuse
