// The files and options that `surefuse check` takes, and those that it refuses.
#include "checking.h"
#include "support/format.h"
#include "support/process.h"

namespace surefuse::check {
namespace {

using ::testing::AllOf;

constexpr const char* kCopy = "input x: f32[32]\nz = copy(x)\noutput z\n";
const std::string kCopyInCuda =
    "// Copies.\n__global__ void copy(const float* x, float* z) {\n  z[threadIdx.x] = x[threadIdx.x];\n}\n";
const std::string kCopyInPtx = R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 x, .param .u64 z) {
  .reg .b32 %r; .reg .b64 %from, %to;
  mov.u32 %r, %tid.x;
  ld.param.u64 %from, [x]; mad.wide.u32 %from, %r, 4, %from;
  ld.param.u64 %to, [z]; mad.wide.u32 %to, %r, 4, %to;
  ld.global.b32 %r, [%from];
  st.global.b32 [%to], %r;
  ret;
}
)";

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

using Requests = Checking;

TEST_F(Requests, ArgumentsCanBeReorderedNumbersScratchAndZeroedOutputs) {
  constexpr const char* kSource = R"(
    __global__ void k(long long n, float* z, float half, const float* x, float a, int* count, char one) {
      if (threadIdx.x < n) atomicAdd(z, a * half * one * x[threadIdx.x] + *count);
    })";
  constexpr const char* kSpec = "input x: f32[N]\nscalar a: f32\nz = sum(a * x) / 2\noutput z\n";
  const std::string options = "--dim N=20 --input a=3 --args ";
  EXPECT_THAT(check(kSource, kSpec, options + "N,z=0,0.5,x,a,scratch:4,1"), Passes());
  EXPECT_THAT(check(kSource, kSpec, options + "N,z,0.5,x,a,scratch:4,1"), FailsWith("uninitialized"));
  EXPECT_THAT(check(kSource, kSpec, options + "N,z,0.5,x,a,scratch:4,300"), IsRefusedWith("does not fit"));
  EXPECT_THAT(check(kSource, kSpec, options + "2e1,z,0.5,x,a,scratch:4,1"),
              IsRefusedWith("needs an integer"));
  EXPECT_THAT(check(kSource, kSpec, options + "N,z,x,x,a,scratch:4,1"), IsRefusedWith("needs a pointer"));
  EXPECT_THAT(check(kSource, kSpec, options + "N,z,0.5,xx,a,scratch:4,1"), IsRefusedWith("neither a number"));
  EXPECT_THAT(check(kSource, kSpec, "--dim N=20"), IsRefusedWith("k has 7 parameters, but the spec has 4"));
}

TEST_F(Requests, ANumberMayFillAnUnsignedParameter) {
  constexpr const char* kSource =
      "__global__ void k(const float* x, float* z, size_t all) { if (~all == 0) z[threadIdx.x] = "
      "x[threadIdx.x]; }";
  EXPECT_THAT(check(kSource, kCopy, "--args x,z,18446744073709551615"), Passes());
  EXPECT_THAT(check(kSource, kCopy, "--args x,z,18446744073709551616"),
              IsRefusedWith("an integer that fits"));
}

TEST_F(Requests, AnOutputMayStartAsAnInputForAKernelThatWorksInPlace) {
  constexpr const char* kSource =
      "__global__ void k(const float* x, float* y) { y[threadIdx.x] += 2 * x[threadIdx.x]; }";
  constexpr const char* kSpec =
      "input x: f32[32]\ninput y: f32[32]\ninput w: f16[32]\nz = 2 * x + y\noutput z\n";
  EXPECT_THAT(check(kSource, kSpec, "--args x,z=y"), Passes());
  EXPECT_THAT(check(kSource, kSpec, "--args x,z=x"), FailsWith("wrong-result"));
  EXPECT_THAT(check(kSource, kSpec, "--args x,z=w"), IsRefusedWith("the input is f16[32]"));
  EXPECT_THAT(check(kSource, kSpec, "--args x,y=0"), IsRefusedWith("no output 'y'"));
}

TEST_F(Requests, OneOfSeveralKernelsIsChosenByItsPlainName) {
  const std::string source = kCopyInCuda + R"(
    namespace n { template <int kScale> __global__ void scale(const float* x, float* z) { z[threadIdx.x] = kScale; } }
    template __global__ void n::scale<2>(const float*, float*);)";
  EXPECT_THAT(check(source, kCopy, ""), AllOf(IsRefusedWith("--kernel"), IsRefusedWith("n::scale<2>")));
  EXPECT_THAT(check(source, kCopy, "--kernel copy"), Passes());
  EXPECT_THAT(check(source, kCopy, "--kernel scale"), FailsWith("n::scale<2> of"));
  EXPECT_THAT(check(source, kCopy, "--kernel paste"), IsRefusedWith("no kernel named 'paste'"));
}

