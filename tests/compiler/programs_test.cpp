// Whole programs against the reference, on every device.
#include <gmock/gmock.h>

#include "support/format.h"
#include "testing/devices.h"
#include "testing/errors.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ir::Opcode;
using reference::HostTensor;

using Programs = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Programs);

TEST_P(Programs, ExamplesVerifyAtOnePrimesAndOnePastAVector) {
  const std::vector<std::vector<std::int64_t>> extents{
      {1, 1, 1, 1}, {7, 13, 3, 5}, {3, 17, 2, 9}, {2, 1032, 1, 8}};
  for (const char* name :
       {"bias_gelu", "layer_norm", "rope", "scaled_add", "softmax", "var_mean", "welford_inline"}) {
    runtime::Executable executable(text::parse(example(name)), shared_device(), {});
    const std::vector<std::string>& symbols = executable.program().symbols;
    for (const std::vector<std::int64_t>& sizes : extents) {
      RunSetup setup;
      for (std::size_t i = 0; i < symbols.size(); ++i)
        setup.dims[symbols[i]] = sizes[symbols.size() == 1 ? 1 : i];
      EXPECT_TRUE(verifies(executable, setup)) << name << " at " << join(sizes, ", ");
    }
  }
}

TEST_P(Programs, TransposeAcrossGroupsOfChannels) {
  runtime::Executable executable(
      text::parse(
          "input x: bf16[P, G, C]\ninput scale: bf16[G, 1, 1]\ny = permute(x, [1, 2, 0]) * scale\noutput y"),
      shared_device(), {});
  for (const auto& [groups, channels] : {std::pair{12, 6}, {5, 3}, {7, 20}})
    EXPECT_TRUE(verifies(executable, {.dims = {{"P", 70}, {"G", groups}, {"C", channels}}}));
  EXPECT_TRUE(
      verifies(shared_device(),
               "input x: bf16[70, 12, 6]\ninput s: bf16[12, 1, 1]\ny = permute(x, [1, 2, 0]) * s\noutput y"));
}

TEST_P(Programs, StoreResultsInBothOrders) {
  // Of a contiguous input, of a crosswise one, and more than shared memory holds.
  for (const char* results :
       {"a = x * 2\nb = bf16(a)\nc = a + 1", "a = transpose(t)\nb = a + x\nc = f64(x)",
        "a = f64(x) + transpose(t)\nb = a * 2\nc = a > 1", "a = x + transpose(t)\nb = f64(a)\nc = b * 2"}) {
    runtime::Executable executable(
        text::parse(formatted("input x: f32[M, N]\ninput t: bf16[N, M]\n{}\noutput a, b, c", results)),
        shared_device(), {});
    for (const auto& [rows, columns] : {std::pair{136, 72}, {67, 131}}) {
      for (const char* crosswise : {"a", "b"}) {
        EXPECT_TRUE(verifies(executable, {.dims = {{"M", rows}, {"N", columns}},
                                          .output_layouts = {{crosswise, {{1, rows}}}}}))
            << results << " with " << crosswise << " column-major";
      }
    }
  }
}

TEST_P(Programs, ApproximateFunctionsOfConstants) {
  EXPECT_TRUE(verifies(shared_device(),
                       "input x: f32[40, 8]\ny = x / 33 + exp(f32(iota(8))) * rsqrt(pad(abs(x[:, 4:]), [[0, "
                       "0], [0, 4]], 33))\n"
                       "output y"));
}

TEST_P(Programs, UnpackEitherHalfOfAByte) {
  const char* text = R"(
input q: u8[999]
input words: i32[999]
low = f32(q & 15)
high = f32(u8(words * 77) >> 4)
centered = f32(bf16(u8(words * 77) & 15) - 8)
shifted = f32(q >> 4) - 8
other = f32(q >> 3) - 8 + (f32(q & 15) - 7)
output low, high, centered, shifted, other)";
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(Programs, EveryWorkloadVerifies) {
  const Dims rows{{"M", 37}, {"N", 520}};
  const Dims images{{"N", 6}, {"C", 24}, {"H", 10}, {"W", 12}};
  const std::vector<std::pair<const char*, Dims>> cases{
      {"adamw", {{"N", 1003}}},
      {"add_rms_norm", rows},
      {"batch_norm_relu", images},
      {"batch_norm_relu_nhwc", images},
      {"bias_gelu", {{"M", 9}, {"N", 307}}},
      {"cross_entropy", rows},
      {"global_norm", {{"N", 600001}}},
      {"group_norm_silu", {{"N", 2}, {"G", 3}, {"H", 4}, {"W", 8}}},
      {"layer_norm", rows},
      {"layer_norm_backward", {{"M", 1100}, {"N", 72}}},
      {"masked_softmax", {{"B", 2}, {"H", 2}, {"S", 37}}},
      {"quantize_rows", rows},
      {"relu_backward_bias_grad", {{"M", 4100}, {"N", 64}}},
      {"rope", {{"B", 2}, {"S", 5}, {"H", 3}, {"D", 16}}},
      {"softmax", rows},
      {"swiglu", rows},
      {"transpose_add", {{"M", 131}, {"N", 72}}},
      {"var_mean", {{"A", 2}, {"B", 33}, {"C", 3}, {"D", 65}}}};
  for (const auto& [name, dims] : cases)
    EXPECT_TRUE(verifies(shared_device(), workload(name), {.dims = dims})) << name;
}

