// Tells a kernel that will never finish from one that is slow, or that waits for a block yet to start.
#pragma once

#include <cstdint>

namespace surefuse::sim {

struct Cluster;
struct Grid;

/// The cluster can never finish. Reports the counts of bytes or registers that it waits for in vain.
void explain_stall(const Cluster& cluster);

class Progress {
 public:
  enum class Verdict { Fine, StartMore, Stuck };

  explicit Progress(Grid& grid);

  /// Called each time that every running warp has had a turn. `Stuck` comes with a finding.
  Verdict judge_round(bool can_start_more);

 private:
  uint64_t step_limit() const;
  bool state_repeats();
  Verdict report(bool proven) const;

  Grid& grid_;
  uint64_t step_limit_;
  uint64_t exits_ = 0;
  uint64_t first_writes_ = 0;
  uint64_t changes_ = 0;
  uint64_t polls_ = 0;
  uint64_t steps_at_progress_ = 0;
  uint64_t steps_at_start_ = 0;

  // Brent's cycle detection, over samples of the registers while memory stands still.
  uint64_t steps_at_sample_ = 0;
  uint64_t samples_ = 0;
  uint64_t kept_sample_ = 0;
};

}  // namespace surefuse::sim
