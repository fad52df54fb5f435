// HIP kernels as the real hipRTC compiles them, and as the simulator runs them.
#include <gmock/gmock.h>
#include <regex.h>

#include "emit/emit.h"
#include "graph/binding.h"
#include "hip/tools.h"
#include "random/generator.h"
#include "runtime/arguments.h"
#include "support/files.h"
#include "support/format.h"
#include "testing/command.h"
#include "testing/devices.h"
#include "testing/environment.h"
#include "testing/errors.h"
#include "testing/run_program.h"
#include "text/parse.h"

namespace surefuse::test {
namespace {

using backend::Format;
using ::testing::HasSubstr;
using Dims = std::map<std::string, std::int64_t>;

constexpr const char* kTargets[] = {"gfx90a", "gfx942", "gfx1100"};
constexpr const char* kAmdDisassembler = "llvm-objdump-19";

struct Workload {
  const char* name;
  Dims full;   // as in the benchmark
  Dims small;  // for the simulator
};

// clang-format off
const std::vector<Workload> kWorkloads{
    {"adamw", {{"N", 50000000}}, {{"N", 1003}}},
    {"add_rms_norm", {{"M", 4096}, {"N", 16384}}, {{"M", 3}, {"N", 1024}}},
    {"batch_norm_relu", {{"N", 128}, {"C", 256}, {"H", 56}, {"W", 56}}, {{"N", 5}, {"C", 3}, {"H", 7}, {"W", 8}}},
    {"batch_norm_relu_nhwc", {{"N", 128}, {"C", 256}, {"H", 56}, {"W", 56}}, {{"N", 5}, {"C", 24}, {"H", 7}, {"W", 9}}},
    {"bias_gelu", {{"M", 16384}, {"N", 8192}}, {{"M", 3}, {"N", 333}}},
    {"cross_entropy", {{"M", 4096}, {"N", 128256}}, {{"M", 2}, {"N", 50257}}},
    {"global_norm", {{"N", 200000000}}, {{"N", 140000}}},
    {"group_norm_silu", {{"N", 16}, {"G", 16}, {"H", 128}, {"W", 128}}, {{"N", 1}, {"G", 2}, {"H", 8}, {"W", 8}}},
    {"layer_norm", {{"M", 32768}, {"N", 4096}}, {{"M", 9}, {"N", 768}}},
    {"layer_norm_backward", {{"M", 16384}, {"N", 4096}}, {{"M", 70}, {"N", 256}}},
    {"masked_softmax", {{"B", 8}, {"H", 16}, {"S", 1024}}, {{"B", 2}, {"H", 1}, {"S", 37}}},
    {"quantize_rows", {{"M", 16384}, {"N", 8192}}, {{"M", 3}, {"N", 2048}}},
    {"relu_backward_bias_grad", {{"M", 16384}, {"N", 4096}}, {{"M", 300}, {"N", 64}}},
    {"rope", {{"B", 8}, {"S", 4096}, {"H", 32}, {"D", 64}}, {{"B", 2}, {"S", 5}, {"H", 3}, {"D", 16}}},
    {"softmax", {{"M", 32768}, {"N", 4096}}, {{"M", 3}, {"N", 4096}}},
    {"swiglu", {{"M", 8192}, {"N", 14336}}, {{"M", 3}, {"N", 256}}},
    {"transpose_add", {{"M", 8192}, {"N", 8192}}, {{"M", 72}, {"N", 136}}},
    {"var_mean", {{"A", 64}, {"B", 128}, {"C", 64}, {"D", 128}}, {{"A", 3}, {"B", 17}, {"C", 2}, {"D", 33}}}};
// clang-format on

/// Calls every helper that HIP has a form of its own for.
constexpr const char* kEveryHelper = R"(
  input x: f32[N]
  input h: f16[N]
  input i: i64[N]
  wide = exp(x) + exp2(x) + rsqrt(x) + tanh(x) + erf(x) + erfc(x) + sin(x * 1e30) + fmod(x, 0.3) + x[i]
  half = h * h + h
  coarse = f16(sigmoid(x) * log(x) * exp(x) / x)
  bytes = f32(f8e4m3(x * 500)) + f32(f8e5m2(x)) + i32(x * 1e10) + rand([N], 1)
  at = argmax(f64(h) ** 3)
  output wide, half, coarse, bytes, at)";

/// Merges in a block and across blocks, sums over long runs, and each atomic.
constexpr const char* kSortsAndScatters = R"(
  input x: f32[17000]
  input i: i64[17000]
  values, places = sort(x)
  sums = scatter(zeros([5]), 0, i, x, sum)
  peaks = scatter(zeros([5]), 0, i, x, max)
  counts = scatter(zeros([5], i64), 0, i, 1, sum)
  firsts = scatter(counts, 0, i, places, min)
  output values, sums, peaks, firsts)";