TEST_P(Programs, ALongLogSumExpKeepsItsInfinitiesAndNans) {
  constexpr std::int64_t kLength = 20000;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> values(5 * kLength, -kInfinity);
  values[kLength + 7] = -3e38;
  values[2 * kLength + 1] = values[2 * kLength + 9001] = kInfinity;
  values[3 * kLength + 15000] = std::numeric_limits<double>::quiet_NaN();
  for (std::int64_t i = 0; i < kLength; ++i) values[4 * kLength + i] = 0.01 * static_cast<double>(i);
  EXPECT_TRUE(verifies(shared_device(),
                       "input x: f32[M, N]\ny = logsumexp(x, axes=1)\nz = log_softmax(x)[:, :3]\noutput y, z",
                       {.values = {{"x", HostTensor::of(DType::F32, {5, kLength}, values)}}}));
}

TEST_P(Programs, ASumDownAMiddleAxisAndAScanVerify) {
  const char* text = "input x: f32[A, B, C]\ny = softmax(x, axes=1)\nz = cumsum(x, 2)\noutput y, z";
  EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"A", 2}, {"B", 1500}, {"C", 20}}}));
}

TEST_P(Programs, ExtremesAlongRowsAndDownColumnsVerifyTogether) {
  EXPECT_TRUE(verifies(shared_device(),
                       "input x: bf16[3, 1250]\na = argmin(x, axes=1)\nb = argmax(x, axes=0)\noutput b, a"));
}

TEST_P(Programs, ColumnSumsOfRaggedRowsVerify) {
  EXPECT_TRUE(verifies(shared_device(), workload("layer_norm_backward"), {.dims = {{"M", 5}, {"N", 1027}}}));
}

TEST_P(Programs, ASliceThatVanishesDoesNotChangeContraction) {
  const auto result = [&](const char* extent) {
    const std::string text =
        formatted("input x: f32[4, {}]\ny = (x * x)[:, :64] + x[:, :64]\noutput y", extent);
    return run_program(shared_device(), text, {.dims = extent == std::string("N") ? Dims{{"N", 64}} : Dims{}})
        .outputs;
  };
  EXPECT_TRUE(result("N") == result("64"));
}

TEST_P(Programs, AnExpansionToOneRowDoesNotChangeContraction) {
  const auto result = [&](const char* rows) {
    const std::string text = formatted(
        "input x: f32[{0}, 64]\ninput w: f32[1, 64]\ny = expand(w, [{0}, 64]) * x + x\nz = w * x - x\noutput "
        "y, z",
        rows);
    return run_program(shared_device(), text, {.dims = rows == std::string("M") ? Dims{{"M", 1}} : Dims{}})
        .outputs;
  };
  EXPECT_TRUE(result("M") == result("1"));
}

TEST_P(Programs, ScansVerifyAlongAndAcrossRows) {
  // Part of a thread's piece, part of a wave, several waves beside another row, and several tiles.
  for (const std::int64_t length : {5, 70, 300, 17001}) {
    EXPECT_TRUE(verifies(shared_device(), "input x: f32[M, N]\ny = cumsum(x * 2, 1) - x\noutput y",
                         {.dims = {{"M", 3}, {"N", length}}}))
        << length;
  }
  const char* text =
      "input x: i32[70, 41]\ninput h: bf16[41, 70]\na = cumsum(x, 1)\nb = cumsum(x, 0)\n"
      "c = cumsum(transpose(h), 1)\noutput a, b, c";
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(Programs, AResultReadsAStoredScanAndItsOperand) {
  const char* text =
      "input x: f16[3, N]\ninput w: f64[3, 1]\nv = f32(x)\na = f16(cumsum(v, 1))\n"
      "b = f64(a) * w + f64(v)\noutput a, b";
  for (const std::int64_t length : {2, 301})
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"N", length}}})) << length;
}

