#include "cli/fixture.h"
#include "files/dump.h"
#include "files/npy.h"
#include "testing/run_program.h"
#include "text/parse.h"

namespace surefuse::test {
namespace {

class ForeignDumps : public ::testing::Test, protected InScratchFolder {
 protected:
  CommandResult compare(const Files& a, const Files& b, const std::string& options = "") const {
    write_files(path("a"), a);
    write_files(path("b"), b);
    return surefuse("diff-dumps @a @b " + options);
  }
};

TEST_F(ForeignDumps, PairTheNthOfAKindWhateverItsNumberAndAddress) {
  EXPECT_THAT(compare({{"launch-999-my-k-arg008-buffer-base0x7f00+0x10-fmt-1.bin", "one"},
                       {"launch-1000-my-k-arg008-buffer-base0x7f00+0x10-fmt-1.bin", "two"},
                       {"log.txt", "a"}},
                      {{"launch-001-my-k-arg008-buffer-base0xAB000+0x10-fmt-1.bin", "one"},
                       {"launch-002-my-k-arg008-buffer-base0xc+0x10-fmt-1.bin", "two"},
                       {"log.txt", "b"}}),
              Ends(0, "2 ok, 0 differing, 0 missing in A, 0 missing in B\n"));
}

TEST_F(ForeignDumps, ReportEachPair) {
  const CommandResult result = compare({{"launch-001-k-arg000-surface-4x4-fmt3.bin", "abcd"},
                                        {"launch-001-k-arg008-texture-4x4-fmt3.bin", "abc"},
                                        {"launch-001-k-arg016-buffer-base0x1+0x0-fmt0.bin", ""},
                                        {"launch-001-k-arg024-buffer-2-fmt0.bin", "ok"}},
                                       {{"launch-001-k-arg000-surface-4x4-fmt3.bin", "aBcD"},
                                        {"launch-001-k-arg008-texture-4x4-fmt3.bin", "abcd"},
                                        {"launch-001-k-arg016-buffer-base0x1+0x8-fmt0.bin", ""},
                                        {"launch-001-k-arg024-buffer-2-fmt0.bin", "ok"}},
                                       "--quiet");
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(
      result.out,
      "launch-001-k-arg000-surface-4x4-fmt3.bin: differs: 2 bytes, the first at offset 1: 0x62 against 0x42\n"
      "launch-001-k-arg008-texture-4x4-fmt3.bin: differs: lengths of 3 and 4 bytes\n"
      "launch-001-k-arg016-buffer-base0x1+0x0-fmt0.bin: missing in B\n"
      "launch-001-k-arg016-buffer-base0x1+0x8-fmt0.bin: missing in A\n"
      "1 ok, 2 differing, 1 missing in A, 1 missing in B\n");
}

TEST_F(ForeignDumps, AnExtraLaunchDisturbsNoPair) {
  EXPECT_THAT(compare({{"launch-000-main-arg000-buffer-1-fmt0.bin", "x"}},
                      {{"launch-000-prep-arg000-buffer-1-fmt0.bin", "y"},
                       {"launch-001-main-arg000-buffer-1-fmt0.bin", "x"}}),
              Ends(1, "1 ok, 0 differing, 1 missing in A"));
  EXPECT_THAT(surefuse("diff-dumps @a @b --kernel mai"), succeeds());
  EXPECT_THAT(surefuse("diff-dumps @a @b --kernel other"), Ends(2, "nothing to compare"));
  EXPECT_THAT(surefuse("diff-dumps @a @none"), Ends(2, "No such file"));
  EXPECT_THAT(surefuse("replay @a --kernel main"), Ends(2, "has no manifest.jsonl"));
}

class Dumping : public OnEachDevice, protected InScratchFolder {
 protected:
  ProgramRun dump(const std::string& folder, const RunSetup& setup = {},
                  const char* program = "input x: f32[3, 4]\nscalar k: i16\ny = x * k\noutput y") const {
    const ScopedVariable place("SUREFUSE_DUMP_DIR", path(folder));
    return run_program(shared_device(), program, setup);
  }

  files::DumpedLaunch launch_in(const std::string& folder) const {
    return files::read_manifest(path(folder)).value().at(0);
  }

  /// Of the buffer whose name this is.
  std::string file_of(const std::string& folder, const std::string& name, bool before = false) const {
    const files::DumpedLaunch launch = launch_in(folder);
    const auto& buffer = *std::find_if(launch.arguments.begin(), launch.arguments.end(),
                                       [&](const auto& x) { return x.name == name; });
    return path(folder) + "/" +
           (before ? launch.file_name_before(buffer) : launch.name_of(buffer).file_name());
  }

