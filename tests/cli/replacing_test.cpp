#include "cli/fixture.h"
#include "files/dump.h"

namespace surefuse::test {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

class Replacing : public OnEachDevice, protected InScratchFolder {
 protected:
  void SetUp() override {
    OnEachDevice::SetUp();
    write("p.fuse", "input x: f32[N]\ny = x * 3\noutput y");
  }

  std::string options() const { return " @p.fuse --device " + GetParam() + dims_; }
  std::string extension() const { return on_gpu_target() ? ".cu" : ".cpp"; }
  std::string kernel_name() const {
    return report("explain" + options()).at("kernels").at(0).at("name").get<std::string>();
  }

  ProcessResult run(const std::string& variables) const {
    return process(variables, "run --verify" + options());
  }
  ProcessResult run_replaced() const { return run("SUREFUSE_NATIVE_DIR=@native"); }

  /// One thread does it all. `body` sees the parameters, which are given as "type name".
  std::string function(const std::string& name, const std::vector<std::string>& parameters,
                       const std::string& body) const {
    if (on_gpu_target()) {
      return formatted(
          "extern \"C\" __global__ void {}({}) {{ if (threadIdx.x + blockIdx.x == 0) {{ {} }} }}\n", name,
          join(parameters, ", "), body);
    }
    return formatted(
        "struct Of_{0} {{ {1}; void run() const {{ {2} }} }};\nextern \"C\" int {0}(const void* p, long long "
        "first, long long) {{"
        " if (first == 0) static_cast<const Of_{0}*>(p)->run(); return 0; }}\n",
        name, join(parameters, "; "), body);
  }

  std::string by_hand(const std::string& statement) const {
    return function(kernel_name(), {"const float* x", "float* y", "int N"},
                    "for (int i = 0; i < N; ++i) " + statement);
  }

  void replace_with(const std::string& source) const {
    write("native/" + kernel_name() + extension(), source);
  }
  void describe_launch(const std::string& json) const { write("native/" + kernel_name() + ".json", json); }

  std::string dims_ = " --dim N=37";
};
SUREFUSE_ON_EACH_DEVICE(Replacing);

TEST_P(Replacing, AProductsReplacementGetsItsTensorMaps) {
  write("p.fuse", "input x: bf16[N, 72]\ninput w: bf16[72, 40]\ny = x @ w\noutput y");
  ASSERT_THAT(surefuse("emit" + options() + " --out @native"), succeeds());
  EXPECT_THAT(run_replaced(), Ends(0, "is replaced by"));
}

TEST_P(Replacing, AKernelBuiltOfflineGivesTheSameDumpInEachFormat) {
  write("p.fuse", read_file("examples/programs/layer_norm.fuse"));
  dims_ = " --dim M=5,N=100";
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@generated"), succeeds());
  for (const std::string format : {"source", "ptx", "binary"}) {
    if (format == (GetParam() == "cpu" ? "ptx" : GetParam() == "sim" ? "binary" : "")) continue;
    const Json emitted =
        report(formatted("emit{} --format {} --out @{}", options(), format, format)).at("kernels").at(0);
    EXPECT_THAT(
        run(formatted("SUREFUSE_NATIVE_DIR=@{0} SUREFUSE_DUMP_DIR=@dump_{0}", format)),
        AllOf(Ends(0, formatted("kernel {} is replaced by {}\n", emitted.at("name").get<std::string>(),
                                emitted.at("file").get<std::string>())),
              Not(Ends(0, "warning"))));
    EXPECT_EQ(files_under(path("dump_" + format)), files_under(path("generated")));
    EXPECT_THAT(surefuse("diff-dumps @generated @dump_" + format), succeeds());
  }
}

TEST_P(Replacing, AnEmittedLaunchFileServesEverySizeOfItsClass) {
  dims_ = " --dim N=40000";
  ASSERT_THAT(surefuse("emit" + options() + " --out @native"), succeeds());
  dims_ = " --dim N=60000";
  EXPECT_THAT(run_replaced(), Ends(0, "is replaced by"));
}

TEST_P(Replacing, NamesThatCodeReservesSurviveEmittingDumpingAndReplay) {
  write("p.fuse", R"(input int: f32[threadIdx, min]
                     scalar float: f32
                     Vec = exp(int) * float
                     blockIdx = sum(Vec, axes=1)
                     output Vec, blockIdx)");
  dims_ = " --dim threadIdx=70,min=5";
  ASSERT_THAT(surefuse("emit" + options() + " --out @native"), succeeds());
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@native SUREFUSE_DUMP_DIR=@d"),
              AllOf(Ends(0, "is replaced by"), Ends(0, "verify: passed")));
  EXPECT_THAT(surefuse("replay @d --launch 0 --device " + GetParam()), Ends(0, "the same as the dump"));
}