TEST_P(Programs, TheFirstOfEqualExtremesWinsAndSoDoesTheFirstNan) {
  constexpr std::int64_t kLength = 3000;
  std::vector<double> values(3 * kLength, -std::numeric_limits<double>::infinity());
  values[kLength + 700] = values[kLength + 956] = values[kLength + 2748] = 5;
  values[2 * kLength + 1] = 9;
  values[2 * kLength + 257] = values[2 * kLength + 513] = std::numeric_limits<double>::quiet_NaN();
  const ProgramRun run =
      run_program(shared_device(), "input x: f32[M, N]\na = argmax(x, 1)\nb = argmin(-x, 1)\noutput a, b",
                  {.values = {{"x", HostTensor::of(DType::F32, {3, kLength}, values)}}});
  for (const HostTensor& output : run.outputs)
    EXPECT_TRUE(output == HostTensor::of(DType::I64, {3}, {0, 700, 257}));
}

TEST_P(Programs, APositionComparesRightWithNumbersPast32Bits) {
  const RunSetup setup{
      .values = {{"t", HostTensor::of(DType::I64, {4, 1}, {3, 4294967299, -4294967293, -1})}}};
  EXPECT_TRUE(verifies(shared_device(),
                       "input t: i64[4, 1]\na = iota(40) == t\nb = t < iota(40)\noutput a, b", setup));
}

TEST_P(Programs, AVectorOfRandomNumbersSharesItsBlocks) {
  const char* text =
      "input x: bf16[6, 64]\nscalar seed: i64\ny = where(rand([6, 64], seed) < 0.5, x, 0)\noutput y";
  EXPECT_TRUE(uses(lowered(text), Opcode::PhiloxWords) &&
              uses(lowered(text, {}, "cpu"), Opcode::PhiloxWords));
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST_P(Programs, ChainsOfBf16OperationsKeepZerosNansAndInfinities) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> values{0,    -0.0,  kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(),
                             3e38, -3e38, 1e-40};
  for (int i = 0; i < 24; ++i) values.push_back(0.37 * (i - 12));
  const char* text =
      "input x: bf16[32]\nloud = from_bits(0x7fffffff, f32)\na = relu(x * x + x) * 3\nb = minimum(-x, 0)\n"
      "c = bf16(f32(x) + loud) * x\nd = max(abs(f32(x[8:])))\ne = max(abs(f32(x)))\noutput a, b, c, d, e";
  EXPECT_TRUE(
      verifies(shared_device(), text, {.values = {{"x", HostTensor::of(DType::BF16, {32}, values)}}}));
}

TEST_P(Programs, StridedBytesWidenTo64Bits) {
  EXPECT_TRUE(verifies(shared_device(), "input x: u8[2, B, 64]\ny = x + iota(64)\noutput y",
                       {.dims = {{"B", 2}}, .input_layouts = {{"x", {.strides = {1, 128, 2}}}}}));
}

TEST(CpuStores, LargeOutputsBypassTheCacheAndVerify) {
  const char* text = "input x: f32[M, 1]\ninput w: f32[N]\ny = x + w\noutput y";
  const RunSetup setup{.dims = {{"M", 1025}, {"N", 4100}}};
  runtime::Executable executable(text::parse(text), backend::open_device("cpu"), {});
  const ProgramRun run = run_program(executable, setup);
  EXPECT_THAT(run.lowered.launches[0].kernel->instructions,
              ::testing::Contains(::testing::Field(&ir::Instruction::streams, true)));
  EXPECT_TRUE(matches_reference(executable, run));
}

TEST_P(Programs, EmptyAndZeroDimensionalTensorsVerify) {
  const char* text = "input x: f32[M, N]\ninput s: f32[]\ny = sum(x * s, axes=1) + s\nz = s * 2\noutput y, z";
  for (const Dims& dims : {Dims{{"M", 0}, {"N", 3}}, Dims{{"M", 3}, {"N", 0}}})
    EXPECT_TRUE(verifies(shared_device(), text, {.dims = dims}));
}

TEST_P(Programs, AnExtremeOfNothingIsTheDTypes) {
  const char* text =
      "input x: f32[N]\na = max(x, allow_empty=true)\nb = min(i8(x), allow_empty=true)\noutput a, b";
  EXPECT_TRUE(verifies(shared_device(), text, {.dims = {{"N", 0}}}));
}

