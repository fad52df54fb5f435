// Matrix products: their values, their bits, and what shares their kernels.
#include <gmock/gmock.h>

#include "backend/compiler.h"
#include "backend/sim/sim_device.h"
#include "emit/emit.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::string program(const std::string& dtype, const std::string& statements) {
  return formatted(
      "input x: {0}[M, K]\ninput w: {0}[N, K]\ninput v: {0}[N, K]\ninput b: {0}[N]\ninput r: {0}[M, N]\n"
      "t = permute(w, [1, 0])\nu = permute(v, [1, 0])\n{1}\n",
      dtype, statements);
}

constexpr const char* kPlain = "y = x @ t\noutput y";
constexpr const char* kTf32 = "y = matmul(x, t, tf32=true)\noutput y";
constexpr const char* kBiasGelu = "h = bf16(matmul(x, t, dtype=f32) + b)\ny = gelu(h)\noutput y, h";
constexpr const char* kResidual = "y = x @ t + r\noutput y";
constexpr const char* kGated = "y = silu(x @ t) * (x @ u)\noutput y";
constexpr const char* kDequantized = "input q: i8[N, K]\ny = (x @ permute(bf16(q), [1, 0])) * b\noutput y";

Dims dims(std::int64_t m, std::int64_t n, std::int64_t k) { return {{"M", m}, {"N", n}, {"K", k}}; }

reference::HostTensor first_rows(reference::HostTensor tensor, std::int64_t rows) {
  tensor.bytes.resize(std::ssize(tensor.bytes) / tensor.shape[0] * rows);
  tensor.shape[0] = rows;
  return tensor;
}

std::vector<std::string> product_devices() {
  std::vector<std::string> names = device_names();
  names.emplace_back("sim:sm_80");
  return names;
}

class Products : public OnEachDevice {
 protected:
  /// Checks the result, and counts the launches that take it.
  std::size_t launches(const std::string& text, const RunSetup& setup) {
    runtime::Executable executable(text::parse(text, "p.fuse"), shared_device(), {});
    const ProgramRun run = run_program(executable, setup);
    EXPECT_TRUE(matches_reference(executable, run))
        << text
        << join(run.lowered.launches, "\n", [](const lower::Launch& each) { return each.parameters; });
    return run.lowered.launches.size();
  }

  void expect_launches(std::size_t on_gpu, const std::string& text, const RunSetup& setup) {
    const std::size_t count = launches(text, setup);
    if (device().target().has_mma) {
      EXPECT_EQ(count, on_gpu) << text;
    } else if (!on_gpu_target()) {  // it needs no alignment, but may copy a left operand into rows
      EXPECT_LE(count, on_gpu + setup.input_layouts.count("x")) << text;
    }
  }
};
SUREFUSE_ON_DEVICES(Products, product_devices());

TEST_P(Products, TakeEitherOperandByRowsOrByColumns) {
  for (const char* dtype : {"bf16", "f32"}) {
    for (const bool left_by_columns : {false, true}) {
      for (const bool right_by_columns : {false, true}) {
        RunSetup setup{.dims = dims(72, 80, 136)};
        if (left_by_columns) setup.input_layouts["x"] = {{1, 72}};
        if (right_by_columns) setup.input_layouts["w"] = {{1, 80}};
        expect_launches(1, program(dtype, kPlain), setup);
      }
    }
  }
}

TEST_P(Products, TakeAnySize) {
  for (const Dims& sizes : {dims(1, 48, 320), dims(17, 1, 64), dims(33, 51, 77), dims(5, 7, 1), dims(9, 6, 8),
                            dims(3, 5, 0), dims(0, 5, 16)}) {
    launches(program("f16", kPlain), {.dims = sizes});
  }
  launches(program("f32", kPlain), {.dims = dims(1, 19, 45)});
}

