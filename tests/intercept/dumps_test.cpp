// Dumps, replacements and `replay` for other people's programs, under both commands.
#include <algorithm>

#include "files/dump.h"
#include "intercept/programs.h"

namespace surefuse::test {
namespace {

class Dumps : public WithPrograms {
 protected:
  /// The example's kernels with one change, as a replacement.
  void write_kernels(const std::string& file, const std::string& old = "",
                     const std::string& replacement = "") const {
    std::string source = read_file(source_of("pipeline"));
    source.erase(source.find("int main"));
    write(file, source.replace(source.find(old), old.size(), replacement));
  }

  std::vector<files::DumpedLaunch> manifest(const std::string& folder) const {
    return files::read_manifest(path(folder)).value_or(std::vector<files::DumpedLaunch>());
  }

  /// The folder holds its code, its manifest and the files of so many launches, and nothing else.
  void expect_whole(const std::string& folder, std::size_t launches) const {
    EXPECT_EQ(manifest(folder).size(), launches);
    std::set<std::string> listed{"manifest.jsonl"};
    for (const files::DumpedLaunch& launch : manifest(folder)) {
      for (const std::string& file : launch.intercepted.value_or(files::InterceptedLaunch()).code_files)
        listed.insert(file);
      for (const files::DumpedArgument& argument : launch.arguments) {
        if (argument.is_buffer())
          listed.insert({launch.name_of(argument).file_name(), launch.file_name_before(argument)});
      }
    }
    EXPECT_THAT(list_folder(path(folder)), ::testing::ElementsAreArray(listed));
  }
};

class UnderCommand : public Dumps, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "capture" && !has_gpu()) GTEST_SKIP() << "there is no GPU";
    Dumps::SetUp();
  }

  /// `capture` gets the runtime linked statically.
  ProcessResult run(const std::string& variables) const {
    return process(variables, formatted("{} -- {}", GetParam(),
                                        GetParam() == "capture" ? built("pipeline", "-arch=compute_75")
                                                                : built("pipeline")));
  }
};

TEST_P(UnderCommand, AOneElementFaultIsTracedToItsLaunchAndArgument) {
  write_kernels("native/blur.cu", "y + 0.3f);", "y + 0.3f) + (pass.step == 3 && x == 5 && y == 7);");
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@a"), succeeds());
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@b SUREFUSE_NATIVE_DIR=@native"), Ends(0, "kernel blur is replaced by"));
  expect_whole("a", 13);
  EXPECT_TRUE(is_file(path("a/launch-001-_Z4blur4Pass-arg008-texture-32x32-fmt8.bin")));
  EXPECT_TRUE(is_file(path("a/launch-001-_Z4blur4Pass-arg016-surface-32x32-fmt8.bin")));
  EXPECT_THAT(surefuse("diff-dumps @a @b"),
              AllOf(Ends(1, "equal inputs: launch 7, kernel _Z4blur4Pass, argument arg016"),
                    Ends(1, "1 element, the first at [7, 5]")));
  EXPECT_THAT(surefuse("replay @a --launch 5 --with @native/blur.cu"), Ends(0, "the same as the dump"));
  EXPECT_THAT(surefuse("replay @a --launch 7 --with @native/blur.cu"), Ends(1, "arg016: differs"));
}

TEST_P(UnderCommand, AKernelsOwnCodeGivesTheSameDumpsAndSeesTheProgramsVariables) {
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@a"), succeeds());
  const std::string target = manifest("a").at(0).target;
  write("ptx/_Z7sharpen4PassPf.ptx", read_file(path(formatted("a/_Z7sharpen4PassPf.{}.ptx", target))));
  write("cubin/sharpen.cubin", read_file(built("pipeline", "-cubin -lineinfo -arch=" + target)));
  for (const char* form : {"ptx", "cubin"}) {
    EXPECT_THAT(run(formatted("SUREFUSE_DUMP_DIR=@{0}-dump SUREFUSE_NATIVE_DIR=@{0}", form)),
                Ends(0, "is replaced by"));
    EXPECT_THAT(surefuse(formatted("diff-dumps @a @{}-dump", form)), Ends(0, "37 ok"));
  }
  EXPECT_THAT(surefuse("replay @a --kernel sharpen --device sim"), Ends(0, "strength: ok"));
}

