// What an engine asks of `CompiledProgram`: compiling ahead, its own workspace, and updates in place.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "runtime/call_range.h"
#include "runtime/executable.h"
#include "surefuse/surefuse.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "text/parse.h"

namespace surefuse {
namespace {

using std::int64_t;
using test::error_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kRowSums = "input x: f32[M, N]\ny = sum(x, axes=[1])\noutput y";
/// When `y` overwrites `x`, a temporary must come between them.
constexpr const char* kReverse = "input x: i32[N]\ny = x[::-1] + 1\noutput y";
constexpr const char* kAppend = R"(
input cache: f32[L, 4]
input row: f32[4]
scalar position: i64
updated = scatter_nd(cache, [position, iota(4)], row)
output updated)";

template <class T>
DeviceMemory copy_to(const std::string& device, const std::vector<T>& values) {
  DeviceMemory memory(device, values.size() * sizeof(T));
  memory.upload(std::as_bytes(std::span(values)));
  return memory;
}

template <class T>
std::vector<T> first_of(const DeviceMemory& memory, int64_t count) {
  std::vector<T> values(count);
  memory.download(std::as_writable_bytes(std::span(values)));
  return values;
}

using Engine = test::OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Engine);

TEST_P(Engine, EverySizeOfARangeRunsInItsWorkspaceWithoutCompiling) {
  constexpr int64_t kLongest = 70;
  const CompiledProgram compiled(Program::parse(kReverse), {.device = GetParam()});
  std::vector<std::int32_t> values(kLongest);
  std::iota(values.begin(), values.end(), 0);
  const DeviceMemory x = copy_to(GetParam(), values);
  const auto first = [&](int64_t count) { return Buffer(x.bytes().data(), DType::I32, {count}); };
  const DeviceMemory workspace(GetParam(), compiled.prepare({first(2)}, {first(2)}, {{"N", 0, kLongest}}));
  compiled.forbid_compiling();
  EXPECT_EQ(workspace.bytes().size(), 512);

  for (int64_t count = 0; count <= kLongest; ++count) {
    compiled.run({first(count)}, {first(count)}, workspace.bytes());
    std::reverse(values.begin(), values.begin() + count);
    for (std::int32_t& value : std::span(values).first(count)) ++value;
    ASSERT_EQ(first_of<std::int32_t>(x, kLongest), values) << count;
  }
}

TEST_P(Engine, AnUpdateInPlaceMovesOnlyItsRow) {
  constexpr int64_t kRows = 1000;
  const DeviceMemory memory = copy_to(GetParam(), std::vector<float>(kRows * 4, 9));
  const DeviceMemory row = copy_to(GetParam(), std::vector<float>{1, 2, 3, 4});
  const Buffer cache(memory.bytes().data(), DType::F32, {kRows, 4});
  const std::vector<Argument> inputs{cache, Buffer(row.bytes().data(), DType::F32, {4}), 1};
  CompiledProgram(Program::parse(kAppend), {.device = GetParam()})
      .run(inputs, {cache}, std::span<std::byte>());
  EXPECT_THAT(first_of<float>(memory, 10), ElementsAre(9, 9, 9, 9, 1, 2, 3, 4, 9, 9));

  const runtime::Executable executable(text::parse(kAppend), shared_device(), {});
  const auto launches =
      executable.lower(runtime::describe_call(executable.program(), inputs, {cache})).launches;
  ASSERT_EQ(launches.size(), 1);
  EXPECT_LE(launches[0].bytes_moved, 64);
}

TEST_P(Engine, MemoryIsCopiedOnlyWithinItsBounds) {
  const DeviceMemory memory = copy_to(GetParam(), std::vector<char>{1, 2, 3});
  std::array<std::byte, 2> two{};
  memory.download(two, 1);
  memory.upload(two);
  EXPECT_THAT(first_of<char>(memory, 3), ElementsAre(2, 3, 3));
  EXPECT_EQ(error_of([&] { memory.upload(two, 2); }),
            "cannot copy 2 bytes at offset 2 of a memory that has 3");
  EXPECT_THAT(error_of([&] { memory.download(two, -1); }), HasSubstr("cannot copy"));
}

TEST(Prepare, FindsAKernelThatOnlyOneSizeNeeds) {
  // A row of 768 is a class of its own.
  const CompiledProgram compiled(Program::parse(kRowSums));
  compiled.prepare({{"M", 1}, {"N", 752, 784, 8}});
  compiled.forbid_compiling();
  const std::vector<float> x(784, 1);
  alignas(16) float y = 0;
  for (int64_t length = 752; length <= 784; length += 8) {
    compiled.run({Buffer(x.data(), DType::F32, {1, length})}, {Buffer(&y, DType::F32, {1})});
    EXPECT_EQ(y, length);
  }
}

TEST(Prepare, ACallFindsItsPlanWithAConstInputAndAnImpliedSymbol) {
  runtime::Executable executable(text::parse("input x: f32[N + 1]\ny = x[1:] * 2\noutput y"),
                                 backend::open_device("cpu"), {});
  executable.prepare(runtime::CallRange(executable.program(), {{"N", 2, 3}}));
  const std::vector<float> x{1, 2, 3, 4};
  std::vector<float> y(3);
  executable.run({Buffer(x.data(), DType::F32, {4})}, {Buffer(y.data(), DType::F32, {3})});
  EXPECT_THAT(y, ElementsAre(4, 6, 8));
  EXPECT_EQ(executable.statistics().plans, 2);
}