TEST_P(Replacing, ItsFilesAreReadAsEditorsSaveThem) {
  const auto as_on_windows = [](const std::string& text) {
    return "\xEF\xBB\xBF" + replaced(replaced(replaced(text, ";\n", ";\n\n"), "\n", "\r\n"), "  ", "\t");
  };
  const auto as_utf16 = [](const std::string& text) {
    std::string bytes = "\xFF\xFE";
    for (const char character : text) bytes += {character, '\0'};
    return bytes;
  };
  ASSERT_THAT(surefuse("emit" + options() + " --out @clean" + (on_gpu_target() ? " --format ptx" : "")),
              succeeds());
  for (const auto save : {+as_on_windows, +as_utf16}) {
    for (const auto& [name, text] : files_under(path("clean")))
      write("größe/" + name, save(text.substr(0, text.find_last_not_of('\n') + 1)));
    EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@größe"),
                AllOf(Ends(0, "is replaced by"), Ends(0, "verify: passed")));
  }
}

TEST_P(Replacing, AnEditTakesEffectAtOnce) {
  replace_with("\xEF\xBB\xBF// größe\r\n" + by_hand("y[i] = x[i] * 3;"));
  EXPECT_THAT(run_replaced(), Ends(0, "verify: passed"));
  replace_with(by_hand("y[i] = x[i] * 4;"));
  EXPECT_THAT(run_replaced(), Ends(1, "verify: FAILED"));
  EXPECT_THAT(run(""), succeeds());
}

TEST_P(Replacing, ItsOwnLaunchesAndScratchMemoryLeaveEveryArgumentEqual) {
  const std::vector<std::string> parameters{"const float* x", "float* y", "int N", "float* scratch"};
  replace_with(function("twice", parameters, "for (int i = 0; i < N; ++i) scratch[i] = x[i] * 2;") +
               function(kernel_name(), parameters, "for (int i = 0; i < N; ++i) y[i] = scratch[i] + x[i];"));
  describe_launch(
      R"json({"version": 1, "grid": "min((N + 31) // 32, 4)", "block": 32, "scratch_bytes": "4 * N",
                          "prepare": [{"name": "twice", "grid": [1], "block": [1]}]})json");
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@a"), succeeds());
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@b SUREFUSE_NATIVE_DIR=@native"), Ends(0, "is replaced by"));
  EXPECT_THAT(surefuse("diff-dumps @a @b"), Ends(0, "2 ok, 0 differing, 0 missing in A, 0 missing in B"));
}

TEST_P(Replacing, OneThatDoesNotCompileOrFitIsAnError) {
  replace_with(by_hand("y[i] = undeclared;"));
  EXPECT_THAT(run_replaced(), AllOf(Ends(2, "cannot use the replacement"), Ends(2, "undeclared")));
  replace_with(formatted("extern \"C\" {} {}(const float* x, float* y) {{ {} }}",
                         on_gpu_target() ? "__global__ void" : "int", kernel_name(),
                         on_gpu_target() ? "" : "return 0;"));
  EXPECT_THAT(run_replaced(),
              Ends(2, on_gpu_target() ? "takes (8, 8) bytes, but gets (8, 8, 4)" : "its parameters must be"));
  replace_with(function("another_name", {"float* y"}, ""));
  EXPECT_THAT(run_replaced(), Ends(2, "cannot use the replacement"));
}

