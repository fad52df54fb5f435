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
  for (const std::string opcode : {"txq.width.b32", "add.unheard.s32", "tcgen05.commit.cta_group::1"}) {
    EXPECT_THAT(refusal_of(ptx_kernel("", opcode + " %r1, %r2, %r3;")),
                HasSubstr("does not support the instruction " + opcode));
  }
}

TEST(Module, SendsAKernelWithTexturesToTheCommandThatCanMakeThem) {
  EXPECT_THAT(refusal_of(ptx_kernel("", "suld.b.1d.b32.trap {%r1}, [%rd1, {%r2}];")),
              HasSubstr("surefuse simulate"));
}

TEST(Module, LinksSeveralSourcesAndKeepsTheirOwnNamesApart) {
  const std::string shared = ".weak .func nothing() { ret; }\n";
  const std::string first =
      ptx_kernel(".param .u64 y",
                 "ld.param.u64 %rd1, [y]; ld.global.u32 %r1, [own]; ld.global.u64 %rd2, [theirs]; ld.u32 "
                 "%r2, [%rd2]; st.global.v2.u32 [%rd1], {%r1, %r2};",
                 shared + ".global .u32 own = 1; .extern .global .u64 theirs;");
  const std::string second = ".version 8.0 .target sm_90 .address_size 64 " + shared +
                             ".global .u32 own = 2; .visible .global .u64 theirs = generic(own);";
  std::vector<int> y(2);
  EXPECT_EQ(problems(Trial(first + second, {}, {}).output("y", y).run()), "");
  EXPECT_THAT(y, ::testing::ElementsAre(1, 2));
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

/// The kernel for sm_90a, with `directives` before its body.
std::string for_hopper(const std::string& body, const std::string& directives = "") {
  std::string ptx = ptx_kernel("", body);
  ptx.insert(ptx.find("{\n"), directives);
  return ptx.insert(ptx.find("\n.address_size"), "a");
}

TEST(Module, RefusesFormsOfWgmmaThatDoNotExist) {
  EXPECT_THAT(refusal_of(ptx_kernel("", "wgmma.fence.sync.aligned;")), HasSubstr("needs the target sm_90a"));
  EXPECT_THAT(refusal_of(ptx_kernel("", "setmaxnreg.inc.sync.aligned.u32 64;")), HasSubstr("such as sm_90a"));
  const auto refusal = [](const char* form, const char* rest) {
    return refusal_of(for_hopper(
        formatted("wgmma.mma_async.sync.aligned.{} {{%r0,%r1,%r2,%r3}}, %rd0, %rd1, {};", form, rest)));
  };
  EXPECT_EQ(refusal("m64n8k16.f32.f16.f16", "1, 1, 1, 0, 0"), "(no error)");
  for (const char* form :
       {"m64n8k8.f32.f16.f16", "m64n12k16.f32.f16.f16", "m64n264k16.f32.f16.f16", "m64n8k16.f32.f16.bf16",
        "m64n16k16.f16.bf16.bf16", "m64n40k32.s32.s8.s8", "m64n8k8.f32.tf32.tf32"})
    EXPECT_THAT(refusal(form, "1, 1, 1, 0, 0"), HasSubstr("does not support")) << form;
  EXPECT_THAT(refusal("m64n16k16.f32.f16.f16", "1, 1, 1, 0, 0"), HasSubstr("must be a list of 8"));
  EXPECT_THAT(refusal("m64n8k16.f32.f16.f16", "1, 2, 1, 0, 0"), HasSubstr("from -1 to 1"));
}

TEST(Launch, IsRefusedIfTheTargetCannotHoldIt) {
  const auto refusal = [](const std::string& ptx, uint32_t threads, size_t dynamic,
                          std::optional<Gpu> gpu = {}) {
    Trial trial(ptx, {}, {threads});
    trial.launch.dynamic_shared_bytes = dynamic;
    trial.launch.gpu = gpu;
    return test::error_of([&] { trial.run(); });
  };
  const auto declaring = [](int bytes) { return formatted(".shared .b8 s[{}]; mov.b32 %r1, s;", bytes); };
  const std::string fine = "(no error)";
  EXPECT_EQ(refusal(ptx_kernel("", declaring(49152)), 32, 183296), fine);
  EXPECT_THAT(refusal(ptx_kernel("", declaring(49152)), 32, 183297), HasSubstr("has 232448 bytes"));
  EXPECT_THAT(refusal(ptx_kernel("", declaring(49153)), 32, 0), HasSubstr("the rest must be dynamic"));
  EXPECT_EQ(refusal(for_hopper(declaring(49153)), 32, 0), fine);
  EXPECT_EQ(refusal(ptx_kernel("", ""), 32, 101376, Gpu{120, 101376}), fine);
  EXPECT_THAT(refusal(ptx_kernel("", ""), 32, 101377, Gpu{120, 101376}), HasSubstr("on sm_120"));
  EXPECT_THAT(refusal(ptx_kernel("", ""), 32, 0, Gpu{80}),
              HasSubstr("is for sm_90, and does not run on sm_80"));
  EXPECT_THAT(refusal(for_hopper(""), 32, 0, Gpu{100}), HasSubstr("does not run on sm_100"));

  const std::string specialized = for_hopper("setmaxnreg.dec.sync.aligned.u32 24;", ".maxnreg 168 ");
  EXPECT_EQ(refusal(specialized, 384, 0), fine);
  EXPECT_THAT(refusal(specialized, 512, 0), HasSubstr("a block of 512 threads can have 128"));
  std::string sums = "%s0";
  for (int i = 1; i < 128; ++i) sums += formatted(",%s{}", i);
  const std::string wide = for_hopper(formatted(
      ".reg .b32 %s<128>; ret; wgmma.mma_async.sync.aligned.m64n256k32.s32.s8.s8 {{{}}}, %rd0, %rd1, 1;",
      sums));
  EXPECT_EQ(refusal(wide, 384, 0), fine);
  EXPECT_THAT(refusal(wide, 512, 0), HasSubstr("needs at least 129 registers"));
}

TEST(Kernel, InlineAssemblyHasTheLineOfItsStatement) {
  const char* body =
      ".loc 1 7 31\n// begin inline asm\n.loc 1 8 31\nld.global.b32 %r1, [0];\n// end inline asm\n"
      ".loc 1 9 5\nst.global.b32 [0], %r1;";
  const Outcome outcome = Trial(ptx_kernel("", body, ".file 1 \"k.py\"\n"), {}, {}).run();
  ASSERT_EQ(outcome.findings.size(), 2);
  EXPECT_EQ(outcome.findings[0].site.value_or(Site{}).source_line, 7);
  EXPECT_EQ(outcome.findings[1].site.value_or(Site{}).source_line, 9);
}

TEST(Kernel, KeepsTheAddressOfAParameterIn32Bits) {
  std::vector<uint32_t> y(2);
  Trial trial(ptx_kernel(".param .u64 y, .param .align 4 .b8 pair[8]", R"(
      ld.param.u64 %rd1, [y]; mov.b32 %r1, pair; ld.param.b32 %r2, [%r1];
      cvt.u64.u32 %rd2, %r1; cvta.param.u64 %rd2, %rd2; ld.b32 %r3, [%rd2+4]; st.v2.b32 [%rd1], {%r2, %r3};)"),
              {}, {});
  EXPECT_EQ(problems(trial.output("y", y).value(std::array<uint32_t, 2>{5, 7}).run()), "");
  EXPECT_THAT(y, ElementsAre(5, 7));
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
