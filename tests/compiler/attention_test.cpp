// Attention: its values, and a query's bits wherever that query stands.
#include <gmock/gmock.h>

#include "backend/compiler.h"
#include "backend/sim/sim_device.h"
#include "emit/emit.h"
#include "support/format.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"
#include "text/print.h"

namespace surefuse::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string forward(const std::string& statements, const char* dtype = "bf16") {
  return formatted(
      "input q: {0}[B, H, L, D]\ninput k: {0}[B, J, S, D]\ninput v: {0}[B, J, S, D]\n"
      "query = iota(L)[:, None]\nkey = iota(S)\n{1}\noutput y\n",
      dtype, statements);
}

constexpr const char* kFull = "y = attention(q, k, v)";
constexpr const char* kCausal = "y = attention(q, k, v, causal=true)";
constexpr const char* kWindow = "y = attention(q, k, v, (key <= query + 30) & (key > query - 40))";
constexpr const char* kMasked = "input m: bool[B, 1, L, S]\ny = attention(q, k, v, m)";
constexpr const char* kBiased = "input m: bf16[H, L, S]\ny = attention(q, k, v, m, scale=0.1)";

std::string backward(const std::string& options) {
  return formatted(R"(
input q: bf16[B, J, H, L, D]
input k: bf16[B, J, 1, S, D]
input v: bf16[B, J, 1, S, D]
input g: bf16[B, J, H, L, D]
input m: bool[L, S]
input b: bf16[L, S]
input d: f32[B, J, H, L, 1]
input t: f32[B, J, H, L, 1]
dq = attention_pass(query_gradient, q, k, v, gradient=g, log_sum=t + 4, delta=d{0})
dk, dv = attention_pass(key_gradient, q, k, v, gradient=g, log_sum=t + 4, delta=d{0})
output dq, dk, dv)",
                   options);
}

Dims dims(std::int64_t heads, std::int64_t key_heads, std::int64_t queries, std::int64_t keys,
          std::int64_t depth, std::int64_t batch = 1) {
  return {{"B", batch}, {"H", heads}, {"J", key_heads}, {"L", queries}, {"S", keys}, {"D", depth}};
}

std::string schedulers(const lower::LoweredProgram& lowered) {
  return join(lowered.launches, "\n",
              [](const lower::Launch& each) { return each.scheduler + ": " + each.parameters; });
}

class Attention : public OnEachDevice {
 protected:
  void expect_right(const std::string& text, const RunSetup& setup, const char* shows = "attention") {
    runtime::Executable executable(text::parse(text, "a.fuse"), shared_device(), {});
    const ProgramRun run = run_program(executable, setup);
    EXPECT_TRUE(matches_reference(executable, run)) << text << schedulers(run.lowered);
    if (!has_tiles()) return;
    EXPECT_THAT(schedulers(run.lowered), HasSubstr(shows)) << text;
  }

  bool has_tiles() const { return device().target().has_wgmma || !on_gpu_target(); }
};
SUREFUSE_ON_DEVICES(Attention, device_names());

TEST_P(Attention, TakesEveryKindOfMask) {
  for (const char* statements : {kFull, kCausal, kWindow, kMasked, kBiased})
    expect_right(forward(statements), {.dims = dims(2, 1, 140, 270, 32)});
}

TEST_P(Attention, TakesAnyHeadSize) {
  for (const std::int64_t depth : {1, 19, 64, 80, 128, 200, 256})
    expect_right(forward(kCausal, "f16"), {.dims = dims(1, 1, 70, 70, depth)});
}

TEST_P(Attention, IsComposedWhereItHasNoTiles) {
  expect_right(forward(kCausal, "f32"), {.dims = dims(4, 2, 9, 12, 16)}, "");
  expect_right(forward(kFull), {.dims = dims(1, 1, 3, 5, 300)}, "");
  expect_right(forward(kFull), {.dims = dims(2, 2, 0, 5, 16)}, "");
}

TEST_P(Attention, GivesZerosToAQueryThatSeesNothing) {
  expect_right(forward("y = attention(q, k, v, (query % 3 != 0) & (key > query + 5))"),
               {.dims = dims(1, 1, 20, 20, 16)});
  expect_right(forward("y = attention(q, k, v, key > S)"), {.dims = dims(1, 1, 2, 1100, 16)});
}

TEST_P(Attention, SplitsALongCacheAmongTheSms) {
  expect_right(forward("y = attention(q, k, v, (key > 70) & (key < 2200))"),
               {.dims = dims(4, 2, 1, 3300, 32, 2)}, on_gpu_target() ? "segments" : "attention");
}

TEST_P(Attention, ReadsHeadsInsideTokensAndRepeatedKeysInPlace) {
  const std::string text = R"(
input x: bf16[2, L, 8, 32]
h = permute(x, [0, 2, 1, 3])
k = reshape(expand(h[:, 4:6, None], [2, 2, 2, L, 32]), [2, 4, L, 32])
v = reshape(expand(h[:, 6:8, None], [2, 2, 2, L, 32]), [2, 4, L, 32])
y = permute(attention(h[:, :4], k, v, causal=true), [0, 2, 1, 3])
output y)";
  for (const std::int64_t length : {1, 150}) {
    expect_right(text, {.dims = {{"L", length}}});
    EXPECT_EQ(lowered(text, {{"L", length}}).launches.size(), 1U) << length;
  }
}

