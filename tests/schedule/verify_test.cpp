// Which nests the verifier takes for a reduction whose order is planned.
#include "schedule/verify.h"

#include <gmock/gmock.h>

#include "schedule/automatic.h"
#include "support/error.h"
#include "testing/lowering.h"

namespace surefuse::schedule {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Schedule sum_down_columns() {
  const char* text = "input x: f32[8, 2048, 512]\ny = sum(x, 1)\noutput y";
  return schedule_automatically(test::fused(text, {}, "cpu").front(), plan::find_target("cpu"), {});
}

/// Its loops over the reduced axis are the outer steps, the lanes, and the inner steps.
class JammedSum : public ::testing::Test {
 protected:
  void SetUp() override {
    const NodeId sum = schedule_.group.nodes_of(fuse::Node::Kind::Reduce).front();
    for (Loop& loop : schedule_.placements[sum].loops) {
      if (schedule_.is_over_reduced_axis(sum, loop) && !loop.takes_folded_results()) loops_.push_back(&loop);
    }
    ASSERT_EQ(loops_.size(), 3);
    ASSERT_TRUE(loops_[1]->keeps_iterations_apart());
    for (const Loop* loop : loops_) ASSERT_GT(schedule_.tree[loop->axis].limit, 1);
    ASSERT_NO_THROW(verify(schedule_));
  }

  void expect_refusal() const {
    EXPECT_THAT([&] { verify(schedule_); },
                ThrowsMessage<InternalError>(HasSubstr("has its steps outside its lanes")));
  }

  Schedule schedule_ = sum_down_columns();
  std::vector<Loop*> loops_;
};

TEST_F(JammedSum, IsRefusedWithItsInnerStepsOutermost) {
  std::swap(*loops_[0], *loops_[2]);
  expect_refusal();
}

TEST_F(JammedSum, IsRefusedWithAllItsStepsInsideItsLanes) {
  std::swap(*loops_[0], *loops_[1]);
  expect_refusal();
}

TEST_F(JammedSum, IsRefusedIfItsOuterStepsAccumulateApart) {
  loops_[0]->role = Role::Lane;
  expect_refusal();
}

}  // namespace
}  // namespace surefuse::schedule