TEST_F(Requests, ATemplateInAHeaderIsInstantiatedByItsName) {
  constexpr const char* kSource = R"(#pragma once
    namespace n {
    template <class T, unsigned kWidth, bool kUnused = true>
    __global__ void k(const T* x, T* z) { if (threadIdx.x < kWidth) z[threadIdx.x] = x[threadIdx.x]; }
    })";
  EXPECT_THAT(check(kSource, kCopy, "--kernel n::k<float,32>", "k.cuh"), Passes());
  EXPECT_THAT(check(kSource, kCopy, "--kernel n::k<float,16>", "k.cuh"), FailsWith("unwritten-output"));
  EXPECT_THAT(check(kSource, kCopy, "--kernel n::k<32>", "k.cuh"), IsRefusedWith("cannot compile"));
  EXPECT_THAT(check(kSource, kCopy, "--kernel k;k<1>", "k.cuh"), IsRefusedWith("not the name of a kernel"));
  EXPECT_THAT(check(kSource, kCopy, "", "k.cuh"), IsRefusedWith("a template needs --kernel"));
}

TEST_F(Requests, AStructureIsGivenByItsFields) {
  constexpr const char* kSource = R"(
    struct View { char one; const float* data; int length; };
    struct Job { View x; float half; double two; float* z; };
    __global__ void k(Job job, uint3 zeros) {
      if (threadIdx.x < job.x.length)
        job.z[threadIdx.x] = job.x.data[threadIdx.x + zeros.z] * job.x.one * job.half * job.two;
    })";
  EXPECT_THAT(check(kSource, kCopy, "--block 64 --args {{i8:1,x,32},0.5,f64:2,z},0"), Passes());
  EXPECT_THAT(check(kSource, kCopy, "--args {{i8:1,x,32},0.5,f64:2,z},{0,0,1}"),
              FailsWith("offset 128 of x"));
  EXPECT_THAT(check(kSource, kCopy, "--args {{i8:1,x,32},0.5,2.0,z},0"),
              IsRefusedWith("those fields take 40 bytes"));
  EXPECT_THAT(check(kSource, kCopy, "--args {{i8:300,x,32}},0"), IsRefusedWith("does not fit"));
  EXPECT_THAT(check(kSource, kCopy, "--args 1,0"), IsRefusedWith("a structure is given as in"));
}

TEST_F(Requests, TheCompilerHasItsOwnStandardAndTheUsersFlags) {
  const auto needing = [](std::string_view line) { return formatted("{}\n{}", line, kCopyInCuda); };
  EXPECT_THAT(check(needing("__device__ int concept;"), kCopy, ""), Passes());
  EXPECT_THAT(check(needing("template <class T> concept Any = true;"), kCopy, ""), Passes());
  EXPECT_THAT(check(needing("static_assert(__cplusplus == 201402 && ONE, \"\");"), kCopy,
                    "--flag=-std=c++14 --flag=-DONE=(1) --flag=-O3"),
              Passes());
  EXPECT_THAT(check(kCopyInCuda, kCopy, "--flag=-x;y"), IsRefusedWith("one plain word"));
}

TEST_F(Requests, AClusterCanBeGivenAtLaunch) {
  constexpr const char* kSource = R"(__global__ void k(const float* x, float* z) {
    const unsigned i = __clusterRelativeBlockRank() * 16 + threadIdx.x;
    z[i] = x[i];
  })";
  EXPECT_THAT(check(kSource, kCopy, "--grid 2 --block 16 --cluster 2"), Passes());
  EXPECT_THAT(check(kSource, kCopy, "--grid 2 --block 16"), FailsWith("unwritten-output"));
  EXPECT_THAT(check(kSource, kCopy, "--grid 3 --cluster 2"), IsRefusedWith("do not divide"));
}

TEST_F(Requests, WithoutASpecOnlyTheAccessesAreJudged) {
  const auto run = [&](const char* arguments) {
    return test::run_surefuse({"check", save("k.cu", kCopyInCuda), "--dim", "N=16", "--args", arguments});
  };
  const CommandResult sound = run("input:f32[2, N],output:f32[32]");
  EXPECT_THAT(sound, Passes());
  EXPECT_THAT(sound.out, ::testing::EndsWith("not checked, since there is no spec\naccesses: passed\n"));
  EXPECT_THAT(run("input:f32[N],scratch:128"), FailsWith("offset 64 of input (parameter 1)"));
  EXPECT_THAT(run("scratch:128,output:f32[33]"), FailsWith("unwritten-output"));
  EXPECT_THAT(run("input:f32[M],scratch:128"), IsRefusedWith("'M' is neither an extent nor a symbol"));
  EXPECT_THAT(test::run_surefuse({"check", folder_ / "k.cu"}), IsRefusedWith("no spec describes them"));
}

TEST_F(Requests, HeadersMacrosAndDynamicSharedMemoryAreTaken) {
  create_folders(folder_ / "headers");
  save("beside.h", "extern __shared__ float staged[];\n");
  save("headers/far.h", "#define MIRROR(i) (LAST - (i))\n");
  constexpr const char* kSource = R"(#include <cstdint>
    #include "beside.h"
    #include <far.h>
    __global__ void k(const float* x, float* z) {
      const uint32_t t = threadIdx.x;
      staged[MIRROR(t)] = x[MIRROR(t)];
      __syncthreads();
      z[t] = staged[t];
    })";
  const std::string options = "-DLAST=31 -I " + folder_ / "headers";
  EXPECT_THAT(check(kSource, kCopy, options + " --shared 128"), Passes());
  EXPECT_THAT(check(kSource, kCopy, options + " --shared 124"), FailsWith("offset 124 of staged"));
}

