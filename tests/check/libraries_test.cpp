// Correct kernels that are built on CUDA's libraries must pass.
#include "backend/cuda/nvrtc.h"
#include "check/compile.h"
#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

constexpr const char* kSum = "input x: i32[M, N]\nz = i32(sum(x, axes=1))\noutput z\n";
constexpr const char* kScan = "input x: i32[M, N]\nz = i32(cumsum(x, 1))\noutput z\n";

class Libraries : public Checking, public ::testing::WithParamInterface<Build> {
 protected:
  void SetUp() override {
    SUREFUSE_NEEDS_NVRTC();
    const std::string headers = folder_of(backend::Nvrtc().path()) + "/../include/";
    for (const char* header : {"cooperative_groups.h", "crt/mma.h", "nv/target"}) {
      if (!is_file(headers + header)) GTEST_SKIP() << "this NVRTC has no " << header << " beside it";
    }
  }

  /// The headers are slow to compile, so that is done once for all the kernels.
  void compile(const std::string& name) {
    const std::string path = "tests/check/kernels/" + name;
    ptx_ = compile_to_ptx({path, read_file(path)}, "sm_90", GetParam());
  }

  CommandResult run(const std::string& kernel, const std::string& spec, const std::string& options) const {
    return check(ptx_, spec, "--kernel " + kernel + " " + options, "k.ptx");
  }

 private:
  std::string ptx_;
};

TEST_P(Libraries, TheirIntegerTypesAgreeWithOursSoThatNoNvccIsNeeded) {
  const char* text = R"(
#ifndef __CUDACC_RTC__
#error this was left to nvcc
#endif
#include <cuda/std/cstdint>
extern "C" __global__ void largest(int64_t* z) { *z = INT64_MAX; })";
  EXPECT_THAT(compile_to_ptx({"k.cu", text}, "sm_90", GetParam()),
              ::testing::HasSubstr("9223372036854775807"));
}

TEST_P(Libraries, CubsBlockPrimitivesGetNoFinding) {
  compile("cub.cu");
  const std::string blocks = "--grid 2 --block 96";
  for (const char* kernel : {"sum_by_warps", "sum_by_raking"})
    EXPECT_THAT(run(kernel, kSum, blocks + " --dim M=2,N=301"), Passes());
  for (const char* kernel : {"scan_by_warps", "scan_by_raking"})
    EXPECT_THAT(run(kernel, kScan, blocks + " --dim M=2,N=301"), Passes());
  EXPECT_THAT(
      run("sum_of_few", "input x: f32[M, N]\nz = sum(x, axes=1)\noutput z\n", blocks + " --dim M=2,N=41"),
      Passes());

  // The element at place p is the least that more than p elements do not exceed.
  constexpr const char* kSort = R"(input x: i32[2, 384]
ranks = sum(x[:, None, :] <= x[:, :, None], axes=2)
z = min(where(ranks[:, None, :] > iota(384)[:, None], x[:, None, :], 2147483647), axes=2)
output z)";
  EXPECT_THAT(run("sort", kSort, blocks), Passes());
  constexpr const char* kHistogram = R"(input x: i32[2, 384]
z = i32(sum(x[:, None, :] % 16 == iota(16)[:, None], axes=2))
output z)";
  EXPECT_THAT(run("histogram", kHistogram, blocks), Passes());
}

TEST_P(Libraries, CooperativeGroupsGetNoFinding) {
  compile("groups.cu");
  const std::string rows = "--dim M=6,N=300 --block 128 --grid 6";
  for (const char* kernel : {"sum_by_narrow_tiles", "sum_by_wide_tiles", "sum_by_coalesced_threads",
                             "sum_after_async_copies", "sum_through_a_pipeline", "sum_in_a_cluster"})
    EXPECT_THAT(run(kernel, kSum, rows), Passes());
  EXPECT_THAT(run("scan", kScan, rows), Passes());
  EXPECT_THAT(run("sum_over_the_grid", "input x: i32[M, N]\nz = i32(sum(x))\noutput z\n",
                  rows + " --args x,z,scratch:24,M,N"),
              Passes());
}

TEST_P(Libraries, WarpMatrixFunctionsMultiplyInEachShapeAndType) {
  compile("fragments.cu");
  const auto spec = [](const char* factor, const char* sum) {
    return formatted(
        "input a: {0}[32, 32]\ninput b: {0}[32, 32]\ninput c: {1}[32, 32]\n"
        "z = {1}(matmul(f64(a), transpose(f64(b))) + c)\noutput z\n",
        factor, sum);
  };
  for (const char* kernel : {"square", "tall", "wide"})
    EXPECT_THAT(run(kernel, spec("f16", "f32"), ""), Passes());
  EXPECT_THAT(run("all_f16", spec("f16", "f16"), ""), Passes());
  EXPECT_THAT(run("of_bf16", spec("bf16", "f32"), ""), Passes());
  EXPECT_THAT(run("of_tf32", spec("f32", "f32"), ""), Passes());
  EXPECT_THAT(run("of_f64", spec("f64", "f64"), ""), Passes());
  EXPECT_THAT(run("of_i8", spec("i8", "i32"), ""), Passes());
  EXPECT_THAT(run("square", spec("f16", "f32"), "--block 16"), FailsWith("needs all 32 lanes"));
}

INSTANTIATE_TEST_SUITE_P(, Libraries, ::testing::Values(Build::Optimized, Build::AsWritten),
                         [](const auto& build) {
                           return build.param == Build::Optimized ? "Optimized" : "AsWritten";
                         });

}  // namespace
}  // namespace surefuse::check