TEST_P(Products, CopyOnlyAnOperandThatIsNotAligned) {
  expect_launches(1, program("bf16", kPlain),
                  {.dims = dims(20, 24, 37), .input_layouts = {{"x", {{40, 1}}}, {"w", {{48, 1}}}}});
  expect_launches(2, program("bf16", kPlain), {.dims = dims(20, 24, 32), .input_layouts = {{"x", {{}, 1}}}});
  expect_launches(2, program("bf16", kPlain),
                  {.dims = dims(20, 24, 32), .input_layouts = {{"w", {{-32, 1}}}}});
  expect_launches(2, program("bf16", kPlain), {.dims = dims(20, 24, 32), .input_layouts = {{"x", {{0, 1}}}}});
}

TEST_P(Products, BroadcastTheirBatches) {
  expect_launches(1, "input a: bf16[2, 1, 10, 24]\ninput b: bf16[3, 24, 16]\ny = a @ b\noutput y", {});
  expect_launches(1, "input a: bf16[3, 5, 32]\ninput b: bf16[32, 16]\ny = a @ b\noutput y", {});
  expect_launches(1, "input a: f32[32]\ninput b: f32[2, 32, 16]\ny = a @ b\noutput y", {});
  // Heads inside tokens, and a slice.
  expect_launches(1,
                  "input q: bf16[2, 20, 3, 48]\nh = permute(q, [0, 2, 1, 3])\n"
                  "y = h[..., :16] @ permute(h[..., 16:32], [0, 1, 3, 2])\noutput y",
                  {});
}

TEST_P(Products, RoundToTf32OnlyWhereAllowed) {
  expect_launches(1, program("f32", kTf32), {.dims = dims(40, 48, 72)});
  expect_launches(2, program("f32", kTf32), {.dims = dims(40, 48, 72), .input_layouts = {{"w", {{1, 48}}}}});
}

TEST_P(Products, AreOneKernelWithTheirEpilogues) {
  for (const char* statements : {kBiasGelu, kResidual, kGated}) {
    expect_launches(1, program("bf16", statements), {.dims = dims(3, 40, 136)});
    expect_launches(1, program("bf16", statements), {.dims = dims(70, 93, 72)});
  }
  expect_launches(1, program("bf16", kResidual), {.dims = dims(70, 88, 72), .in_place = {{"y", "r"}}});
  expect_launches(1, program("bf16", "q = x @ t\nk = x @ u\noutput q, k"), {.dims = dims(9, 32, 64)});
}

TEST_P(Products, WriteIntoACache) {
  const std::string text = R"(
input x: bf16[3, 64]
input w: bf16[64, 48]
input cache: bf16[3, 2, 5, 24]
input later: bool[]
place = [iota(3)[:, None, None], iota(2)[:, None], i64(later) + 2, iota(24)]
y = scatter_nd(cache, place, reshape(x @ w, [3, 2, 24]))
output y)";
  expect_launches(1, text, {.in_place = {{"y", "cache"}}});
}

TEST_P(Products, DequantizeWeightsForFewRows) {
  expect_launches(1, program("bf16", kDequantized), {.dims = dims(4, 40, 296)});
  expect_launches(2, program("bf16", kDequantized), {.dims = dims(100, 40, 64)});
  const std::string nibbles = R"(
input x: bf16[2, 128]
input q: u8[24, 64]
input scale: bf16[24, 4]
codes = reshape((q[..., None] >> u8(iota(2) * 4)) & 15, [24, 4, 32])
w = reshape((bf16(codes) - 8) * scale[..., None], [24, 128])
y = x @ permute(w, [1, 0])
output y)";
  expect_launches(1, nibbles, {});
}

TEST_P(Products, ConvertEveryByteOfAWeight) {
  launches(R"(
input q: u8[8, 1]
u = q + u8(iota(256))
s = bitcast(u, i8)
a = bf16(u)
b = bf16(s & -113)
c = f16(u >> u8(iota(256) % 11))
d = f16(s)
e = f16(u)
f = bf16(s)
output a, b, c, d, e, f)",
           {});
}