TEST_P(Replacing, ReplayJudgesOneWithoutTheProgram) {
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@d"), succeeds());
  const auto replay = [&](const std::string& statement) {
    write("mine" + extension(), by_hand(statement));
    return surefuse(formatted("replay @d --kernel {} --with @mine{} --device {}", kernel_name(), extension(),
                              GetParam()));
  };
  EXPECT_THAT(replay("y[i] = x[i] + x[i] + x[i];"), Ends(0, "the same as the dump"));
  EXPECT_THAT(replay("y[i] = i == 7 ? 0 : x[i] * 3;"), Ends(1, "1 element, the first at [7]"));
  EXPECT_THAT(replay("if (i != 9) y[i] = x[i] * 3;"),
              Ends(1, GetParam() == "sim" ? "unwritten-output" : "the first at [9]"));
  if (GetParam() == "sim") {
    EXPECT_THAT(replay("y[i] = x[i + 1];"), Ends(1, "out-of-bounds"));
  }
}

/// Each step needs all of the one before, along the other axis.
std::string long_program() {
  std::string text = "input t0: f32[N, N]\n";
  for (int i = 0; i < 14; ++i) text += formatted("t{} = softmax(t{}, {}) * 8 + t0\n", i + 1, i, i % 2);
  return text + "output t14\n";
}

TEST_P(Replacing, AFaultInOneElementIsTracedThroughManyLaunches) {
  write("p.fuse", long_program());
  ASSERT_THAT(process("SUREFUSE_DUMP_DIR=@a", "run" + options()), succeeds());
  const std::vector<files::DumpedLaunch> launches = files::read_manifest(path("a")).value();
  ASSERT_GE(launches.size(), 10);

  // The generated kernel becomes a preparing launch, and what follows it spoils one element.
  const files::DumpedLaunch& victim = launches[5];
  std::vector<std::string> parameters;
  std::string written;
  for (const files::DumpedArgument& argument : victim.arguments) {
    parameters.push_back((argument.is_buffer() ? "int* " : "int ") + argument.name);
    if (argument.is_written()) written = argument.name;
  }
  write("native/" + victim.kernel + extension(),
        replaced(read_file(path("a/" + victim.source_stem() + extension())), victim.kernel, "generated") +
            function(victim.kernel, parameters, written + "[20] += 1000;"));
  write("native/" + victim.kernel + ".json",
        R"({"version": 1, "grid": 1, "block": 1, "prepare": [{"name": "generated"}]})");
  ASSERT_THAT(process("SUREFUSE_DUMP_DIR=@b SUREFUSE_NATIVE_DIR=@native", "run" + options()), succeeds());

  const Json differences = report("diff-dumps @a @b");
  const Json& fault = differences.at("first_fault");
  EXPECT_GT(differences.at("totals").at("differs"), 2);
  EXPECT_TRUE(differences.at("not_aligned").is_null());
  EXPECT_EQ(fault.at("launch_a"), 5);
  EXPECT_EQ(fault.at("argument").get<std::string>(), written);
  EXPECT_EQ(fault.at("differing_elements"), 1);
  EXPECT_EQ(fault.at("first_index").back(), 20);
  EXPECT_EQ(fault.at("largest_ulps"), 1000);
  EXPECT_THAT(surefuse("diff-dumps @a @b --quiet"),
              Ends(1, "first to go wrong on equal inputs: launch 5, kernel " + victim.kernel));
}

using ReplacingOnCpu = Replacing;
SUREFUSE_ON_DEVICES(ReplacingOnCpu, std::vector<std::string>{"cpu"});

TEST_P(ReplacingOnCpu, AFileThatMatchesNothingGetsAWarning) {
  write("native/" + kernel_name() + "x.cpp", "");
  write("native/" + kernel_name() + ".cu", "");
  EXPECT_THAT(run_replaced(),
              AllOf(Ends(0, "x.cpp replaced nothing: no kernel of that name ran; did you mean"),
                    Ends(0, ".cu replaced nothing: its kernel ran")));
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@none"), Ends(2, "not a folder"));
}

