#include <thread>

#include "cli/fixture.h"
#include "runtime/cache/entry.h"

namespace surefuse::test {
namespace {

constexpr const char* kRun = "run examples/programs/scaled_add.fuse --dim N=9 --device cpu";

class Reproducing : public ::testing::Test, protected InScratchFolder {
 protected:
  /// Over a script that has the command in $1, and the number of the run in $run.
  CommandResult determinism(const std::string& script) const {
    write("runs", "");
    write_script(path("script"), formatted("echo >> {0}; run=$(wc -l < {0})\n{1}", path("runs"), script));
    return surefuse("determinism -n 3 -- @script " + command_path());
  }

  ScopedVariable enabled_{"SUREFUSE_CACHE", "on"};
};

TEST_F(Reproducing, AMachineWithNoCompilerRunsWhatAnotherExported) {
  const std::string run = std::string(kRun) + " --verify";
  const std::string bare = "SUREFUSE_CACHE_DIR=@second PATH=@nothing CXX= SUREFUSE_CXX=";
  ASSERT_THAT(process("SUREFUSE_CACHE_DIR=@first", run), succeeds());
  EXPECT_THAT(process("SUREFUSE_CACHE_DIR=@first", "cache export @kernels"), Ends(0, "exported 1 kernel"));
  EXPECT_THAT(process(bare, run), Ends(2, "need a C++ compiler"));
  EXPECT_THAT(process(bare, "cache import @kernels"), Ends(0, "imported 1 kernel"));
  EXPECT_THAT(process(bare, run), Ends(0, "verify: passed"));
  EXPECT_THAT(process(bare, "cache info"), Ends(0, "kernels  1\n"));
  EXPECT_THAT(process(bare, "cache clear"), Ends(0, "removed 1 kernel"));

  write("cut", read_file(path("kernels")).substr(0, 500));
  EXPECT_THAT(process(bare, "cache import @cut"), Ends(2, "cut short"));
  EXPECT_THAT(process(bare, "cache import " + command_path()), Ends(2, "not a surefuse cache export file"));
  EXPECT_THAT(files_under(path("second")), IsEmpty());
}

TEST_F(Reproducing, AnImportWritesOnlyInsideTheCacheWhateverItsKeysSay) {
  write("export",
        runtime::encode_export(std::vector<runtime::CacheEntry>{
            {{"../../../outside", "../outside"}, "code"}, {{path("outside"), path("outside")}, "code"}}));
  ASSERT_THAT(process("SUREFUSE_CACHE_DIR=@a/b/cache", "cache import @export"),
              Ends(0, "imported 2 kernels"));
  const auto entry = ::testing::Key(::testing::MatchesRegex("a/b/cache/kernels-./[0-9a-f-]{33}\\.kernel"));
  EXPECT_THAT(files_under(path(".")), ::testing::ElementsAre(entry, entry, ::testing::Key("export")));
}

TEST_F(Reproducing, TheCacheIsUnderXdgCacheHomeByDefault) {
  EXPECT_THAT(process("SUREFUSE_CACHE_DIR= XDG_CACHE_HOME=@xdg", "cache info"),
              Ends(0, path("xdg/surefuse")));
  EXPECT_THAT(process("SUREFUSE_CACHE_DIR= XDG_CACHE_HOME= HOME=@me", "cache info"),
              Ends(0, path("me/.cache/surefuse")));
  EXPECT_THAT(process("SUREFUSE_CACHE=no", kRun), Ends(2, "must be on or off"));
}

TEST_F(Reproducing, SixteenProcessesShareACacheWhileSomeAreKilled) {
  create_folders(path("tmp"));
  std::vector<std::thread> threads(16);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::thread([this, i] {
      const std::string run = formatted("{} {} --verify", command_path(), kRun);
      const std::vector<std::string> variables = words("SUREFUSE_CACHE_DIR=@cache TMPDIR=@tmp");
      for (int round = 1; round <= 3; ++round) {
        const bool is_killed = i % 2 == 1 && round < 3;
        const ProcessResult result = run_process(
            words(is_killed ? formatted("timeout -s KILL {} {}", 0.05 * i / round, run) : run), variables);
        if (is_killed && result.status == 128 + 9) continue;
        EXPECT_THAT(result, Ends(0, "verify: passed"));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(process("SUREFUSE_CACHE_DIR=@cache", "cache info"), Ends(0, "kernels  1\n"));
}

TEST_F(Reproducing, DeterminismPassesAProgramWithTwoOutputsOnEachDevice) {
  SUREFUSE_NEEDS_NVRTC();
  for (const std::string& device : device_names()) {
    EXPECT_THAT(surefuse(formatted(
                    "determinism -- {} run examples/programs/var_mean.fuse --dim A=2,B=3,C=4,D=5 --device {}",
                    command_path(), device)),
                Ends(0, "5 runs have the same code and the same results"));
  }
}

TEST_F(Reproducing, DeterminismTriesTheCacheOffColdAndWarm) {
  ASSERT_THAT(determinism(formatted("$1 cache info | grep -E '^(state|kernels)' | cut -c 10-12 >> {}; $1 {}",
                                    path("seen"), kRun)),
              succeeds());
  EXPECT_EQ(read_file(path("seen")), "off\n0\non\n0\non\n1\n");
}

TEST_F(Reproducing, DeterminismCatchesOtherCode) {
  EXPECT_THAT(determinism(formatted("SUREFUSE_DISABLE_FMA=$((run / 3)) $1 {}", kRun)),
              AllOf(Ends(1, "NOT deterministic: the code of kernel"), Ends(1, "+++ run 3\n@@")));
}

TEST_F(Reproducing, DeterminismCatchesOtherResults) {
  write("p.fuse", "input x: i32[1]\ny = x + 1\noutput y");
  const std::string name =
      report("explain @p.fuse --device cpu").at("kernels").at(0).at("name").get<std::string>();
  write("native/" + name + ".cpp", formatted(R"(extern "C" int getpid();
      extern "C" int {}(const void* p, long long, long long) {{ *((int* const*)p)[1] = getpid(); return 0; }})",
                                             name));
  EXPECT_THAT(
      determinism(formatted("SUREFUSE_NATIVE_DIR={} $1 run {} --device cpu", path("native"), path("p.fuse"))),
      Ends(1, "with the same code and inputs, the result 'y' of kernel " + name));
}

TEST_F(Reproducing, DeterminismTellsOtherInputsAndExtraLaunchesApart) {
  EXPECT_THAT(determinism(formatted("$1 {} --seed $run", kRun)), Ends(1, "gets other inputs in run 2"));
  EXPECT_THAT(determinism(formatted("for i in $(seq $run); do $1 {}; done", kRun)),
              Ends(1, "run 2 has a launch of"));
}

TEST_F(Reproducing, DeterminismNeverPassesACommandThatFailsOrRunsNoKernel) {
  EXPECT_THAT(determinism(formatted("$1 {}; echo why; test $run != 2", kRun)),
              AllOf(Ends(2, "failed in run 2"), Ends(2, "why")));
  EXPECT_THAT(surefuse("determinism -- true"), Ends(2, "ran no kernel"));
  EXPECT_THAT(surefuse("determinism -- no-such-program"), Ends(2, "cannot run"));
  EXPECT_THAT(surefuse("determinism -n 1 -- true"), Ends(2, "at least 2"));
  EXPECT_THAT(surefuse("determinism"), Ends(2, "no command to run"));
  EXPECT_THAT(run_surefuse({"determinism", "--", "sh", "-c", "printf '<%s>' \"$@\"; false", "-", "[a,b]", "",
                            "--json"}),
              Ends(2, "<[a,b]><><--json>"));
}

std::string kernel(const std::string& name, const std::string& parameters, const std::string& body) {
  return formatted("// shared\n// by\n// every\n// kernel\n__global__ void {}({}) {{\n{}}}\n", name,
                   parameters, body);
}

TEST_F(Reproducing, DiffCodeReportsEachKindOfChange) {
  write_files(path("a"), {{"same_1.cu", kernel("same_1", "", "s;\n")},
                          {"swap_1.cu", kernel("swap_1", "mean, variance", "")},
                          {"norm_1.cu", kernel("norm_1", "", "a;\nb;\nc;\n")},
                          {"gone_1.cu", kernel("gone_1", "", "d;\ne;\nf;\n")},
                          {"notes.txt", "ignored"}});
  write_files(path("b"), {{"same_1.cu", kernel("same_1", "", "s;\n")},
                          {"swap_1.cu", kernel("swap_1", "variance, mean", "")},
                          {"fresh_1.cu", kernel("fresh_1", "", "g;\nh;\ni;\n")},
                          {"scale_2.cu", kernel("scale_2", "", "a;\nb;\nc;\n")}});
  const CommandResult result = surefuse("diff-code @a @b");
  EXPECT_THAT(result, Ends(1, "1 changed, 1 renamed, 1 added, 1 removed, 1 unchanged\n"));
  EXPECT_THAT(
      result.out,
      AllOf(HasSubstr("removed gone_1.cu"), HasSubstr("added fresh_1.cu"),
            HasSubstr("renamed norm_1.cu -> scale_2.cu"),
            HasSubstr(
                "-__global__ void swap_1(mean, variance) {\n+__global__ void swap_1(variance, mean) {\n")));
  EXPECT_THAT(surefuse("diff-code @a @a"), Ends(0, "4 unchanged"));
}

TEST_F(Reproducing, DiffCodeShowsResourcesAndWhichTestsUsedAKernel) {
  for (const char* test : {"first", "second"}) {
    write_files(path("a/") + test, {{"k.cu", "old\n"}, {"k.json", R"({"registers": 32, "spill_bytes": 0})"}});
    write_files(path("b/") + test, {{"k.cu", "new\n"}, {"k.json", R"({"registers": 40, "spill_bytes": 0})"}});
  }
  EXPECT_THAT(surefuse("diff-code @a @b"),
              Ends(1, "changed k.cu\n  registers: 32 -> 40\n  used by: first, second\n"));
  EXPECT_EQ(report("diff-code @a @b").at("kernels").at(0).at("resources").dump(), R"({"registers":[32,40]})");
}

TEST_F(Reproducing, DiffCodesPageKeepsTextAsText) {
  write("a/<b>.cu", "x\n");
  write("b/<b>.cu", "<script>&\n");
  EXPECT_EQ(surefuse("diff-code @a @b --html @new/page.html").status, 1);
  EXPECT_THAT(read_file(path("new/page.html")), AllOf(HasSubstr("<ins>+&lt;script&gt;&amp;\n</ins>"),
                                                      HasSubstr("&lt;b&gt;.cu"), Not(HasSubstr("<script"))));
}

TEST_F(Reproducing, DiffCodeNeedsSomethingToCompare) {
  create_folders(path("empty"));
  EXPECT_THAT(surefuse("diff-code @empty @empty"), Ends(2, "nothing to compare"));
  EXPECT_THAT(surefuse("diff-code @empty @none"), Ends(2, "none': No such file"));
}

}  // namespace
}  // namespace surefuse::test
