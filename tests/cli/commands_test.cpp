#include <sched.h>

#include <csignal>

#include "cli/fixture.h"
#include "files/npy.h"
#include "files/safetensors.h"

namespace surefuse::test {
namespace {

using reference::HostTensor;

class Command : public ::testing::Test, protected InScratchFolder {
 protected:
  void SetUp() override {
    write("add.fuse",
          "input x: f32[M, N]\ninput b: bf16[N]\nscalar k: f32\ny = x * k + b\nz = b * 2\noutput y, z\n");
    files::write_npy(path("x.npy"), HostTensor::of(DType::F32, {2, 2}, {1, 2, 3, 4}));
    files::write_npy(path("b.npy"), HostTensor::of(DType::F32, {2}, {0.5, 1.001}));
  }

  HostTensor read_npy(const std::string& name) const { return files::parse_npy(read_file(path(name)), name); }

  /// A refusal leaves stdout to results.
  void expect_refusal(const std::string& line, const std::string& cause) const {
    const CommandResult result = surefuse(line);
    EXPECT_THAT(result, Ends(2, cause));
    EXPECT_EQ(result.out, "");
  }

  /// Under a limit that the shell's `ulimit` sets.
  ProcessResult limited(const std::string& limit, const std::string& line) const {
    std::vector<std::string> command = words(line);
    command.insert(command.begin(),
                   {"sh", "-c", "ulimit " + limit + " && exec \"$0\" \"$@\"", command_path()});
    return run_process(command);
  }
};

TEST_F(Command, EachKindOfBadProgramEndsWithStatus2AndItsPlace) {
  write("syntax.fuse", "input x: f32[4]\ny = x +* 2\noutput y");
  expect_refusal("run @syntax.fuse", "syntax.fuse:2:8: error: ");
  write("shape.fuse", "input x: f32[M, N]\ninput b: f32[K]\ny = x + b\noutput y");
  expect_refusal("run @shape.fuse", "shape.fuse:3:7: error: cannot add f32[M, N] and f32[K]");
  write("schedule.fuse", "input x: f32[8]\ny = x + 1\noutput y\nschedule {\n  y.split(3, 2)\n}");
  expect_refusal("run @schedule.fuse --device cpu", "schedule.fuse:5:");
  expect_refusal("run @add.fuse --dim M=2", "unbound: N; add --dim N=NUMBER");
  expect_refusal("run @none.fuse", "none.fuse': No such file");
  expect_refusal("run @add.fuse --input x=@none.npy", "none.npy': No such file");
}

TEST_F(Command, AMissingGpuEndsWithStatus2) {
  EXPECT_THAT(process("CUDA_VISIBLE_DEVICES=-1", "run @add.fuse --dim M=1,N=1 --device cuda"),
              Ends(2, "NVIDIA driver"));
}

TEST_F(Command, BadUsageGetsASuggestion) {
  expect_refusal("", "no command");
  expect_refusal("rnu", "did you mean 'run'");
  expect_refusal("run @add.fuse --verfy", "did you mean '--verify'");
  expect_refusal("run @add.fuse --input X=@x.npy", "did you mean 'x'");
  expect_refusal("run @add.fuse --dim M=2,n=2", "did you mean 'N'");
  expect_refusal("run @add.fuse --dim M=-1", "at least 0");
  expect_refusal("run @add.fuse --dim M=1,N=1 --math fast", "default, portable");
  expect_refusal("run @add.fuse --dim M=1,N=1 --device gpu", "unknown device");
  expect_refusal("cache purge", "info, clear, export, import");
  expect_refusal("cache export", "cache export FILE");
}

TEST_F(Command, HasHelpAndAVersion) {
  EXPECT_THAT(surefuse("--help"), Ends(0, "Examples:"));
  EXPECT_THAT(surefuse("replay --help"), Ends(0, "--with"));
  EXPECT_THAT(surefuse("--version").out, ::testing::MatchesRegex("surefuse [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Command, ShowsProgressOnlyOnATerminalAndErasesIt) {
  for (const auto& [line, step] :
       {std::pair("run @add.fuse --dim M=2,N=3 --device cpu --verify", "verifying"),
        std::pair("emit @add.fuse --dim M=2,N=3 --device cpu --format binary --out @code", "compiling "),
        std::pair("replay tests/formats/1/dump", "running")}) {
    std::string shown;
    cli::run_command(words(line), {.out = [](std::string_view) {},
                                   .err = [&](std::string_view text) { shown += text; },
                                   .err_is_terminal = true});
    EXPECT_THAT(shown, AllOf(HasSubstr(step), ::testing::EndsWith("...\r\r\x1b[K")));
  }
  EXPECT_EQ(surefuse("run @add.fuse --dim M=2,N=3 --device cpu --verify").err, "");
}

TEST_F(Command, ARequirementMayBindASymbol) {
  write("p.fuse", "input x: f32[N]\nsymbol K\ny = reshape(x, [K, 4])\noutput y");
  EXPECT_EQ(report("explain @p.fuse --dim N=12 --target cpu").at("symbols").dump(), R"({"N":12,"K":3})");
}

TEST_F(Command, VerifiesAnEmptyTensorAtOnceWhateverItsOtherExtents) {
  write("p.fuse", "input x: f32[2 ** 50, 0]\ny = sum(x)\noutput y");
  EXPECT_THAT(surefuse("run @p.fuse --device cpu --verify"), Ends(0, "y: f32[] = 0\n"));
}

TEST_F(Command, NoPathReachesAShellOrTheGeneratedCode) {
  const std::string odd = "größe';$(x)`\"*\\";
  write(odd + "/" + odd + ".fuse", read_file(path("add.fuse")));
  EXPECT_THAT(process(formatted("SUREFUSE_CACHE=off TMPDIR=@{0} SUREFUSE_PROGRAM_DIR=@{0}/saved", odd),
                      formatted("run @{0}/{0}.fuse --dim M=1,N=1 --device cpu --verify --out @{0}", odd)),
              Ends(0, "verify: passed"));
  EXPECT_THAT(list_folder(path(odd)), ::testing::ElementsAre(odd + ".fuse", "saved", "y.npy", "z.npy"));
}

TEST_F(Command, TakesAndGivesNpyFiles) {
  ASSERT_THAT(
      surefuse("run @add.fuse --input x=@x.npy --input b=@b.npy --input k=10 --verify --out @new/größe"),
      Ends(0, "verify: passed"));
  EXPECT_EQ(read_npy("new/größe/y.npy"), HostTensor::of(DType::F32, {2, 2}, {10.5, 21, 30.5, 41}));
  EXPECT_EQ(read_npy("new/größe/z.npy"), HostTensor::of(DType::F32, {2}, {1, 2}));
}

TEST_F(Command, TakesAndGivesSafetensors) {
  files::write_safetensors(path("in.safetensors"), {{"x", read_npy("x.npy")},
                                                    {"b", HostTensor::of(DType::BF16, {2}, {1, 2})},
                                                    {"k", HostTensor::of(DType::F32, {}, {7})}});
  ASSERT_THAT(surefuse("run @add.fuse --input @in.safetensors --input k=2 --out @out.safetensors"),
              succeeds());
  const std::string bytes = read_file(path("out.safetensors"));
  EXPECT_EQ(files::Safetensors(bytes, "").tensor("y"), HostTensor::of(DType::F32, {2, 2}, {3, 6, 7, 10}));
  EXPECT_EQ(files::Safetensors(bytes, "").tensor("z"), HostTensor::of(DType::BF16, {2}, {2, 4}));
}

TEST_F(Command, RefusesInputsThatDoNotFit) {
  files::write_npy(path("whole.npy"), HostTensor::zeros(DType::I64, {2, 2}));
  expect_refusal("run @add.fuse --input x=@whole.npy", "holds i64[2, 2]");
  expect_refusal("run @add.fuse --input x=@x.npy --dim N=3 --seed 0", "N");
  expect_refusal("run @add.fuse --input x=@x.npy --input k=ten", "cannot be 'ten'");
  expect_refusal("run @add.fuse --input x=@x.npy --input x=@x.npy", "given twice");
  expect_refusal("run @add.fuse --input @x.npy", "say which input");
}

TEST_F(Command, RandomInputsJoinFilesOnlyWithASeed) {
  for (const std::string command : {"run", "bench"}) {
    expect_refusal(command + " @add.fuse --input x=@x.npy --input k=1", "no --input gives 'b' (bf16[N])");
  }
  expect_refusal("run @add.fuse --input x=@x.npy --input b=@b.npy --out @none", "no --input gives 'k'");
  EXPECT_FALSE(is_folder(path("none")));
  EXPECT_THAT(surefuse("run @add.fuse --input x=@x.npy --seed 0"), succeeds());
  EXPECT_THAT(surefuse("run @add.fuse --input k=1 --dim M=2,N=2"), succeeds());
  EXPECT_THAT(surefuse("explain @add.fuse --input x=@x.npy --target cpu"), succeeds());
}

TEST_F(Command, NarrowsNumPysDefaultDtypes) {
  write("p.fuse", "input x: f32[2]\ninput i: i32[2]\ny = x + i\noutput y");
  const auto run = [&](double real, double integer) {
    files::write_npy(path("x.npy"), HostTensor::of(DType::F64, {2}, {0.1, real}));
    files::write_npy(path("i.npy"), HostTensor::of(DType::I64, {2}, {0, integer}));
    return surefuse("run @p.fuse --input x=@x.npy --input i=@i.npy --out @out");
  };
  ASSERT_THAT(run(0.5, -7), succeeds());
  EXPECT_EQ(read_npy("out/y.npy"), HostTensor::of(DType::F32, {2}, {0.1, -6.5}));
  EXPECT_THAT(run(1e300, 0), Ends(2, "which f32 cannot hold"));
  EXPECT_THAT(run(0, 1e10), Ends(2, "is 10000000000, which i32 cannot hold"));
}

TEST_F(Command, FindsTheDottedNamesOfACheckpoint) {
  write("p.fuse", "input norm_weight: f32[1]\ninput bias: f32[1]\ny = norm_weight + bias\noutput y");
  const auto one = [](double value) { return HostTensor::of(DType::F32, {1}, {value}); };
  files::write_safetensors(path("m.safetensors"), {{"norm.weight", one(1)},
                                                   {"head.norm.weight", one(2)},
                                                   {"head.bias", one(10)},
                                                   {"head.q_bias", one(20)}});
  const auto sum = [&](const std::string& options) {
    EXPECT_THAT(surefuse("run @p.fuse --out @out --input @m.safetensors " + options), succeeds());
    return read_npy("out/y.npy");
  };
  EXPECT_EQ(sum(""), one(11));
  EXPECT_EQ(sum("--input bias=@m.safetensors"), one(11));
  EXPECT_EQ(sum("--input norm.weight=@m.safetensors:head.norm.weight"), one(12));
  write("q.fuse", "input weight: f32[1]\ny = -weight\noutput y");
  expect_refusal("run @q.fuse --input @m.safetensors", "Pick one, as in --input weight=");
  expect_refusal("run @q.fuse --input weight=@m.safetensors:head.bais", "did you mean 'head.bias'");
}

TEST_F(Command, RandomInputsFollowTheSeedOnEveryDevice) {
  SUREFUSE_NEEDS_NVRTC();
  const auto outputs = [&](const std::string& options) {
    return report("run @add.fuse --dim M=2,N=3 " + options).at("outputs").dump();
  };
  EXPECT_EQ(outputs("--device cpu --seed 5"), outputs("--device sim --seed 5"));
  EXPECT_NE(outputs("--device cpu --seed 5"), outputs("--device cpu"));
}

TEST_F(Command, ExplainEmitAndRunGiveTheSameNames) {
  const auto name = [&](const std::string& command) {
    return report(command + " @add.fuse --dim M=2,N=3 --device cpu")
        .at("kernels")
        .at(0)
        .at("name")
        .get<std::string>();
  };
  EXPECT_EQ(name("explain"), name("run"));
  EXPECT_EQ(name("emit --out @code"), name("run"));
  EXPECT_TRUE(is_file(path("code/" + name("run") + ".cpp")));
  EXPECT_TRUE(is_file(path("code/" + name("run") + ".json")));
}

TEST_F(Command, AnEmittedFileStandsAloneUnderNvcc) {
  if (!find_program("nvcc")) GTEST_SKIP() << "there is no nvcc";
  write("k.cu", surefuse("emit examples/programs/softmax.fuse --dim M=64,N=4096 --target sm_90").out);
  EXPECT_THAT(
      run_process(words("nvcc -arch=sm_90 --fmad=false -Werror all-warnings -cubin @k.cu -o @k.cubin")),
      succeeds());
  EXPECT_TRUE(is_file(path("k.cubin")));
}

TEST_F(Command, BenchReportsTheBytesOfTheArguments) {
  EXPECT_EQ(report("bench @add.fuse --dim M=2,N=3 --device cpu --repeats 1").at("bytes"), 2 * 24 + 2 * 6);
  expect_refusal("bench @add.fuse --dim M=2,N=3 --device sim", "does not model time");
}

TEST_F(Command, DoctorSaysWhatWorksAndHowToGetTheRest) {
  EXPECT_THAT(surefuse("doctor"), Ends(0, "cpu    works"));
  const ScopedVariable missing("SUREFUSE_CXX", "no-such-compiler");
  const Json cpu = report("doctor").at("devices").at(0);
  EXPECT_FALSE(cpu.at("works").get<bool>());
  EXPECT_THAT(cpu.at("detail").get<std::string>(), HasSubstr("SUREFUSE_CXX"));
}

TEST_F(Command, ThreadsFollowTheEnvironmentAndTheAffinity) {
  EXPECT_THAT(process("OMP_NUM_THREADS=3", "doctor"), Ends(0, ", 3 threads;"));
  cpu_set_t all;
  cpu_set_t one;
  sched_getaffinity(0, sizeof(all), &all);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
  EXPECT_THAT(run_process({"env", "-u", "OMP_NUM_THREADS", command_path(), "doctor"}),
              Ends(0, ", 1 thread;"));
  sched_setaffinity(0, sizeof(all), &all);
}

TEST_F(Command, ResultsDoNotDependOnTheThreads) {
  write("sums.fuse",
        "input x: f32[700, 900]\na = sum(x, axes=[0])\nb = sum(x, axes=[1])\nc = sum(x)\noutput a, b, c");
  for (const char* threads : {"1", "5"}) {
    ASSERT_THAT(process(formatted("OMP_NUM_THREADS={}", threads),
                        formatted("run @sums.fuse --device cpu --out @{}", threads)),
                succeeds());
  }
  EXPECT_EQ(files_under(path("1")), files_under(path("5")));
}

TEST_F(Command, ACompilerThatIsMissingOrCrashesEndsWithStatus2) {
  const std::string run = "run @add.fuse --dim M=1,N=1 --device cpu --out @out";
  EXPECT_THAT(process("SUREFUSE_CACHE=off SUREFUSE_CXX=no-such-compiler", run), Ends(2, "no-such-compiler"));
  write_script(path("crashes"), "kill -KILL $$");
  EXPECT_THAT(process("SUREFUSE_CACHE=off SUREFUSE_CXX=@crashes", run), Ends(2, "signal 9"));
  EXPECT_THAT(run_process(words(formatted("env --ignore-signal=CHLD {} {}", command_path(), run)),
                          words("SUREFUSE_CACHE=off SUREFUSE_CXX=@crashes")),
              Ends(2, "signal 9"));
  EXPECT_THAT(files_under(path("out")), IsEmpty());
}

TEST_F(Command, AFullDiskLeavesTheOldOutputAndNothingElse) {
  write("out/y.npy", "old");
  EXPECT_THAT(limited("-f 1000", "run @add.fuse --dim M=1000,N=1000 --device cpu --out @out"),
              Ends(2, "y.npy': File too large"));
  EXPECT_EQ(files_under(path("out")), (Files{{"y.npy", "old"}}));
}

TEST_F(Command, AFullDiskBehindStandardOutputEndsWithStatus2) {
  EXPECT_THAT(run_process({"sh", "-c", "exec \"$0\" --help >/dev/full", command_path()}),
              Ends(2, "cannot write to standard output: No space left"));
}

TEST_F(Command, LimitsHoldUnderACapOnMemory) {
  if (limited("-v 200000", "--version").status != 0)
    GTEST_SKIP() << "a sanitizer cannot start under the limit";
  std::string axes;
  while (axes.size() < 100'000) axes += "1,";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, const char*>>{
           {"y = " + std::string(1'000'000, '('), "at most 200 deep"},
           {"input x: f32[" + axes + "]", "at most 32 axes"},
           {"input x: f32[((A + B + C + D) ** 8) ** 60]", "at most 1000 terms"},
           {"input x: f32[2 ** 40, 2 ** 40]", "at most 2^59 elements"}}) {
    write("p.fuse", text);
    EXPECT_THAT(limited("-v 200000", "run @p.fuse"), Ends(2, cause));
  }
  std::filesystem::resize_file(path("p.fuse"), (1 << 30) + 1);
  EXPECT_THAT(limited("-v 200000", "run @p.fuse"), Ends(2, "at most 1 GiB of text"));
}

TEST_F(Command, RunningOutOfMemoryEndsWithStatus2) {
  if (limited("-v 2000000", "--version").status != 0)
    GTEST_SKIP() << "a sanitizer cannot start under the limit";
  EXPECT_THAT(limited("-v 2000000", "run @add.fuse --dim M=100000,N=100000 --device cpu"),
              Ends(2, "out of host memory"));
  expect_refusal("run @add.fuse --dim M=9000000000,N=9000000000 --device cpu", "at most 2^59 elements");
}

TEST_F(Command, CtrlCLeavesNoFilesBehind) {
  create_folders(path("tmp"));
  write_script(path("interrupts"), "kill -INT $PPID; while kill -0 $PPID 2>/dev/null; do sleep 0.01; done");
  const auto handler = std::signal(SIGINT, SIG_DFL);  // a shell may have started the tests with it ignored
  const ProcessResult result = process("TMPDIR=@tmp SUREFUSE_CACHE=off SUREFUSE_CXX=@interrupts",
                                       "run @add.fuse --dim M=1,N=1 --device cpu");
  std::signal(SIGINT, handler);
  EXPECT_THAT(result, Ends(128 + SIGINT, "interrupted"));
  EXPECT_THAT(list_folder(path("tmp")), IsEmpty());
}

}  // namespace
}  // namespace surefuse::test
