// The compilers and drivers that other machines have.
#include <bit>

#include "cli/fixture.h"
#include "support/environment.h"

namespace surefuse::test {
namespace {

class Toolchain : public ::testing::Test, protected InScratchFolder {
 protected:
  /// A compiler whose own flags come last, and so override ours.
  std::string forcing(const std::string& compiler, const std::string& flags) const {
    const std::string name = formatted("cxx{}", std::hash<std::string>()(compiler + flags));
    return write_script(path(name), formatted("exec {} \"$@\" {}", compiler, flags));
  }

  /// As a user would build it, so with the start-up code that the flags bring.
  void build_library(const std::string& name, const std::string& source,
                     const std::string& flags = "") const {
    write(name + ".cpp", source);
    ASSERT_THAT(run_process(words(formatted("c++ -shared -fPIC {0} @{1}.cpp -o @{1}", flags, name))),
                succeeds());
  }

  CommandResult with(const std::string& compiler, const std::string& line) const {
    const ScopedVariable chosen("SUREFUSE_CXX", compiler);
    return surefuse(line);
  }

  ScopedVariable no_cache_{"SUREFUSE_CACHE", "off"};
};

/// The paths in `SUREFUSE_TEST_COMPILERS`, which CI sets to the oldest GCC and the newest Clang.
std::vector<std::string> other_compilers() {
  std::istringstream list(environment_variable("SUREFUSE_TEST_COMPILERS").value_or(""));
  std::vector<std::string> paths;
  for (std::string path; std::getline(list, path, ':');) paths.push_back(path);
  return paths;
}

TEST_F(Toolchain, OtherCompilersBuildKernelsThatVerify) {
  if (other_compilers().empty()) GTEST_SKIP() << "SUREFUSE_TEST_COMPILERS names none";
  for (const std::string& compiler : other_compilers()) {
    for (const char* workload : {"layer_norm", "quantize_rows", "transpose_add", "cross_entropy"}) {
      const std::string job =
          formatted("benchmarks/workloads/{}.fuse --dim M=67,N=1031 --device cpu", workload);
      EXPECT_THAT(with(compiler, "run --verify " + job), succeeds()) << compiler;
#ifdef __x86_64__
      EXPECT_THAT(with(forcing(compiler, "-march=x86-64"), "run --verify --math portable " + job), succeeds())
          << compiler;
      // This processor has at most one of the two as its own, and may not run the other.
      for (const char* level : {"-march=x86-64-v3", "-march=x86-64-v4"}) {
        EXPECT_THAT(with(forcing(compiler, level), "emit --format binary --out @code " + job), succeeds())
            << compiler;
      }
#endif
    }
  }
}

TEST_F(Toolchain, ProductsAttentionAndShufflesHaveTheSameBitsWithAnyCompilerAndRegisters) {
  write("p.fuse", R"(
input x: bf16[1, 2, 19, 70]
input w: bf16[21, 70]
input q: u8[21, 70]
one = x[0, 0, :1] @ transpose(w)
small = x[0, 1, :1] @ transpose(bf16(q))
y = attention(x, x, x, causal=true) @ transpose(w)
wide = f64(w[:, :23, None])
stacked = cat([wide, f64(w[:, 1::3, None]), -wide], 2)
flipped = reshape(q, [490, 3])[:, ::-1]
output one, small, y, stacked, flipped)");
  const std::string job = "run @p.fuse --device cpu --verify --out @";
  ASSERT_THAT(with("c++", job + "native"), succeeds());
  std::vector<std::string> compilers = other_compilers();
#ifdef __x86_64__
  compilers.push_back(forcing("c++", "-march=x86-64"));
  if (__builtin_cpu_supports("avx2")) compilers.push_back(forcing("c++", "-march=x86-64-v3"));
#endif
  for (const std::string& compiler : compilers) {
    ASSERT_THAT(with(compiler, job + "other"), succeeds()) << compiler;
    for (const std::string file : {"/one.npy", "/small.npy", "/y.npy", "/stacked.npy", "/flipped.npy"})
      EXPECT_TRUE(read_file(path("other" + file)) == read_file(path("native" + file))) << compiler << file;
  }
}

TEST_F(Toolchain, FastMathIsUndoneWhereItCanBeAndElseRefused) {
  write("p.fuse", "input x: f32[50]\ny = where(isnan(sqrt(x)), x + 1e8 - 1e8, x / 3)\noutput y");
  const std::string job = "run @p.fuse --device cpu --verify --out @";
  std::vector<std::string> compilers = other_compilers();
  compilers.emplace_back("c++");
  for (const std::string& compiler : compilers) {
    ASSERT_THAT(with(compiler, job + "plain"), succeeds());
    for (const char* flag :
         {" -ffast-math", " -Ofast", " -funsafe-math-optimizations", " -ffinite-math-only"}) {
      ASSERT_THAT(with(compiler + flag, job + "undone"), succeeds()) << compiler << flag;
      EXPECT_EQ(read_file(path("undone/y.npy")), read_file(path("plain/y.npy"))) << compiler << flag;
    }
    for (const char* flag : {"-ffast-math", "-freciprocal-math", "-fno-signed-zeros", "-ffinite-math-only"})
      EXPECT_THAT(with(forcing(compiler, flag), job + "no"), Ends(2, "with -fno-fast-math"))
          << compiler << flag;
  }
}

TEST_F(Toolchain, LoadingAKernelLeavesSubnormalsAlone) {
  build_library("f.so", "extern \"C\" int f(const void*, long long, long long) { return 0; }", "-ffast-math");
  backend::open_device("cpu")->load({"f"}, read_file(path("f.so")));
  const volatile float least_normal = 0x1p-126F;
  EXPECT_EQ(std::bit_cast<std::uint32_t>(least_normal / 2), 0x400000);
}

TEST_F(Toolchain, DoctorCompilesAndRunsAKernel) {
  const std::string refuses = write_script(path("refuses"), "test $1 = --version && echo old");
  EXPECT_THAT(with(refuses, "doctor").out, AllOf(HasSubstr("cpu    fails"), HasSubstr("failed to compile")));
  const std::string errs = write_script(
      path("errs"), "test $1 = --version || sed -i 's/block < end_block/false/' \"$1\"\nexec c++ \"$@\"");
  EXPECT_THAT(with(errs, "doctor").out, AllOf(HasSubstr("cpu    fails"), HasSubstr("wrong results")));
}

class NvrtcChoice : public Toolchain {
 protected:
  void add_driver(int version) const {
    build_library("libcuda.so.1",
                  formatted("extern \"C\" int cuDriverGetVersion(int* v) {{ *v = {}; return 0; }}", version));
  }