TEST_P(ReplacingOnCpu, AFileOfAnEarlierReleaseIsToldItsLikelyNewName) {
  const std::string name = kernel_name();
  for (const char* old : {"mul_y_0123456789", "div_y_0123456789", "mul_z_0123456789"}) {
    write(formatted("native/{}.cpp", old), "");
    write(formatted("native/{}.json", old), "{}");
  }
  const std::string told = ".cpp replaced nothing: no kernel of that name ran, but the generated " + name;
  EXPECT_THAT(run_replaced(),
              AllOf(Ends(0, "mul_y_0123456789" + told), Ends(0, "div_y_0123456789" + told),
                    Ends(0, "give the new name to the file"), Not(Ends(0, ".json replaced nothing")),
                    Ends(0, "mul_z_0123456789.cpp replaced nothing: no kernel of that name ran\n")));

  replace_with(by_hand("y[i] = x[i] * 3;"));
  EXPECT_THAT(run_replaced(), AllOf(succeeds(), Not(Ends(0, "new name"))));
}

TEST_P(ReplacingOnCpu, AFileThatWasLaunchedOtherwiseInTheFirstReleaseDoesNotRun) {
  // That release gave this kernel 26 blocks, and this name. With fewer, the file would leave elements out.
  write("native/add_y_005965ecb0.cpp",
        "extern \"C\" int add_y_005965ecb0(const void*, long long, long long) { return 0; }");
  EXPECT_THAT(
      process("SUREFUSE_NATIVE_DIR=@native",
              "run benchmarks/workloads/transpose_add.fuse --dim M=300,N=200 --device cpu --verify"),
      Ends(0, "add_y_005965ecb0.cpp replaced nothing: no kernel of that name ran, but the generated"));
}

TEST_P(ReplacingOnCpu, AFileForOtherSizesIsNotTakenForARenamedOne) {
  ASSERT_THAT(surefuse("emit" + options() + " --out @native"), succeeds());
  EXPECT_THAT(run_replaced(), AllOf(succeeds(), Not(Ends(0, "warning"))));
  dims_ = " --dim N=64";
  EXPECT_THAT(run_replaced(), AllOf(Ends(0, "It is for the sizes"), Not(Ends(0, "new name"))));
}

TEST_P(ReplacingOnCpu, TwoFilesForOneKernelOrHalfAnObjectAreErrors) {
  ASSERT_THAT(surefuse("emit" + options() + " --format binary --out @native"), succeeds());
  const std::string object = "native/" + kernel_name() + ".so";
  write(object, read_file(path(object)).substr(0, 2000));
  EXPECT_THAT(run_replaced(), Ends(2, "cut short"));
  replace_with("");
  EXPECT_THAT(run_replaced(), Ends(2, "several replacements"));
}

TEST_P(ReplacingOnCpu, ABadLaunchFileIsAnError) {
  replace_with(by_hand("y[i] = x[i] * 3;"));
  for (const auto& [members, cause] : std::vector<std::pair<const char*, const char*>>{
           {R"("version": 2)", "version 2"},
           {R"("version": 1,)", "invalid JSON"},
           {R"("version": 1, "gird": 1)", "did you mean 'grid'"},
           {R"("version": 1, "grid": "N +")", "is not a formula"},
           {R"("version": 1, "grid": "n // 2")", "no integer parameter 'n'; did you mean 'N'"},
           {R"("version": 1, "grid": "N // 100")", "grid's x is 0"},
           {R"("version": 1, "grid": [1, 2])", "grid's y is 2"},
           {R"("version": 1, "block": [0])", "'block': 0 is out of range"},
           {R"("version": 1, "parameters": [{"name": "y", "dtype": "f32"}])",
            "written for (y: f32), but the kernel gets"}}) {
    describe_launch(formatted("{{{}}}", members));
    EXPECT_THAT(run_replaced(), Ends(2, cause));
  }
}

}  // namespace
}  // namespace surefuse::test