std::string source_of(const Workload& workload) {
  return read_file(formatted("benchmarks/workloads/{}.fuse", workload.name));
}

std::vector<backend::Compiled> compile(const std::string& source, const Dims& dims,
                                       const std::string& target_name, Format format) {
  const graph::Program program = text::parse(source);
  graph::SymbolBinder binder(program);
  for (const auto& [symbol, value] : dims) binder.set(symbol, value);
  const plan::Target target = plan::infer_target(target_name);
  const auto compiler = backend::open_compiler(target);
  std::vector<backend::Compiled> kernels;
  for (const lower::Launch& launch :
       lower::lower_program(program, runtime::default_call(program, binder.solve()), target, {}).launches) {
    kernels.push_back(compiler->compile(launch.kernel->name, emit::source(*launch.kernel, target), format));
  }
  return kernels;
}

std::string disassemble(const std::string& tool, const std::string& code) {
  const TemporaryFolder folder;
  write_file(folder / "kernel", code);
  const ProcessResult result = run_process({tool, tool == "nvdisasm" ? "-c" : "-d", folder / "kernel"});
  EXPECT_EQ(result.status, 0) << result.output;
  return result.output;
}

/// `pattern` is an extended regular expression. The C library's matcher is far faster than `std::regex`.
bool holds(const std::string& text, const char* pattern) {
  regex_t compiled;
  EXPECT_EQ(regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB), 0) << pattern;
  const bool found = regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

class HipKernels : public ::testing::Test {
 protected:
  void SetUp() override {
    SUREFUSE_NEEDS(missing_hiprtc());
    SUREFUSE_NEEDS(missing_program(kAmdDisassembler));
    SUREFUSE_NEEDS_NVRTC();
  }

  /// The disassembly of all the program's kernels.
  static std::string compile_cleanly(const std::string& source, const Dims& dims, const char* target) {
    std::string assembly;
    for (const backend::Compiled& kernel : compile(source, dims, target, Format::Binary)) {
      EXPECT_EQ(kernel.log, "");
      EXPECT_GT(kernel.registers, 0);
      EXPECT_EQ(kernel.spill_bytes, 0);
      assembly += disassemble(kAmdDisassembler, kernel.code);
    }
    return assembly;
  }
};

TEST_F(HipKernels, WorkloadsCompileWithNoWarningOrSpillAndWithCudasWideAccesses) {
  for (const Workload& workload : kWorkloads) {
    std::string ptx;
    for (const auto& kernel : compile(source_of(workload), workload.full, "sm_80", Format::Ptx))
      ptx += kernel.code;
    const bool loads_wide = holds(ptx, R"(ld\.global\S*\.(v4\.[bfsu]32|v2\.[bfsu]64)|cp\.async\.cg)");
    const bool stores_wide = holds(ptx, R"(st\.global\S*\.(v4\.[bfsu]32|v2\.[bfsu]64))");
    for (const char* target : kTargets) {
      SCOPED_TRACE(formatted("{} for {}", workload.name, target));
      const std::string assembly = compile_cleanly(source_of(workload), workload.full, target);
      EXPECT_TRUE(!loads_wide || holds(assembly, "global_load_(dwordx4|b128)"));
      EXPECT_TRUE(!stores_wide || holds(assembly, "global_store_(dwordx4|b128)"));
      EXPECT_FALSE(holds(assembly, "scratch_|buffer_store"));
    }
  }
}

TEST_F(HipKernels, RandomProgramsCompileWithNoWarning) {
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const RandomCase sample = random_case(seed);
    for (const char* target : kTargets) {
      for (const auto& kernel : compile(sample.text(), sample.run_setup().dims, target, Format::Binary)) {
        EXPECT_EQ(kernel.log, "") << sample.text();
      }
    }
  }
}

TEST_F(HipKernels, SortsAndScattersCompileCleanly) {
  for (const char* target : kTargets)
    EXPECT_TRUE(holds(compile_cleanly(kSortsAndScatters, {}, target), "global_atomic_add")) << target;
}

TEST_F(HipKernels, UseNoInstructionThatRoundsInItsOwnWay) {
  for (const char* target : kTargets) {
    EXPECT_FALSE(holds(compile_cleanly(kEveryHelper, {{"N", 1000}}, target), "_mixlo|_mixhi|_fp8|_bf8|pkrtz"))
        << target;
  }
}