  void add_nvrtc(const std::string& name, int major, int minor, const char* capabilities) const {
    build_library(name, formatted(R"(
      const int known[] = {{{}}};
      extern "C" int nvrtcVersion(int* major, int* minor) {{ *major = {}; *minor = {}; return 0; }}
      extern "C" int nvrtcGetNumSupportedArchs(int* count) {{ *count = sizeof known / 4; return 0; }}
      extern "C" int nvrtcGetSupportedArchs(int* to) {{ for (int each : known) *to++ = each; return 0; }})",
                                  capabilities, major, minor));
  }

  ProcessResult explain(const std::string& target, const std::string& variables = "") const {
    return process("LD_LIBRARY_PATH=@ " + variables,
                   "explain examples/programs/scaled_add.fuse --dim N=8 --target " + target);
  }

  ScopedVariable none_named_{"SUREFUSE_NVRTC", ""};
};

TEST_F(NvrtcChoice, FollowsTheDriverAndThenTheGpu) {
  add_nvrtc("libnvrtc.so.13", 13, 1, "80, 90");
  add_nvrtc("libnvrtc.so.12", 12, 3, "75, 80, 90");
  add_driver(12040);
  EXPECT_THAT(explain("sm_90"), Ends(0, "NVRTC 12.3"));
  add_driver(13000);
  EXPECT_THAT(explain("sm_90"), Ends(0, "NVRTC 13.1"));
  EXPECT_THAT(explain("sm_75"), Ends(0, "NVRTC 12.3"));
}

TEST_F(NvrtcChoice, PassesOverOneThatIsTooOld) {
  add_driver(12040);
  add_nvrtc("libnvrtc.so.12", 12, 0, "90");
  add_nvrtc("toolkit/lib64/libnvrtc.so.12", 12, 1, "90");
  EXPECT_THAT(explain("sm_90", "CUDA_HOME=@toolkit"), Ends(0, "NVRTC 12.1"));
  EXPECT_THAT(explain("sm_90", "SUREFUSE_NVRTC=@libnvrtc.so.12"), Ends(0, "12.1 or later is needed"));
}

}  // namespace
}  // namespace surefuse::test