TEST_P(UnderCommand, ALaunchFileGivesAnotherGeometryAndScratchMemory) {
  write("native/paint.cu", R"(
    extern "C" __global__ void squares(cudaSurfaceObject_t, int* table) { table[threadIdx.x] = threadIdx.x * threadIdx.x; }
    extern "C" __global__ void paint(cudaSurfaceObject_t target, int* table) {
      surf2Dwrite(float((table[threadIdx.x] + 3 * threadIdx.y) % 17), target, threadIdx.x * 4, threadIdx.y);
    })");
  write(
      "native/paint.json",
      R"({"version": 1, "grid": 1, "block": [32, 32], "scratch_bytes": 128, "prepare": [{"name": "squares", "grid": 1}]})");
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@native"),
              AllOf(Ends(0, "is replaced by"), Ends(0, expected_output("pipeline"))));
}

TEST_P(UnderCommand, AReplacementThatDoesNotFitIsAnErrorAndAnUnusedOneAWarning) {
  write_kernels("wide/blur.cu", "  int step;", "  long step[2];");
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@wide"), Ends(2, "takes (32) bytes, but gets (24)"));
  write("cut/blur.cubin", read_file(built("pipeline", "-cubin -lineinfo -arch=sm_90")).substr(0, 999));
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@cut"), Ends(2, "cut short"));
  write_kernels("unused/blurr.cu");
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@unused"), Ends(0, "did you mean 'blur'?"));
  EXPECT_THAT(run("SUREFUSE_NATIVE_DIR=@missing"), Ends(2, "not a folder"));
}

TEST_P(UnderCommand, AFilterKeepsTheNumbersAndAFolderTakesOneRun) {
  ASSERT_THAT(run("SUREFUSE_DUMP_DIR=@a SUREFUSE_DUMP_FILTER=sharpen"), succeeds());
  expect_whole("a", 6);
  EXPECT_EQ(manifest("a").at(1).number, 4);
  const Files before = files_under(path("a"));
  std::filesystem::last_write_time(path("a/manifest.jsonl"),
                                   std::filesystem::file_time_type::clock::now() - std::chrono::hours(1));
  EXPECT_THAT(run("SUREFUSE_DUMP_DIR=@a"), Ends(2, "already holds the dump of another run"));
  EXPECT_EQ(files_under(path("a")), before);
}

INSTANTIATE_TEST_SUITE_P(, UnderCommand, ::testing::Values("simulate", "capture"),
                         [](const auto& parameter) { return parameter.param; });

TEST_F(Dumps, CaptureDumpsWhatTheSimulatorDoes) {
  // Without a GPU, the simulator's stand-in serves as the driver that `capture` passes its calls to.
  create_folders(path("driver"));
  std::filesystem::create_symlink(folder_of(command_path()) + "/libexec/surefuse/libsurefuse_simulate.so",
                                  path("driver/libcuda.so.1"));
  const std::string driver = has_gpu() ? "" : " LD_LIBRARY_PATH=@driver";
  const std::string program =
      formatted("{} {}", built("driver", "-x c++ -cudart none"), built("driver", "-fatbin -arch=compute_90"));
  EXPECT_EQ(process(driver, "capture -- " + program).output, expected_output("driver"));
  EXPECT_THAT(process("SUREFUSE_DUMP_DIR=@a" + driver, "capture -- " + program),
              Ends(0, "dumped 2 of 2 launches"));
  ASSERT_THAT(simulate(program, "SUREFUSE_DUMP_DIR=@b"), succeeds());
  EXPECT_THAT(surefuse("diff-dumps @a @b"), Ends(0, "6 ok"));
  EXPECT_THAT(process(driver, "replay @a --launch 1 --device cuda"), Ends(0, "the same as the dump"));
}

