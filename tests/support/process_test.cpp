#include "support/process.h"

#include <gtest/gtest.h>

#include <csignal>

#include "testing/errors.h"

namespace surefuse {
namespace {

TEST(Process, GetsItsArgumentsAsTheyAre) {
  EXPECT_EQ(run_process({"echo", "$HOME; *", "'a'"}).output, "$HOME; * 'a'\n");
}

TEST(Process, GivesItsStatusAndBothOutputs) {
  const ProcessResult result = run_process({"sh", "-c", "echo out; cat; echo error >&2; exit 3"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "out\nerror\n");
}

TEST(Process, MayWriteMoreThanAPipeHolds) {
  EXPECT_EQ(run_process({"head", "-c", "1000000", "/dev/zero"}).output.size(), 1'000'000);
}

TEST(Process, RunsInAHostThatIgnoresItsChildren) {
  const auto handler = std::signal(SIGCHLD, SIG_IGN);
  std::string output;
  EXPECT_NO_THROW(output = run_process({"timeout", "60", "echo", "done"}).output);
  std::signal(SIGCHLD, handler);
  EXPECT_EQ(output, "done\n");
}

TEST(Process, ThatIsMissingIsAnError) {
  EXPECT_EQ(test::error_of([] { run_process({"no-such-program"}); }),
            "cannot run 'no-such-program': No such file or directory");
}

}  // namespace
}  // namespace surefuse