TEST(Prepare, AForbiddenCallNamesItsSizesAndItsLayoutUntilItIsPrepared) {
  const CompiledProgram compiled(Program::parse(kRowSums, "sums"));
  CompiledProgram(compiled).forbid_compiling();
  const std::vector<float> x{0, 1, 2, 3, 4, 5, 6};
  std::vector<float> y(2, -1);
  const std::vector<Argument> inputs{Buffer(&x[1], DType::F32, {2, 3}, {1, 2})};
  const Buffer output(y.data(), DType::F32, {2});
  EXPECT_EQ(error_of([&] { compiled.run(inputs, {output}); }),
            "compiling is forbidden, and sums was not prepared for M = 2, N = 3, where 'x' has the strides "
            "[1, 2], 'x' is not aligned to 16 bytes");
  EXPECT_EQ(compiled.prepare(inputs, {output}), 0);
  EXPECT_THAT(y, ElementsAre(-1, -1));
  compiled.run(inputs, {output});
  EXPECT_THAT(y, ElementsAre(9, 12));
}

TEST(Prepare, RefusesABadRangeAtOnce) {
  const CompiledProgram compiled(Program::parse(kRowSums));
  const auto refusal = [&](List<SizeRange> sizes) { return error_of([&] { compiled.prepare(sizes); }); };
  EXPECT_THAT(refusal({{"M", 1, 256}, {"N", 1, 257}}),
              AllOf(HasSubstr("65536"), HasSubstr("N from 1 to 257")));
  EXPECT_THAT(refusal({{"M", 0, INT64_MAX}, {"N", 1}}), HasSubstr("65536"));
  EXPECT_THAT(refusal({{"M", 1}}), HasSubstr("the symbol N of <text> needs a size"));
  EXPECT_THAT(refusal({{"K", 1}}), HasSubstr("no symbol 'K'"));
  EXPECT_THAT(refusal({{"M", 1}, {"M", 2}}), HasSubstr("two ranges"));
  EXPECT_THAT(refusal({{"M", -1, 4}}), HasSubstr("cannot be negative"));
  EXPECT_THAT(refusal({{"M", 5, 4}}), HasSubstr("is empty"));
  EXPECT_THAT(refusal({{"M", 1, 4, 0}}), HasSubstr("must be positive"));
  EXPECT_THAT(error_of([&] { compiled.prepare({1.0}, {}); }), HasSubstr("input 'x' must be"));
}

TEST(Prepare, AWorkspaceIsNeverReplacedOrSharedWithAnArgument) {
  const CompiledProgram compiled(Program::parse(kReverse));
  const DeviceMemory memory("cpu", 512);
  const Buffer x(&memory.bytes()[256], DType::I32, {5});
  const auto refusal = [&](std::span<std::byte> bytes) {
    return error_of([&] { compiled.run({x}, {x}, bytes); });
  };
  EXPECT_EQ(refusal({}), "the workspace has 0 bytes, and the call needs 256");
  EXPECT_EQ(refusal(memory.bytes().subspan(256)), "the workspace overlaps input 'x'");
  EXPECT_EQ(refusal(memory.bytes()), "(no error)");
}

TEST(CallRange, SkipsSizesThatTheProgramDoesNotAllow) {
  const graph::Program pairs = text::parse("input x: f32[N]\ny = reshape(x, [N // 2, 2])\noutput y");
  const runtime::CallRange calls(pairs, {{"N", 1, 3}});
  EXPECT_TRUE(!calls[0] && calls[1] && !calls[2]);
  EXPECT_THAT(error_of([&] { runtime::CallRange(pairs, {{"N", 1, 5, 2}}); }), HasSubstr("for N = 1"));
}

TEST(CallRange, PassesASymbolThatNoInputHas) {
  const graph::Program program = text::parse("symbol N\ny = iota(N)\noutput y");
  const runtime::CallArguments call =
      runtime::CallRange(program, {}, {Buffer(nullptr, DType::I64, {2})}, {{"N", 2, 8, 3}})[2].value();
  EXPECT_EQ(call.symbols.at(0).value, 8);
  EXPECT_THAT(call.outputs.at(0).shape(), ElementsAre(8));
}

TEST(CallRange, DenseStridesFollowTheSizesAndOthersStay) {
  const graph::Program program = text::parse("input x: f32[B, T, 4]\ny = x + 1\noutput y");
  const auto at_three_by_five = [&](List<int64_t> shape, List<int64_t> strides) {
    const runtime::CallRange calls(program, {Buffer(nullptr, DType::F32, shape, strides)},
                                   {Buffer(nullptr, DType::F32, shape)}, {{"B", 3}, {"T", 5}});
    const Buffer x = std::get<Buffer>(calls[0].value().inputs[0]);
    return std::vector(x.strides().begin(), x.strides().end());
  };
  EXPECT_THAT(at_three_by_five({1, 1, 4}, {}), ElementsAre(20, 4, 1));
  EXPECT_THAT(at_three_by_five({2, 2, 4}, {400, 4, 1}), ElementsAre(400, 4, 1));  // the start of a cache
  EXPECT_THAT(at_three_by_five({2, 2, 4}, {24, 12, 1}), ElementsAre(60, 12, 1));  // a third of each row
  EXPECT_THAT(at_three_by_five({2, 1, 4}, {4, 1, 1}), ElementsAre(20, 1, 5));     // transposed
  EXPECT_THAT(at_three_by_five({2, 2, 4}, {0, -4, 1}), ElementsAre(0, -4, 1));
}

}  // namespace
}  // namespace surefuse