TEST_P(Programs, HundredsOfArgumentsVerify) {
  std::string text;
  std::string total = "x0";
  for (int i = 0; i < 300; ++i) text += formatted("input x{}: f32[5]\n", i);
  for (int i = 1; i < 300; ++i)
    text += formatted("s{} = {} + x{}\n", i, std::exchange(total, formatted("s{}", i)), i);
  EXPECT_TRUE(verifies(shared_device(), text + "output " + total));
}

TEST_P(Programs, AnUpdateInPlaceReadsBeforeItWrites) {
  for (const char* formula : {"x * 2", "flip(x, 1)", "x - mean(x, axes=0)"}) {
    EXPECT_TRUE(verifies(shared_device(), formatted("input x: f32[9, 300]\ny = {}\noutput y", formula),
                         {.in_place = {{"y", "x"}}}))
        << formula;
  }
}

TEST_P(Programs, NoOtherThreadReadsWhatOneUpdatesInPlace) {
  for (const char* program :
       {"input x: f32[]\ny = x + 1\noutput y", "input x: i8[1, 1]\ny = x + 1\noutput y",
        "input x: f32[]\ninput w: f32[9000]\ny = x + 1\nz = w * y\noutput y, z",
        "input x: f32[300]\ninput w: f32[90, 300]\ny = x + 1\nz = w * x\noutput y, z",
        "input x: f32[90, 1]\ninput w: f32[90, 300]\ny = exp(x)\nz = w * y\noutput z, y",
        "input x: f32[70, 70]\ninput w: f32[70, 70]\ny = x + transpose(w)\noutput y"}) {
    EXPECT_TRUE(verifies(shared_device(), program, {.in_place = {{"y", "x"}}})) << program;
  }
}

TEST_P(Programs, AnIndexOutOfRangeIsAnErrorAndNoStrayAccess) {
  if (GetParam() != "cpu" && GetParam() != "sim")
    GTEST_SKIP() << "a trap would end this process's use of the GPU";
  for (const double index : {-5.0, 4.0, 4294967297.0}) {
    const RunSetup setup{.values = {{"i", HostTensor::of(DType::I64, {2}, {1, index})}}};
    const char* text = "input x: f32[4, 8]\ninput i: i64[2]\ny = index_select(x, 0, i)\noutput y";
    EXPECT_THAT(error_of([&] { run_program(shared_device(), text, setup); }),
                ::testing::ContainsRegex("index|trap"))
        << index;
  }
}

using GpuTechniques = OnEachDevice;
SUREFUSE_ON_CUDA_DEVICES(GpuTechniques);

// Each has the benchmark's row length, and just enough rows not to count as a small kernel.
TEST_P(GpuTechniques, VerifyAtFullRowLength) {
  struct Case {
    const char* name;
    Dims dims;
    std::vector<Opcode> techniques;
    bool is_quick = false;
  };
  const std::vector<Case> cases{
      {"softmax", {{"M", 17}, {"N", 131072}}, {Opcode::Copy, Opcode::StoreAsync, Opcode::Prefetch}, true},
      {"softmax", {{"M", 3}, {"N", 50257}}, {Opcode::Copy, Opcode::If}, true},
      {"softmax", {{"M", 2}, {"N", 140001}}, {Opcode::StoreAsync, Opcode::If}, true},
      {"cross_entropy", {{"M", 2}, {"N", 128256}}, {Opcode::Fault}, true},
      {"cross_entropy", {{"M", 3}, {"N", 50257}}, {Opcode::If}, true},
      {"layer_norm_backward", {{"M", 270}, {"N", 4096}}, {Opcode::Prefetch, Opcode::Signal}, true},
      {"var_mean", {{"A", 1}, {"B", 513}, {"C", 2}, {"D", 65}}, {Opcode::StoreAsync}, true},
      {"batch_norm_relu",
       {{"N", 128}, {"C", 2}, {"H", 56}, {"W", 56}},
       {Opcode::Copy, Opcode::StoreAsync},
       true},
      {"batch_norm_relu_nhwc", {{"N", 43}, {"C", 256}, {"H", 14}, {"W", 14}}, {Opcode::Signal}, true},
      {"masked_softmax", {{"B", 5}, {"H", 11}, {"S", 197}}, {Opcode::ImmediateOffset}},
      {"add_rms_norm", {{"M", 129}, {"N", 16384}}, {Opcode::StoreAsync}},
      {"layer_norm", {{"M", 65}, {"N", 32768}}, {Opcode::Copy, Opcode::StoreAsync}},
      {"layer_norm", {{"M", 513}, {"N", 4096}}, {Opcode::Shuffle}},
      {"layer_norm_backward", {{"M", 172}, {"N", 12288}}, {Opcode::Prefetch}},
      {"quantize_rows", {{"M", 257}, {"N", 8192}}, {Opcode::Shuffle}},
      {"group_norm_silu", {{"N", 1}, {"G", 16}, {"H", 128}, {"W", 128}}, {Opcode::Copy, Opcode::StoreAsync}},
      {"relu_backward_bias_grad", {{"M", 1024}, {"N", 4096}}, {Opcode::Signal}},
      {"transpose_add", {{"M", 128}, {"N", 8192}}, {Opcode::Barrier}},
      {"global_norm", {{"N", 4000000}}, {Opcode::Signal}}};
  for (const Case& each : cases) {
    if (!each.is_quick && !runs_in_full()) continue;
    for (const Opcode opcode : each.techniques)
      EXPECT_TRUE(uses(lowered(workload(each.name), each.dims), opcode))
          << each.name << " lacks " << static_cast<int>(opcode);
    EXPECT_TRUE(verifies(shared_device(), workload(each.name), {.dims = each.dims})) << each.name;
  }
}

