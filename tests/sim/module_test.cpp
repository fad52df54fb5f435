// What the simulator refuses, and what it keeps a kernel from reaching.
#include "harness.h"
#include "support/format.h"
#include "testing/errors.h"

namespace surefuse::sim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string refusal_of(const std::string& ptx) {
  return test::error_of([&] { Trial(ptx, {}, {32}).run(); });
}

TEST(Module, NamesTheLineAndTheCauseOfWhatItCannotRead) {
  EXPECT_THAT(refusal_of("\x7f"
                         "ELF"),
              HasSubstr("ptx:1: byte 0x7f cannot be part of PTX text"));
  EXPECT_THAT(refusal_of("__global__ void k() {}"), HasSubstr("expected the .version directive"));
  EXPECT_THAT(refusal_of(".version 8.0\n.address_size 32"), HasSubstr("ptx:2: the simulator runs only"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "/* ret;")), HasSubstr("ptx:6: this comment never ends"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "add.s32 %r1, %r2;")), HasSubstr("ptx:6: add has too few operands"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "mov.b32 %r1, %r20;")), HasSubstr("%r20"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "bra nowhere;")), HasSubstr("nowhere"));
}

TEST(Module, NamesAnInstructionOrAModifierThatItLacks) {
  for (const std::string opcode :
       {"tex.1d.v4.f32.s32", "add.unheard.s32", "tcgen05.commit.cta_group::1"}) {
    EXPECT_THAT(refusal_of(ptx_kernel("", opcode + " %r1, %r2, %r3;")),
                HasSubstr("does not support the instruction " + opcode));
  }
}

TEST(Module, ALongKernelIsNotStuckWhileItWritesMoreOfItsOutput) {
  const auto findings = [](int stride) {
    const std::string body = formatted(
        "ld.param.u64 %rd1, [y]; mov.u32 %r1, 0;"
        "again: st.global.u32 [%rd1], %r1; add.u64 %rd1, %rd1, {}; add.u32 %r1, %r1, 1;"
        "setp.lt.u32 %p1, %r1, 50000; @%p1 bra again;",
        stride);
    std::vector<std::uint32_t> y(stride == 0 ? 1 : 50000);
    Trial trial(ptx_kernel(".param .u64 y", body), {}, {1});
    trial.output("y", y).launch.step_limit = 50000;
    return kinds(trial.run());
  };
  EXPECT_THAT(findings(4), ElementsAre());
  EXPECT_THAT(findings(0), ElementsAre("no-progress"));
}

TEST(Module, RefusesWhatIsPastItsLimitsWithoutTryingToHoldIt) {
  const std::string deep = std::string(100'000, '{') + std::string(100'000, '}');
  EXPECT_THAT(refusal_of(ptx_kernel("", deep)), HasSubstr("nest"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "mov.b32 %r1, " + deep + ";")), HasSubstr("ptx:6: "));
  EXPECT_THAT(refusal_of(ptx_kernel("", "", ".global .b8 g[2000000000][2000000000];")),
              HasSubstr("too large"));
  EXPECT_THAT(refusal_of(ptx_kernel("", ".shared .b8 s[2000000000]; mov.b32 %r1, s;")), HasSubstr("shared"));
  EXPECT_THAT(refusal_of(ptx_kernel("", ".local .b8 a[2000000000]; mov.b64 %rd1, a;")), HasSubstr("local"));
  EXPECT_THAT(refusal_of(ptx_kernel(".param .b8 p[40000]", "")), HasSubstr("more than 32764 bytes"));
  EXPECT_EQ(refusal_of(ptx_kernel("", ".reg .b32 %many<900000000>; mov.b32 %many899999999, 0;")),
            "(no error)");
}

TEST(Kernel, CannotReachHostMemoryThatItWasNotGiven) {
  const std::vector<uint32_t> host(8, 7);
  for (const char* access : {"st.b32 [%rd1], 0;", "st.global.b32 [%rd1], 0;", "st.local.b32 [%rd1], 0;",
                             "st.shared.b32 [%rd1], 0;", "atom.exch.b32 %r1, [%rd1], 0;",
                             "ld.b32 %r1, [%rd1];", "ld.param.b32 %r1, [%rd1];",
                             ".shared .align 4 .b8 s[4]; cp.async.ca.shared.global [s], [%rd1], 4;"}) {
    std::vector<uint32_t> seen(1);
    const std::string body = formatted(
        "ld.param.u64 %rd1, [stray]; ld.param.u64 %rd2, [seen]; mov.b32 %r1, 0; {} st.b32 [%rd2], %r1;",
        access);
    Trial trial(ptx_kernel(".param .u64 stray, .param .u64 seen", body), {}, {});
    EXPECT_THAT(kinds(trial.value(host.data()).output("seen", seen).run()), ElementsAre("out-of-bounds"))
        << access;
    EXPECT_THAT(host, Each(7)) << access;
    EXPECT_EQ(seen[0], 0) << access;
  }
}

TEST(Kernel, CannotWriteTheHostsBytesOnEitherSideOfItsBuffer) {
  std::vector<uint8_t> host(48);
  Trial trial(ptx_kernel(".param .u64 z", R"(
      ld.param.u64 %rd1, [z]; mov.u32 %r1, %tid.x; mad.wide.u32 %rd1, %r1, 1, %rd1; st.b8 [%rd1+-16], 1;)"),
              {}, {48});
  trial.launch.buffers.push_back({"z", &host[16], 16, Role::Output});
  const Outcome outcome = trial.value(&host[16]).run();
  ASSERT_THAT(kinds(outcome), ElementsAre("out-of-bounds"));
  EXPECT_EQ(outcome.findings[0].offset, -16);
  EXPECT_EQ(outcome.findings[0].count, 32);
  for (size_t i = 0; i < host.size(); ++i) EXPECT_EQ(host[i], i / 16 == 1) << i;
}

}  // namespace
}  // namespace surefuse::sim