TEST_P(Products, RunBesideAnIndependentNeighbour) {
  const std::string text = program("bf16", R"(
h = silu(x)
q = h @ t
k = h @ u[:, :N // 4]
p = q + flip(q, [1])
l = k * flip(k, [1])
output p, l)");
  const std::size_t count = launches(text, {.dims = dims(3, 1024, 200)});
  if (!device().target().has_mma) return;
  EXPECT_EQ(count, device().target().has_dependent_launch ? 3U : 5U);
}

TEST_P(Products, ReadGatheredMatricesInPlace) {
  const auto text = [](const char* weights) {
    return formatted(
        "input x: bf16[B, M, K]\ninput w: bf16[5, N, K]\ninput n: i32[B]\n"
        "y = x @ {}\noutput y",
        weights);
  };
  Dims sizes = dims(3, 40, 72);
  sizes["B"] = 7;
  expect_launches(1, text("transpose(index_select(w, 0, n & 3))"), {.dims = sizes});
  expect_launches(1, text("index_select(transpose(w), 0, n & 3)"), {.dims = sizes});
}

TEST_P(Products, FollowEachOther) {
  expect_launches(3, program("bf16", "y = relu(rms_norm(x) @ t) @ v\noutput y"), {.dims = dims(5, 48, 64)});
  // The first stores its odd rows with the padding that the second needs.
  expect_launches(2, program("bf16", "y = (x @ t) @ v\noutput y"), {.dims = dims(5, 43, 64)});
}

TEST_P(Products, CutALongDepthIntoSegments) {
  expect_launches(2, program("bf16", kPlain), {.dims = dims(2, 8, 16384)});
}

TEST_P(Products, GiveARowTheSameBitsInAnyBatch) {
  constexpr std::int64_t kColumns = 40;
  constexpr std::int64_t kDepth = 136;
  const std::vector<std::int64_t> batches = GetParam() == "cuda"
                                                ? std::vector<std::int64_t>{1, 2, 17, 64, 200, 5000}
                                                : std::vector<std::int64_t>{1, 17, 200};
  const std::vector<std::pair<const char*, const char*>> kinds{
      {"bf16", kPlain},    {"f16", kPlain},  {"f32", kPlain},       {"f32", kTf32},
      {"bf16", kBiasGelu}, {"bf16", kGated}, {"bf16", kDequantized}};
  for (const auto& [dtype, statements] : kinds) {
    runtime::Executable executable(text::parse(program(dtype, statements), "p.fuse"), shared_device(), {});
    const ProgramRun whole = run_program(executable, {.dims = dims(batches.back(), kColumns, kDepth)});
    for (const std::int64_t rows : batches) {
      // The last rows, which thus move to other places.
      const auto last_rows = [&](reference::HostTensor tensor) {
        tensor.bytes.erase(tensor.bytes.begin(),
                           tensor.bytes.end() - std::ssize(tensor.bytes) / tensor.shape[0] * rows);
        tensor.shape[0] = rows;
        return tensor;
      };
      RunSetup setup;
      for (std::size_t i = 0; i < whole.inputs.size(); ++i) {
        const std::string& name = executable.program().inputs[i].name;
        setup.values.emplace(name, name == "x" || name == "r" ? last_rows(whole.inputs[i]) : whole.inputs[i]);
      }
      EXPECT_TRUE(run_program(executable, setup).outputs[0].bytes == last_rows(whole.outputs[0]).bytes)
          << rows << " rows of " << dtype << ": " << statements;
    }
  }
}

TEST_P(Products, KeepTheirBitsWhetherFusedOrNot) {
  const RunSetup setup{.dims = dims(70, 48, 136)};
  const ProgramRun fused = run_program(shared_device(), program("bf16", kResidual), setup);
  const ProgramRun apart =
      run_program(shared_device(), program("bf16", "y = flip(flip(x @ t) + flip(r))\noutput y"), setup);
  const ProgramRun cut = run_program(
      shared_device(),
      program("bf16", "p = x @ t\nopaque \"cut\" reads p gives z: f32[]\ny = p + r\noutput y, p"), setup);
  EXPECT_TRUE(fused.outputs[0].bytes == apart.outputs[0].bytes);
  EXPECT_TRUE(fused.outputs[0].bytes == cut.outputs[0].bytes);
}

TEST_P(Products, GiveTheSimulatorsBitsOnAGpu) {
  if (GetParam() != "cuda") GTEST_SKIP() << "it takes a GPU";
  const auto simulator = backend::open_sim_device(device().target());
  const std::vector<std::pair<const char*, const char*>> kinds{
      {"bf16", kResidual}, {"f16", kPlain}, {"f32", kPlain}, {"f32", kTf32}, {"bf16", kDequantized}};
  for (const auto& [dtype, statements] : kinds) {
    for (const std::int64_t rows : {3, 150}) {
      const RunSetup setup{.dims = dims(rows, 72, 264)};
      EXPECT_TRUE(run_program(shared_device(), program(dtype, statements), setup).outputs ==
                  run_program(simulator, program(dtype, statements), setup).outputs)
          << rows << " rows of " << dtype << ": " << statements;
    }
  }
}

TEST_P(Products, GiveTheCpusBitsWithPortableMath) {
  SUREFUSE_NEEDS_NVRTC();
  const auto cpu = backend::open_device("cpu");
  const auto without_tiles = backend::open_sim_device(plan::find_target("sm_75"));
  const std::vector<std::pair<const char*, const char*>> kinds{
      {"bf16", kGated}, {"f16", kPlain}, {"f32", kTf32}, {"bf16", kDequantized}};
  for (const auto& [dtype, statements] : kinds) {
    for (const std::int64_t rows : {1, 21}) {
      const RunSetup setup{.dims = dims(rows, 19, 70), .math = {.portable = true}};
      EXPECT_TRUE(
          run_program(on_gpu_target() ? shared_device() : without_tiles, program(dtype, statements), setup)
              .outputs == run_program(cpu, program(dtype, statements), setup).outputs)
          << rows << " rows of " << dtype << ": " << statements;
    }
  }
}

// The sizes pass the edges of a tile's rows, columns and depth.
TEST(CpuProducts, GiveEveryTileAndLayoutTheSameBits) {
  const auto cpu = backend::open_device("cpu");
  const std::vector<std::pair<const char*, std::int64_t>> kinds{
      {"f32", 531}, {"bf16", 1062}, {"bf16", 37}, {"f16", 70}};
  for (const auto& [dtype, depth] : kinds) {
    runtime::Executable executable(text::parse(program(dtype, kPlain), "p.fuse"), cpu, {});
    const ProgramRun whole = run_program(executable, {.dims = dims(397, 277, depth)});
    EXPECT_TRUE(matches_reference(executable, whole)) << dtype;
    for (const std::int64_t rows : {1, 15}) {
      RunSetup setup{.dims = dims(rows, 277, depth),
                     .values = {{"x", first_rows(whole.inputs[0], rows)}, {"w", whole.inputs[1]}}};
      for (const std::vector<std::int64_t>& strides : {std::vector<std::int64_t>{depth + 1, 1}, {1, 277}}) {
        setup.input_layouts["w"] = {strides, 1};
        EXPECT_TRUE(run_program(executable, setup).outputs[0] == first_rows(whole.outputs[0], rows))
            << rows << " rows of " << dtype << " with strides " << strides[0] << " and " << strides[1];
      }
    }
  }
}

TEST(CpuProducts, GiveDequantizedWeightsTheBitsOfStoredOnes) {
  const auto cpu = backend::open_device("cpu");
  for (const char* dtype : {"f32", "bf16"}) {
    for (const char* codes : {"reshape(cat([q[..., None] & 15, q[..., None] >> 4], 2), [37, 5, 64])",
                              "reshape(cat([q, q], 1), [37, 5, 64])"}) {
      const std::string inputs = formatted(
          "input x: {0}[M, 320]\ninput q: u8[37, 160]\ninput s: {0}[37, 5, 1]\n"
          "w = reshape(({0}({1}) - 8) * s, [37, 320])\ny = x @ transpose(w)\n",
          dtype, codes);
      const ProgramRun stored = run_program(cpu, inputs + "output y, w", {.dims = {{"M", 70}}});
      EXPECT_EQ(stored.lowered.launches.size(), 2U);
      for (const std::int64_t rows : {1, 5, 40}) {
        const RunSetup setup{.values = {{"x", first_rows(stored.inputs[0], rows)},
                                        {"q", stored.inputs[1]},
                                        {"s", stored.inputs[2]}}};
        const ProgramRun fused = run_program(cpu, inputs + "output y", setup);
        EXPECT_EQ(fused.lowered.launches.size(), 1U);
        EXPECT_TRUE(fused.outputs[0] == first_rows(stored.outputs[0], rows)) << rows << " rows of " << inputs;
      }
    }
  }
}

struct Kind {
  const char* dtype;
  const char* statements;
  Dims sizes;
  const char* shows;  // in the scheduler's parameters
};

// With so few SMs, small sizes get the kernels of large ones.
TEST(LargeProducts, PassTheSimulatorsChecks) {
  SUREFUSE_NEEDS_NVRTC();
  const std::vector<std::pair<const char*, Kind>> kinds{
      {"sm_90", {"bf16", kBiasGelu, dims(750, 512, 264), "clusters of 1 x 2"}},
      {"sm_90", {"bf16", kPlain, dims(250, 1000, 520), "clusters of 2 x 1"}},
      {"sm_90", {"bf16", kGated, dims(500, 250, 200), "224 epilogue threads"}},
      {"sm_90", {"bf16", kResidual, dims(5, 1100, 520), "224 epilogue threads"}},
      {"sm_90", {"bf16", kDequantized, dims(5, 600, 904), "384 producer"}},
      {"sm_80", {"bf16", kDequantized, dims(5, 300, 704), "mma.sync"}},
      {"sm_90", {"f32", kPlain, dims(250, 500, 104), "FMA"}},
      {"sm_80", {"bf16", kResidual, dims(380, 380, 200), "mma.sync"}}};
  for (const auto& [name, kind] : kinds) {
    plan::Target target = plan::find_target(name);
    target.processors = 2;
    runtime::Executable executable(text::parse(program(kind.dtype, kind.statements), "p.fuse"),
                                   backend::open_sim_device(target), {});
    const ProgramRun run = run_program(executable, {.dims = kind.sizes});
    EXPECT_THAT(run.lowered.launches.at(0).parameters, HasSubstr(kind.shows));
    EXPECT_TRUE(matches_reference(executable, run)) << run.lowered.launches[0].parameters;
  }
}

TEST(LargeProducts, SpillNothing) {
  SUREFUSE_NEEDS_NVRTC();
  const Dims large = dims(8192, 4096, 4096);
  const Dims few = dims(1, 4096, 4096);
  const std::vector<Kind> kinds{{"bf16", kBiasGelu, large}, {"bf16", kResidual, large},
                                {"f16", kGated, large},     {"f32", kPlain, large},
                                {"f32", kTf32, large},      {"bf16", kGated, few},
                                {"bf16", kDequantized, few}};
  for (const char* name : {"sm_90", "sm_80", "sm_89"}) {
    const plan::Target target = plan::find_target(name);
    const auto compiler = backend::open_compiler(plan::with_all_instructions(target));
    for (const Kind& kind : kinds) {
      const lower::Launch launch =
          lowered(program(kind.dtype, kind.statements), kind.sizes, name).launches.at(0);
      const backend::Compiled compiled = compiler->compile(
          launch.kernel->name, emit::source(*launch.kernel, target), backend::Format::Binary);
      EXPECT_EQ(compiled.spill_bytes, 0) << name << ": " << launch.parameters;
      EXPECT_THAT(compiled.log, Not(HasSubstr("Performance Loss"))) << launch.parameters;
    }
  }
}

TEST(LargeProducts, FetchWeightsBeforeTheyWait) {
  const lower::LoweredProgram two =
      lowered(program("bf16", "y = (x @ t) @ v\noutput y"), dims(1, 2048, 2048));
  const auto before_waiting = [&](int launch) {
    const std::string text = ir::to_string(*two.launches.at(launch).kernel);
    return text.substr(0, text.rfind("await_dependencies"));
  };
  // Whatever ran before the call may have written the first one's.
  EXPECT_THAT(before_waiting(0), AllOf(Not(HasSubstr("copy_box")), Not(HasSubstr("launch_dependents"))));
  EXPECT_THAT(before_waiting(1), AllOf(HasSubstr("copy_box"), HasSubstr("launch_dependents")));
}

}  // namespace
}  // namespace surefuse::test