TEST_P(GpuTechniques, PairedRowsAndOblongTilesVerify) {
  // The broadcasts make many rows out of few inputs.
  EXPECT_TRUE(verifies(shared_device(),
                       "input x: bf16[63, 1, 1001]\ninput y: bf16[35, 1]\nz = sum(x * y, 2)\noutput z"));
  EXPECT_TRUE(verifies(shared_device(), workload("transpose_add"), {.dims = {{"M", 300}, {"N", 21}}}));
  EXPECT_TRUE(verifies(shared_device(), "input x: f32[300, 21]\ny = transpose(x) * 2\noutput y"));
}

TEST_P(GpuTechniques, ClusterBarriersAndMbarriersMix) {
  const char* text =
      "input x: i8[2, 65536]\ny = sum(f32(x - max(x, axes=1, keepdims=true)), axes=1)\noutput y";
  EXPECT_TRUE(uses(lowered(text), Opcode::LoadRemote) && uses(lowered(text), Opcode::StoreAsync));
  EXPECT_TRUE(verifies(shared_device(), text));
}

TEST(OlderGpus, KeepLongRowsWithoutClusters) {
  SUREFUSE_NEEDS_NVRTC();
  for (const char* device : {"sim:sm_80", "sim:sm_75"})
    EXPECT_TRUE(
        verifies(backend::open_device(device), workload("softmax"), {.dims = {{"M", 2}, {"N", 65536}}}))
        << device;
}

TEST(OlderGpus, ManyReductionsShareTheirSharedMemory) {
  SUREFUSE_NEEDS_NVRTC();
  const char* text =
      "input x: bf16[600, 256]\na = var(x, 0)\nb = var(abs(x), 0)\nc = var(x * x, 0)\nd = var(relu(x), 0)\n"
      "e = argmax(x, 0)\noutput a, b, c, d, e";
  EXPECT_TRUE(verifies(backend::open_device("sim:sm_75"), text));
}

TEST_P(GpuTechniques, OffsetsPastTwoToThe31stAreRight) {
  if (GetParam() == "sim") GTEST_SKIP() << "it takes a real GPU";
  constexpr std::int64_t kRows = (1 << 21) + 70001;
  constexpr std::int64_t kColumns = 1024;
  const backend::Memory x(device(), kRows * kColumns);
  const backend::Memory sums(device(), kRows * sizeof(std::int64_t));
  const Buffer matrix(static_cast<void*>(x.data()), DType::U8, {kRows, kColumns});
  runtime::Executable fill(
      text::parse("symbol M\nx = u8(reshape(iota(M * 1024), [M, 1024]) % 251)\noutput x"), shared_device(),
      {});
  fill.run({}, {matrix}, {.symbols = std::vector<SymbolValue>{{"M", kRows}}});
  runtime::Executable add(text::parse("input x: u8[M, N]\ny = sum(x, axes=1)\noutput y"), shared_device(),
                          {});
  add.run({matrix}, {Buffer(static_cast<void*>(sums.data()), DType::I64, {kRows})});

  std::vector<std::int64_t> results(kRows);
  device().download(results.data(), sums.data(), kRows * sizeof(std::int64_t));
  std::vector<std::int64_t> by_first_element(251);
  for (int first = 0; first < 251; ++first) {
    for (int column = 0; column < kColumns; ++column) by_first_element[first] += (first + column) % 251;
  }
  for (std::int64_t row = 0; row < kRows; ++row)
    ASSERT_EQ(results[row], by_first_element[row * kColumns % 251]) << row;
}

}  // namespace
}  // namespace surefuse::test
