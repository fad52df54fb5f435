#include "backend/compiler.h"

#include <gmock/gmock.h>

#include "backend/cuda/nvrtc.h"
#include "backend/flags.h"
#include "support/files.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/errors.h"
#include "testing/files.h"

namespace surefuse::backend {
namespace {

using test::error_of;
using test::ScopedVariable;
using test::write_script;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

constexpr const char* kHostSource = "extern \"C\" int f(const void*, long long, long long) { return 0; }";
constexpr const char* kCudaSource = "extern \"C\" __global__ void f(float* x) { x[0] = x[1] * x[2] + x[3]; }";

std::unique_ptr<Compiler> compiler_for(const char* target) {
  return open_compiler(plan::find_target(target));
}

Compiled compile_for_host(const char* source = kHostSource) {
  return compiler_for("cpu")->compile("f", source, Format::Binary);
}

TEST(Flags, EachCompilerIsToldNotToContractInItsOwnSpelling) {
  EXPECT_THAT(flags_for(Toolchain::Nvrtc, Format::Binary),
              AllOf(Contains("--fmad=false"), Not(Contains("-ffp-contract=off"))));
  EXPECT_THAT(flags_for(Toolchain::Host, Format::Binary),
              AllOf(Contains("-ffp-contract=off"), Not(Contains("--fmad=false"))));
}

TEST(Flags, AnOlderNvrtcGetsNoneThatItLacks) {
  EXPECT_THAT(flags_for(Toolchain::Nvrtc, Format::Binary, 1203), Not(Contains("--minimal")));
  EXPECT_THAT(flags_for(Toolchain::Nvrtc, Format::Binary, 1208),
              AllOf(Contains("--minimal"), Not(Contains("--no-cache"))));
}

TEST(FileExtension, DependsOnTheTargetAndTheFormat) {
  const plan::Target gpu = plan::find_target("sm_80");
  const plan::Target cpu = plan::find_target("cpu");
  EXPECT_EQ(file_extension(gpu, Format::Source), "cu");
  EXPECT_EQ(file_extension(gpu, Format::Binary), "cubin");
  EXPECT_EQ(file_extension(cpu, Format::Binary), "so");
  EXPECT_THAT(error_of([&] { file_extension(cpu, Format::Ptx); }), HasSubstr("no PTX for the target 'cpu'"));
}

TEST(HostCompiler, GivesTheSameLibraryEveryTimeAndLeavesNoFiles) {
  const TemporaryFolder folder;
  const ScopedVariable temporary("TMPDIR", folder.path());
  const std::string library = compile_for_host().code;
  EXPECT_THAT(library, StartsWith("\177ELF"));
  EXPECT_EQ(compile_for_host().code, library);
  EXPECT_THAT(list_folder(folder.path()), IsEmpty());
}

TEST(HostCompiler, PassesOnTheCompilersComplaint) {
  EXPECT_THAT(error_of([] { compile_for_host("int f() { return undeclared_name; }"); }),
              AllOf(HasSubstr("failed to compile f"), HasSubstr("undeclared_name")));
}

TEST(HostCompiler, SaysHowToGetAMissingOne) {
  const TemporaryFolder empty;
  const ScopedVariable path("PATH", empty.path());
  const ScopedVariable ours("SUREFUSE_CXX", "");
  const ScopedVariable usual("CXX", "");
  EXPECT_THAT(error_of([] { compile_for_host(); }), HasSubstr("apt install g++"));
  const ScopedVariable named("CXX", "g++ -O1");
  EXPECT_THAT(error_of([] { compile_for_host(); }),
              HasSubstr("cannot find the C++ compiler 'g++ -O1' that CXX names"));
}

TEST(HostCompiler, TakesAPathWithSpacesOrACommandWithArguments) {
  const TemporaryFolder folder;
  const ScopedVariable spaces("SUREFUSE_CXX", write_script(folder / "my compiler", "echo \"mine $1\""));
  EXPECT_EQ(compiler_for("cpu")->version(), "mine --version");
  const ScopedVariable words("SUREFUSE_CXX", write_script(folder / "wrapper", "echo \"$1\"") + " $HOME");
  EXPECT_EQ(compiler_for("cpu")->version(), "$HOME");
}

TEST(HostCompiler, ReportsOneThatCrashesOrMakesNothing) {
  const TemporaryFolder folder;
  const ScopedVariable crashes("SUREFUSE_CXX", write_script(folder / "crashes", "kill -9 $$"));
  EXPECT_THAT(error_of([] { compile_for_host(); }), HasSubstr("signal 9"));
  const ScopedVariable idle("SUREFUSE_CXX", write_script(folder / "idle", "true"));
  EXPECT_THAT(error_of([] { compile_for_host(); }), HasSubstr("made no library"));
}

TEST(CudaCompiler, MakesPtxForTheTargetWithoutContracting) {
  SUREFUSE_NEEDS_NVRTC();
  EXPECT_THAT(compiler_for("sm_80")->compile("f", kCudaSource, Format::Ptx).code,
              AllOf(HasSubstr(".target sm_80"), HasSubstr("mul.rn.f32"), Not(HasSubstr("fma"))));
}

TEST(CudaCompiler, KeepsTheWorkingDirectoryOutOfPtx) {
  SUREFUSE_NEEDS_NVRTC();
  EXPECT_THAT(compiler_for("sm_80")->compile("f", kCudaSource, Format::Ptx).code,
              HasSubstr(".file\t1 \"f.cu\"\n"));
}

TEST(CudaCompiler, ReportsABinarysRegisters) {
  SUREFUSE_NEEDS_NVRTC();
  const Compiled compiled = compiler_for("sm_90")->compile("f", kCudaSource, Format::Binary);
  EXPECT_THAT(compiled.code, StartsWith("\177ELF"));
  EXPECT_GE(compiled.registers.value_or(0), 4);
  EXPECT_EQ(compiled.spill_bytes, 0);
  EXPECT_EQ(compiled.log, "");
}

TEST(CudaCompiler, ReportsSpills) {
  SUREFUSE_NEEDS_NVRTC();
  const char* hoards_registers = R"(
    extern "C" __global__ void __launch_bounds__(1024, 2) f(volatile float* x) {
      float kept[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) kept[i] = x[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = kept[63 - i];
    })";
  EXPECT_GT(compiler_for("sm_90")->compile("f", hoards_registers, Format::Binary).spill_bytes.value_or(0), 0);
}

TEST(CudaCompiler, PassesOnTheCompilersComplaint) {
  SUREFUSE_NEEDS_NVRTC();
  EXPECT_THAT(
      error_of([] { compiler_for("sm_90")->compile("f", "\nint x = undeclared_name;", Format::Ptx); }),
      AllOf(HasSubstr("f.cu(2)"), HasSubstr("undeclared_name")));
}

TEST(CudaCompiler, TakesTheNearestArchitectureThatNvrtcKnows) {
  SUREFUSE_NEEDS_NVRTC();
  EXPECT_THAT(open_compiler(plan::infer_target("sm_95"))->flags(Format::Binary),
              Contains("--gpu-architecture=sm_90"));
  const auto far_ahead = open_compiler(plan::infer_target("sm_999"));
  EXPECT_THAT(far_ahead->compile("f", kCudaSource, Format::Ptx).code, HasSubstr(".entry f"));
  EXPECT_THAT(error_of([&] { far_ahead->compile("f", kCudaSource, Format::Binary); }),
              HasSubstr("cannot compile for sm_999, except to PTX"));
  EXPECT_THAT(error_of([] { open_compiler(plan::infer_target("sm_20")); }), HasSubstr("too old for it"));
}

TEST(Nvrtc, NamesALibraryThatIsMissingOrBroken) {
  const TemporaryFolder folder;
  const ScopedVariable library("SUREFUSE_NVRTC", folder / "libnvrtc.so");
  EXPECT_THAT(error_of([] { Nvrtc().version(); }), HasSubstr("that SUREFUSE_NVRTC names"));
  write_file(folder / "libnvrtc.so", "not a library");
  EXPECT_THAT(error_of([] { Nvrtc().version(); }), HasSubstr("cannot load NVRTC"));
  write_file(folder / "libnvrtc.so", compile_for_host().code);
  EXPECT_THAT(error_of([] { Nvrtc().version(); }), HasSubstr("has no function 'nvrtcVersion'"));
}

}  // namespace
}  // namespace surefuse::backend