  CommandResult replay(const std::string& folder) const {
    return surefuse("replay @" + folder + " --device " + GetParam());
  }
};
SUREFUSE_ON_EACH_DEVICE(Dumping);

TEST_P(Dumping, HoldsEachBuffersElementsWhateverItsStrides) {
  const ProgramRun run =
      dump("new/d", {.input_layouts = {{"x", {{-1, 7}, 1}}}, .output_layouts = {{"y", {{9, 2}}}}});
  EXPECT_EQ(read_file(path("new/d/launch-000-" + run.lowered.launches[0].kernel->name +
                           "-arg000-buffer-3x4-fmt8.bin")),
            run.inputs[0].characters());
  EXPECT_EQ(read_file(file_of("new/d", "y")), run.outputs[0].characters());
  EXPECT_THAT(launch_in("new/d").arguments[0].strides, ::testing::ElementsAre(-1, 7));
  EXPECT_THAT(replay("new/d"), Ends(0, "the same as the dump"));
}

TEST_P(Dumping, KeepsWhatAnUpdateInPlaceOverwrote) {
  const ProgramRun run = dump("d", {.in_place = {{"y", "x"}}});
  EXPECT_EQ(read_file(file_of("d", "x", true)), run.inputs[0].characters());
  EXPECT_EQ(read_file(file_of("d", "x")), run.outputs[0].characters());
  EXPECT_THAT(replay("d"), succeeds());
}

TEST_P(Dumping, AProductIsReplayedWithItsTensorMaps) {
  dump("d", {}, "input x: bf16[20, 72]\ninput w: bf16[72, 40]\ny = relu(x @ w)\noutput y");
  EXPECT_THAT(replay("d"), Ends(0, "the same as the dump"));
}

TEST_P(Dumping, OtherInputsOrScalarsMeanThatTheRunsAreNotAligned) {
  const auto x = reference::HostTensor::zeros(DType::F32, {3, 4});
  const auto k = [](double value) { return reference::HostTensor::of(DType::I16, {}, {value}); };
  dump("a", {.values = {{"x", x}, {"k", k(2)}}});
  dump("scalar", {.values = {{"x", x}, {"k", k(3)}}});
  dump("tensor", {.values = {{"k", k(2)}}});
  EXPECT_THAT(surefuse("diff-dumps @a @scalar"),
              AllOf(Ends(1, "not aligned"), Ends(1, "argument k differs: 2 against 3")));
  EXPECT_THAT(surefuse("diff-dumps @a @tensor"),
              AllOf(Ends(1, "not aligned"), Not(Ends(1, "first to go wrong"))));
}

using DumpingOnCpu = Dumping;
SUREFUSE_ON_DEVICES(DumpingOnCpu, std::vector<std::string>{"cpu"});

TEST_P(DumpingOnCpu, AFilterChangesNoNumber) {
  const ScopedVariable filter("SUREFUSE_DUMP_FILTER", "wanted");
  dump("d");
  dump("d", {}, "input x: f32[2]\nwanted = -x\noutput wanted");
  ASSERT_EQ(files::read_manifest(path("d"))->size(), 1);
  EXPECT_EQ(launch_in("d").number, 1);
}

TEST_P(DumpingOnCpu, AFolderWithAnotherRunIsRefusedAndKept) {
  const std::string run = "run examples/programs/scaled_add.fuse --dim N=9 --device cpu";
  ASSERT_THAT(process("SUREFUSE_DUMP_DIR=@ours", run), succeeds());
  write("theirs/launch-005-k-arg000-buffer-1-fmt0.bin", "x");
  for (const char* folder : {"ours", "theirs"}) {
    const Files before = files_under(path(folder));
    EXPECT_THAT(process(formatted("SUREFUSE_DUMP_DIR=@{}", folder), run + " --seed 1"),
                Ends(2, "already holds the dump of another run"));
    EXPECT_EQ(files_under(path(folder)), before);
  }
}

TEST_P(DumpingOnCpu, StartsAgainOnceTheDumpIsRemoved) {
  const ScopedVariable place("SUREFUSE_DUMP_DIR", path("d"));
  runtime::Executable executable(text::parse("input x: f32[2]\ny = -x\noutput y"), shared_device(), {});
  run_program(executable);
  const Files first = files_under(path("d"));
  std::filesystem::remove_all(path("d"));
  run_program(executable);
  EXPECT_EQ(files_under(path("d")), first);
}

TEST_P(DumpingOnCpu, AFullDiskLeavesOnlyWholeLaunches) {
  write("p.fuse", "input x: f32[500]\ny = x[:, None] * x\noutput y");
  EXPECT_THAT(run_process({"sh", "-c", "ulimit -f 500 && exec \"$0\" run \"$1\" --device cpu", command_path(),
                           path("p.fuse")},
                          words("SUREFUSE_DUMP_DIR=@d")),
              AllOf(Ends(2, "cannot dump launch 0"), Ends(2, "File too large")));
  EXPECT_EQ(files_under(path("d")), (Files{{"manifest.jsonl", files::manifest_heading()}}));
}

TEST_P(DumpingOnCpu, AFileThatIsCutShortOrLostIsNamed) {
  dump("a");
  dump("b");
  write_file(file_of("b", "y"), read_file(file_of("b", "y")).substr(0, 7));
  EXPECT_THAT(surefuse("diff-dumps @a @b"),
              Ends(1, "B's file is cut short: it has 7 bytes, and its manifest says 48"));
  EXPECT_THAT(surefuse("diff-dumps @b @b"), Ends(1, "cut short"));
  EXPECT_THAT(replay("b"), Ends(2, "is cut short"));
  std::filesystem::remove(file_of("b", "y"));
  EXPECT_THAT(surefuse("diff-dumps @a @b"), Ends(1, "(y): missing in B"));
}

TEST_P(DumpingOnCpu, ADamagedManifestIsNamed) {
  dump("a");
  dump("b");
  write("b/manifest.jsonl", read_file(path("b/manifest.jsonl")).substr(0, 100));
  EXPECT_THAT(surefuse("diff-dumps @a @b"), Ends(2, "b/manifest.jsonl: line 2: invalid JSON"));
  EXPECT_THAT(replay("b"), Ends(2, "line 2"));
  std::filesystem::remove(path("b/manifest.jsonl"));
  EXPECT_THAT(surefuse("diff-dumps @a @b"), succeeds());
}

TEST_P(DumpingOnCpu, ReplayNeedsOneLaunchAndADeviceThatCanRunIt) {
  dump("d", {}, "input x: f32[2]\nfirst = -x\noutput first");
  dump("d", {}, "input x: f32[2]\nsecond = -x\noutput second");
  EXPECT_THAT(surefuse("replay @d"), Ends(2, "--kernel must pick one of"));
  EXPECT_THAT(surefuse("replay @d --kernel third"), Ends(2, "no kernel 'third'"));
  EXPECT_THAT(surefuse("replay @d --launch 2"), Ends(2, "holds no launch 2"));
  EXPECT_THAT(surefuse("replay @d --launch 0 --device sim:sm_90"), Ends(2, "a kernel for cpu"));
  EXPECT_THAT(surefuse("replay @d --kernel second"), Ends(0, "launch 1,"));
}

/// These files were written by release 0.1, and must never be written again.
using StoredFormats = ForeignDumps;

TEST_F(StoredFormats, OfTheFirstReleaseStillOpen) {
  const ScopedVariable cache("SUREFUSE_CACHE_DIR", path("cache"));
  EXPECT_THAT(surefuse("run tests/formats/1/program.fuse --dim N=5 --device cpu --verify"), succeeds());
  EXPECT_THAT(surefuse("diff-dumps tests/formats/1/dump tests/formats/1/dump"), Ends(0, "(y): ok"));
  EXPECT_THAT(surefuse("replay tests/formats/1/dump"), succeeds());
  EXPECT_THAT(surefuse("replay tests/formats/1/dump --with tests/formats/1/native/kernel.cpp"), succeeds());
  EXPECT_THAT(surefuse("cache import tests/formats/1/cache.export"), Ends(0, "imported 1 kernel"));
}

TEST_F(StoredFormats, ADumpOfTheFirstReleaseIsPairedWithOneOfTheSameKernelNow) {
  files::write_npy(path("x.npy"), reference::HostTensor::of(DType::I32, {5}, {-64, 52, 25, -52, 11}));
  const auto compare_with = [&](const std::string& added) {
    write("p.fuse", "input x: i32[N]\nscalar k: i32\ny = x * k + " + added + "\noutput y");
    EXPECT_THAT(
        process("SUREFUSE_DUMP_DIR=@now" + added, "run @p.fuse --device cpu --input k=3 --input x=@x.npy"),
        succeeds());
    return surefuse("diff-dumps tests/formats/1/dump @now" + added);
  };
  EXPECT_THAT(compare_with("1"), Ends(0, "2 ok, 0 differing, 0 missing in A, 0 missing in B"));
  EXPECT_THAT(compare_with("2"), Ends(1, "1 ok, 1 differing, 0 missing in A, 0 missing in B"));
}

}  // namespace
}  // namespace surefuse::test