TEST_F(Requests, CommonStandardNamesNeedNoNvcc) {
  constexpr const char* kSource = R"(#include <cmath>
    #ifndef __CUDACC_RTC__
    #error nvcc was needed
    #endif
    static_assert(-INFINITY < -FLT_MAX && INT64_MIN < INT32_MIN && 1 + DBL_EPSILON > 1);
    __global__ void k(const float* x, float* z) {
      const std::uint32_t t = uint(threadIdx.x);
      z[t] = fmaxf(x[t], -INFINITY) * sin(M_PI / 2) * M_SQRT2 * M_SQRT1_2;
    })";
  EXPECT_THAT(check(kSource, kCopy, ""), Passes());
}

TEST_F(Requests, AFileWithHostCodeGoesToNvccAndItsPathToNoShell) {
  if (!find_program("nvcc")) GTEST_SKIP() << "there is no nvcc";
  const std::string place = "a \"b\" $HOME `c`, d";
  create_folders(folder_ / place);
  save(place + "/host.h", "#include <stdlib.h>\nint main() { copy<<<1, SIZE>>>(nullptr, nullptr); }\n");
  const CommandResult result =
      check(kCopyInCuda + "#include \"host.h\"\n", kCopy, "-DSIZE=(32) --block 33", place + "/k.cu");
  EXPECT_THAT(result, FailsWith("k.cu:3\n    | z[threadIdx.x] = x[threadIdx.x];"));
}

TEST_F(Requests, PtxIsQuotedByItsOwnLines) {
  EXPECT_THAT(check(kCopyInPtx, kCopy, "", "k.ptx"), Passes());
  EXPECT_THAT(check(kCopyInPtx, kCopy, "--block 33", "k.ptx"),
              FailsWith("PTX line 9\n    | ld.global.b32 %r, [%from];"));
}

TEST_F(Requests, AnInstructionThatTheSimulatorLacksIsNamedEvenIfItNeverRuns) {
  EXPECT_THAT(check(replaced(kCopyInPtx, "ret;", "ret; tcgen05.wait::ld.sync.aligned;"), kCopy, "", "k.ptx"),
              IsRefusedWith(
                  "k.ptx:11: the simulator does not support the instruction tcgen05.wait::ld.sync.aligned"));
}

TEST_F(Requests, FilesAreReadAsEditorsSaveThem) {
  for (const auto& [name, text] :
       {std::pair("größe 1.cu", kCopyInCuda), std::pair("größe 1.PTX", kCopyInPtx)}) {
    const CommandResult clean = check(text, kCopy, "--block 33", name);
    ASSERT_THAT(clean, AllOf(FailsWith("out-of-bounds"), FailsWith("\n    | ")));
    for (const std::string& variant :
         {"\xEF\xBB\xBF" + text, replaced(text, "\n", "\r\n"), replaced(text, "\n", "\r"),
          replaced(text, "  ", "\t"), text + "\n\n// größer 大"})
      EXPECT_EQ(check(variant, kCopy, "--block 33", name).out, clean.out) << variant;

    std::string wide = "\xFF\xFE";
    for (const char character : text) wide += {character, '\0'};
    EXPECT_EQ(check(wide, kCopy, "--block 33", name).out, clean.out);
    EXPECT_THAT(check(wide.substr(2), kCopy, "", name), IsRefusedWith("UTF-16 without its byte-order mark"));
  }
}

TEST_F(Requests, WhatCannotBeLaunchedIsRefusedWithItsReason) {
  const std::pair<const char*, const char*> refusals[] = {
      {"--block 2000", "a block has 1 to 1024 threads"},
      {"--grid 1,70000", "at most 65535 along y and z"},
      {"--grid 0", "--grid"},
      {"--grid 1,1,1,1", "at most three axes"},
      {"--tile N", "none named 'N'"},
      {"--shared 300000", "bytes of shared memory"},
      {"--rtol -1", "--rtol needs a number of at least 0"},
      {"--device cpu", "on device sim or cuda"},
      {"--target gfx942", "for an NVIDIA target"},
      {"-DA", "-I and -D are for CUDA source"},
  };
  for (const auto& [options, reason] : refusals)
    EXPECT_THAT(check(kCopyInPtx, kCopy, options, "k.ptx"), IsRefusedWith(reason)) << options;
  EXPECT_THAT(check("", kCopy, "", "k.txt"), IsRefusedWith("a .cu or a .ptx file"));
  EXPECT_THAT(check("", kCopy, ""), IsRefusedWith("has no kernel"));
  EXPECT_THAT(check(replaced(kCopyInCuda, "= x", "= y"), kCopy, ""), IsRefusedWith("k.cu(3): error"));
}

}  // namespace
}  // namespace surefuse::check
