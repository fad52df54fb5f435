#include "support/parallel.h"

#include <gtest/gtest.h>

#include <vector>

#include "support/error.h"
#include "testing/errors.h"

namespace surefuse {
namespace {

TEST(Parallel, RunsEachJobOnce) {
  for (const int count : {0, 1, 1000}) {
    std::vector<int> runs(count);
    run_in_parallel(count, [&](std::size_t job) { ++runs[job]; });
    EXPECT_EQ(runs, std::vector<int>(count, 1));
  }
}

TEST(Parallel, PassesOnTheFirstJobsError) {
  const auto fails_from_five = [](std::size_t job) {
    if (job >= 5) fail("job {}", job);
  };
  EXPECT_EQ(test::error_of([&] { run_in_parallel(100, fails_from_five); }), "job 5");
}

}  // namespace
}  // namespace surefuse
