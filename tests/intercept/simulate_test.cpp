// `surefuse simulate`: what programs print, which faults are found, and what it refuses.
#include <algorithm>

#include "intercept/programs.h"

namespace surefuse::test {
namespace {

class Program : public WithPrograms, public ::testing::WithParamInterface<std::string> {};

TEST_P(Program, PrintsInTheSimulatorWhatAGpuPrinted) {
  const ProcessResult result = simulate(command_of(GetParam()));
  EXPECT_THAT(result, Ends(0, "no findings"));
  EXPECT_EQ(result.output.substr(0, result.output.rfind("surefuse: ")), expected_output(GetParam()));
}

TEST_P(Program, PrintsThatOnThisGpu) {
  if (!has_gpu() || backend::open_device("cuda")->target().name != "sm_90")
    GTEST_SKIP() << "there is no GPU of sm_90";
  EXPECT_EQ(process("", "capture -- " + command_of(GetParam())).output, expected_output(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(, Program,
                         ::testing::Values("driver", "graphs", "groups", "libraries", "memory", "pipeline",
                                           "streams", "surfaces", "symbols", "tensor_maps", "textures"),
                         [](const auto& parameter) { return parameter.param; });

class Simulate : public WithPrograms {
 protected:
  /// "faults.cu:12", from the comment that names the fault.
  static std::string place_of(const std::string& fault) {
    std::istringstream lines(read_file(source_of("faults")));
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
      if ((line + " ").find(" " + fault + " ", line.find("  // ")) != std::string::npos)
        return formatted("faults.cu:{}", number);
    }
    return "nowhere";
  }

  ProcessResult run(const std::string& fault, const std::string& options = "") const {
    return process("", formatted("simulate {} -- {} {}", options, built("faults"), fault));
  }
};

TEST_F(Simulate, FindsEachFaultAtItsLine) {
  const std::pair<std::string, std::string> faults[] = {
      {"race", "race: a read of 4 bytes at offset 1020 of tile"},
      {"short-shared", "out-of-bounds: a write of 4 bytes at offset 256 of tile"},
      {"short-allocation",
       "out-of-bounds: a write of 4 bytes at offset 1020 of allocation 4, which has 1020"},
      {"short-grid", "unwritten-output: nothing wrote 224 of the 1024 bytes"},
      {"large-block", "invalid-call: the launch of twice"},
      {"large-shared", "until cudaFuncAttributeMaxDynamicSharedMemorySize is raised"},
      {"host-pointer", "is near no allocation"},
      {"freed", "allocation 1, which has been freed"},
      {"unwritten", "uninitialized: a read of 4 bytes at offset 0 of allocation 2"},
      {"unwritten-copy", "uninitialized: a read of 4 bytes at offset 0 of allocation 1"},
      {"unwritten-half", "uninitialized: a read of 4 bytes at offset 512 of allocation 2"},
      {"tainted", "and then copied to the host"},
      {"tainted-use", "the value is used as a condition"},
      {"streams", "in stream 2 races with a write by launch 0 (twice) in stream 1"},
      {"assert", "assertion `value == 1` failed"},
      {"not-cooperative", "cudaErrorLaunchFailure"},
      {"unwritten-texel", "uninitialized: a read of 4 bytes at offset 16 of array 4"},
      {"destroyed-texture", "invalid-texture"},
      {"surface-edge", "at (16, 0) is outside a surface of 4 x 4 texels"},
      {"surface-texels", "misaligned"},
      {"long-copy", "out-of-bounds: the destination is 1028 bytes"},
      {"wrong-direction", "the destination must be on the device"},
      {"double-free", "allocation 1 has been freed already"},
      {"nothing-written", "uninitialized: nothing wrote 4 of the 4 bytes"}};
  for (const auto& [fault, message] : faults)
    EXPECT_THAT(run(fault), AllOf(Ends(1, message), Ends(1, place_of(fault)))) << fault;
}

TEST_F(Simulate, LetsSoundProgramsPass) {
  for (const char* use : {"sound", "unused", "padding", "one-field"})
    EXPECT_THAT(run(use), Ends(0, "cudaSuccess\nsurefuse: ")) << use;
  EXPECT_THAT(run("partly-written"),
              Ends(0, "warning: the host gets bytes of allocation 2 that nothing wrote"));
}

TEST_F(Simulate, AFindingMayBeAllowedByKindOrLine) {
  EXPECT_THAT(run("race", "--allow race"), Ends(0, "no findings (1 allowed)"));
  EXPECT_THAT(run("double-free", "--allow race --allow invalid-call"), Ends(0, "(allowed)"));
  EXPECT_THAT(run("race", "--allow misaligned"), Ends(1, "1 finding"));
  EXPECT_THAT(run("race", "--allow races"), Ends(2, "is no kind of finding"));
  EXPECT_THAT(run_process({command_path(), "simulate", "--allow", "race@" + place_of("race"), "--",
                           built("faults"), "race"}),
              succeeds());
}

TEST_F(Simulate, ReportsInJsonWhatEveryProcessFound) {
  const std::string both = write_script(
      path("both"), formatted("exec >/dev/null 2>&1; {0} freed; {0} long-copy; exit 3", built("faults")));
  const CommandResult result = surefuse("simulate --json -- " + both);
  EXPECT_EQ(result.status, 1);
  const Json json = files::parse_json(result.out);
  EXPECT_EQ(json.at("status"), 3);
  ASSERT_EQ(json.at("findings").size(), 2);
  EXPECT_EQ(json.at("findings").at(0).at("kernel").get<std::string>(), "twice");
  EXPECT_EQ(json.at("findings").at(1).at("call").get<std::string>(), "cudaMemcpy");
}

TEST_F(Simulate, SaysWhyAProgramCannotRun) {
  EXPECT_THAT(run("lacking"), Ends(2, "calls cudaIpcGetMemHandle, which the simulator lacks"));
  EXPECT_THAT(simulate(built("pipeline", "-arch=compute_90")), Ends(2, "nvcc -cudart shared"));
  EXPECT_THAT(simulate(built("pipeline", "-cudart shared -gencode arch=compute_90,code=sm_90")),
              Ends(2, "code=compute_90"));
  EXPECT_THAT(simulate("@missing"), Ends(2, "cannot run"));
  EXPECT_THAT(process("", "simulate"), Ends(2, "no command to run"));
}

TEST_F(Simulate, PassesOnTheArgumentsAndTheOutputOfAnyCommand) {
  EXPECT_THAT(simulate("echo [a,b] --json"),
              AllOf(Ends(0, "[a,b] --json\n"), Ends(0, "nothing was checked")));
  EXPECT_THAT(simulate("false"), Ends(2, "the program ended with status 1"));
}

TEST_F(Simulate, TakesSeparateCompilationAndAStreamForEachThread) {
  const std::string flags =
      "-cudart shared -arch=sm_90 -rdc=true --default-stream per-thread -Xfatbin -compress-all "
      "--compress-mode=speed";
  EXPECT_THAT(simulate(built("pipeline", flags)), Ends(0, expected_output("pipeline")));
}

}  // namespace
}  // namespace surefuse::test