TEST_F(HipKernels, CompileForCardsThatAreNoKnownTarget) {
  for (const char* card : {"gfx908", "gfx1030", "gfx1201"}) {
    EXPECT_THAT(
        compile_cleanly(read_file("benchmarks/workloads/softmax.fuse"), {{"M", 64}, {"N", 4096}}, card),
        HasSubstr("v_exp_f32"));
  }
}

TEST_F(HipKernels, ATargetThatIsUnknownToUsOrToHiprtcIsAnError) {
  const CommandResult result =
      run_surefuse({"emit", "examples/programs/scaled_add.fuse", "--dim", "N=8", "--target", "gfx9999"});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, HasSubstr("unknown target 'gfx9999'"));
  EXPECT_THAT(error_of([] {
                backend::open_compiler({plan::Target::Kind::Hip, "gfx9999"});
              }),
              HasSubstr("cannot compile for gfx9999"));
  const ScopedVariable library("SUREFUSE_HIPRTC", "no/such/library.so");
  EXPECT_THAT(missing_hiprtc(), HasSubstr("that SUREFUSE_HIPRTC names"));
}

TEST_F(HipKernels, EachCompilerContractsOnlyWhereSurefuseDid) {
  SUREFUSE_NEEDS(missing_program("nvdisasm"));
  const auto has_fma = [](const std::string& target, std::vector<std::string> arguments) {
    const TemporaryFolder folder;
    arguments.insert(arguments.begin(), {"emit", "examples/programs/scaled_add.fuse", "--dim", "N=4096",
                                         "--target", target, "--format", "binary", "--out", folder.path()});
    EXPECT_EQ(run_surefuse(arguments).status, 0);
    std::string assembly;
    for (const std::string& name : list_folder(folder.path())) {
      if (name.ends_with(".json")) continue;
      assembly += disassemble(target == "sm_90" ? "nvdisasm" : kAmdDisassembler, read_file(folder / name));
    }
    return holds(assembly, R"(v_(pk_|dual_)?(fma|mad|mac)\w*_f32|FFMA|vfmadd|fmla)");
  };
  std::vector<std::string> targets{"gfx90a", "gfx942", "gfx1100", "sm_90", "cpu"};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("fma")) targets.pop_back();
#endif
  for (const std::string& target : targets) {
    EXPECT_TRUE(has_fma(target, {})) << target;
    EXPECT_FALSE(has_fma(target, {"--no-fma"})) << target;
    const ScopedVariable disabled("SUREFUSE_DISABLE_FMA", "1");
    EXPECT_FALSE(has_fma(target, {})) << target;
  }
}

TEST(Contraction, GivesOneRoundingOrTwoOnEveryDevice) {
  SUREFUSE_NEEDS_NVRTC();
  const auto filled = [](reference::Extents shape, double value) {
    return reference::HostTensor::of(DType::F32, std::move(shape), {value});
  };
  RunSetup setup{.values = {{"a", filled({1}, 1 + 0x1p-12)},
                            {"alpha", filled({}, 1 + 0x1p-12)},
                            {"b", filled({1}, -1)}}};
  std::vector<std::string> names = device_names();
  names.emplace_back("sim:gfx942");
  for (const std::string& name : names) {
    for (const bool fma : {true, false}) {
      setup.math.fma = fma;
      const ProgramRun run =
          run_program(backend::open_device(name), read_file("examples/programs/scaled_add.fuse"), setup);
      EXPECT_EQ(run.outputs[0].at(0).real(), fma ? 0x1p-11 + 0x1p-24 : 0x1p-11) << name;
    }
  }
}

TEST(WavesOf64, GiveTheCpusBitsWithPortableMath) {
  SUREFUSE_NEEDS_NVRTC();
  const auto amd = backend::open_device("sim:gfx942");
  const auto cpu = backend::open_device("cpu");
  const auto expect_same = [&](const std::string& source, const Dims& dims) {
    const RunSetup setup{.dims = dims, .math = {.portable = true}};
    EXPECT_TRUE(run_program(amd, source, setup).outputs == run_program(cpu, source, setup).outputs) << source;
  };
  for (const Workload& workload : kWorkloads) expect_same(source_of(workload), workload.small);
  expect_same(kEveryHelper, {{"N", 300}});
  expect_same(kSortsAndScatters, {});
}

TEST(WavesOf64, MatchTheReferenceWithDefaultMath) {
  SUREFUSE_NEEDS_NVRTC();
  const auto amd = backend::open_device("sim:gfx942");
  for (const Workload& workload : kWorkloads) {
    EXPECT_TRUE(verifies(amd, source_of(workload), {.dims = workload.small})) << workload.name;
  }
  EXPECT_TRUE(verifies(amd, kEveryHelper, {.dims = {{"N", 300}}}));
}

}  // namespace
}  // namespace surefuse::test