TEST_F(Dumps, TensorMapsClustersAndEveryStorageReplay) {
  for (const char* name : {"tensor_maps", "groups", "surfaces"}) {
    ASSERT_THAT(simulate(built(name), formatted("SUREFUSE_DUMP_DIR=@{}", name)), succeeds());
    for (const files::DumpedLaunch& launch : manifest(name))
      EXPECT_THAT(surefuse(formatted("replay @{} --launch {} --device sim", name, launch.number)),
                  Ends(0, "the same"))
          << name;
  }
  ASSERT_THAT(simulate(built("textures"), "SUREFUSE_DUMP_DIR=@textures"), succeeds());
  for (int launch = 15; launch < 128; launch += 16)
    EXPECT_THAT(surefuse(formatted("replay @textures --launch {} --device sim", std::min(launch, 112))),
                Ends(0, "the same"))
        << launch;
}

TEST_F(Dumps, AReplayIsChecked) {
  ASSERT_THAT(simulate(built("faults") + " short-allocation", "SUREFUSE_DUMP_DIR=@a"),
              Ends(1, "out-of-bounds"));
  EXPECT_THAT(surefuse("replay @a --device sim"),
              Ends(1, "out-of-bounds: a write of 4 bytes at offset 1020"));
  write("a/launch-000-_Z5twicePKfPfi-arg000-buffer-1024-fmt1.bin", "short");
  EXPECT_THAT(surefuse("replay @a --device sim"), Ends(2, "cut short"));
  ASSERT_THAT(simulate(built("faults") + " unused", "SUREFUSE_DUMP_DIR=@b"), succeeds());
  EXPECT_THAT(surefuse("replay @b --device sim"), Ends(1, "of tile, which nothing has written"));
}

TEST_F(Dumps, TheArgumentNearestToADifferenceIsBlamedAndAnOldPointerInPaddingIsNot) {
  write("native/twice.cu",
        "__global__ void twice(const float* x, float* y, int) { y[threadIdx.x] = 2 * x[threadIdx.x] + "
        "(threadIdx.x == 9); }");
  ASSERT_THAT(simulate(built("faults") + " halves", "SUREFUSE_DUMP_DIR=@a"), succeeds());
  ASSERT_THAT(simulate(built("faults") + " halves", "SUREFUSE_DUMP_DIR=@b SUREFUSE_NATIVE_DIR=@native"),
              succeeds());
  EXPECT_THAT(surefuse("diff-dumps @a @b"), Ends(1, "argument arg008 differs"));

  ASSERT_THAT(simulate(built("faults") + " spare-null", "SUREFUSE_DUMP_DIR=@c"), succeeds());
  ASSERT_THAT(simulate(built("faults") + " spare-pointer", "SUREFUSE_DUMP_DIR=@d"), succeeds());
  EXPECT_EQ(manifest("d").at(0).arguments.size(), manifest("c").at(0).arguments.size() + 1);
  EXPECT_THAT(surefuse("diff-dumps @c @d"), Ends(0, "1 ok"));
}

TEST_F(Dumps, AFullDiskOrAKilledProgramLeavesOnlyWholeLaunches) {
  const std::string limited =
      write_script(path("limited"), formatted("ulimit -f 1000; exec {} large-dump", built("faults")));
  EXPECT_THAT(simulate(limited, "SUREFUSE_DUMP_DIR=@full"), Ends(2, "cannot dump launch 1"));
  expect_whole("full", 1);

  // These are what a kill in the middle of a launch would leave.
  const std::string killed = write_script(path("killed"), formatted(R"({} killed; cd "$SUREFUSE_DUMP_DIR"
    touch .surefuse-1-0.part launch-001-k-arg000-buffer-4-fmt1.bin launch-001-k-arg000-buffer-4-fmt1.before
    printf '{{"launch":1,' >>manifest.jsonl; kill -9 $$)",
                                                                    built("faults")));
  EXPECT_THAT(simulate(killed, "SUREFUSE_DUMP_DIR=@cut"), Ends(2, "signal 9"));
  expect_whole("cut", 1);
}

}  // namespace
}  // namespace surefuse::test