TEST_P(Attention, StoresItsResultAsTheNextProjectionReadsIt) {
  const std::string text = R"(
input x: bf16[2, 70, 2, 32]
input w: bf16[64, 16]
h = permute(x, [0, 2, 1, 3])
y = reshape(permute(attention(h, h, h), [0, 2, 1, 3]), [140, 64]) @ w
output y)";
  expect_right(text, {});
  EXPECT_EQ(lowered(text, {}).launches.size(), 2U);
}

TEST_P(Attention, HasGradients) {
  expect_right(backward(", causal=true"), {.dims = dims(2, 1, 140, 140, 64)}, "key_gradient");
  expect_right(backward(""), {.dims = dims(1, 2, 30, 150, 128)}, "query_gradient");
  expect_right(backward(", mask=m, bias=b, keep=where(b > 0, 2.0, 0.0)"), {.dims = dims(1, 1, 70, 135, 24)});
}

TEST_P(Attention, CapsItsScores) {
  const std::string text = R"(
input q: bf16[1, 1, 2, L, 32]
input k: bf16[1, 1, 1, S, 32]
input m: bool[L, S]
y, t = attention_pass(forward, q, k, k, scale=0.3, cap=2.5, mask=m)
output y, t)";
  expect_right(text, {.dims = {{"L", 70}, {"S", 135}}});
  expect_right(backward(", cap=2.5, causal=true"), {.dims = dims(1, 1, 70, 70, 128)}, "key_gradient");
  expect_right(backward(", cap=-3, mask=m, bias=b"), {.dims = dims(1, 1, 30, 135, 24)}, "key_gradient");
}

TEST_P(Attention, GivesAQueryTheSameBitsInPrefillDecodingAndBehindPadding) {
  if (!has_tiles()) GTEST_SKIP() << "a composition's sums follow the number of keys";
  // Each result is that of the last query, which sees keys 37 to 1186.
  const std::string text = R"(
input q: bf16[1, 2, 1187, 32]
input k: bf16[1, 1, 1500, 32]
input v: bf16[1, 1, 1500, 32]
key = iota(1500)
real_k = k[:, :, 37:1187]
real_v = v[:, :, 37:1187]
prefill = attention(q[:, :, 37:], real_k, real_v, causal=true)[:, :, -1:]
padded = attention(q, k, v, (key >= 37) & (key <= iota(1187)[:, None]))[:, :, -1:]
chunk = attention(q[:, :, -50:], real_k, real_v, iota(1150) <= iota(50)[:, None] + 1100)[:, :, -1:]
decoded = attention(q[:, :, -1:], real_k, real_v)
cached = attention(q[:, :, -1:], k, v, (key >= 37) & (key < 1187))
output prefill, padded, chunk, decoded, cached)";
  plan::Target target = device().target();
  target.processors = 2;
  const ProgramRun run =
      run_program(GetParam() == "sim" ? backend::open_sim_device(target) : shared_device(), text, {});
  for (std::size_t i = 1; i < run.outputs.size(); ++i)
    EXPECT_TRUE(run.outputs[i].bytes == run.outputs[0].bytes) << i;
}

TEST(AttentionKernels, PassTheSimulatorsChecksWithSeveralTilesInABlock) {
  SUREFUSE_NEEDS_NVRTC();
  plan::Target target = plan::find_target("sm_90");
  target.processors = 2;
  const std::vector<std::tuple<std::string, Dims, const char*>> kinds{
      {forward(kCausal), dims(2, 1, 300, 300, 32), "tiles in pairs"},
      {forward(kFull), dims(3, 3, 70, 1100, 16), "segments in turn"},
      {backward(", causal=true"), dims(1, 2, 270, 270, 16), "tiles in pairs"}};
  for (const auto& [text, sizes, shows] : kinds) {
    runtime::Executable executable(text::parse(text, "a.fuse"), backend::open_sim_device(target), {});
    const ProgramRun run = run_program(executable, {.dims = sizes});
    EXPECT_THAT(schedulers(run.lowered), HasSubstr(shows));
    EXPECT_TRUE(matches_reference(executable, run)) << schedulers(run.lowered);
  }
}

TEST(AttentionKernels, KeepTheirProductsAsynchronous) {
  SUREFUSE_NEEDS_NVRTC();
  const plan::Target target = plan::find_target("sm_90");
  const auto compiler = backend::open_compiler(plan::with_all_instructions(target));
  const std::vector<std::pair<std::string, Dims>> kinds{
      {forward(kCausal), dims(32, 8, 4096, 4096, 128)},
      {forward(kMasked), dims(12, 12, 1024, 1024, 64, 8)},
      {forward(kFull), dims(32, 8, 1, 16384, 128)},
      {forward(kCausal), dims(8, 8, 2048, 2048, 256)},
      {backward(", causal=true"), dims(4, 8, 2048, 2048, 128)},
      {backward(""), dims(1, 12, 1024, 1024, 64)}};
  for (const auto& [text, sizes] : kinds) {
    for (const lower::Launch& launch : lowered(text, sizes).launches) {
      const backend::Compiled compiled = compiler->compile(
          launch.kernel->name, emit::source(*launch.kernel, target), backend::Format::Binary);
      EXPECT_THAT(compiled.log, Not(HasSubstr("Performance Loss"))) << launch.parameters;
    }
  }
}

TEST(AttentionPrograms, ArePrintedAsTheyAreRead) {
  for (const std::string& source : {forward(kBiased), backward(", mask=m")}) {
    const std::string printed = text::print(text::parse(source, "a.fuse"));
    EXPECT_EQ(text::print(text::parse(printed, "b.fuse")), printed);
  }
}

}  // namespace
}  // namespace surefuse::test
