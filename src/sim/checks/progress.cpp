#include "sim/checks/progress.h"

#include "sim/checks/mbarriers.h"
#include "sim/machine.h"
#include "sim/registers.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// Some seconds of simulation, and more for one block that walks over large buffers.
constexpr uint64_t kBaseStepLimit = uint64_t{1} << 26;
constexpr uint64_t kStepsPerByte = 16;
// How long blocks that poll, but also write, may go on before more blocks are started for them.
constexpr uint64_t kPatience = uint64_t{1} << 18;
// Hashing a register costs about as much as an instruction, so this keeps sampling to a small share.
constexpr uint64_t kStepsPerSampledRow = 32;

uint64_t default_step_limit(const Launch& launch) {
  uint64_t limit = kBaseStepLimit;
  for (const Buffer& buffer : launch.buffers) limit += kStepsPerByte * buffer.size;
  return limit;
}

template <class Visit>
void for_each_live_warp(const Grid& grid, Visit visit) {
  for (const Cluster& cluster : grid.clusters) {
    for (const Block& block : cluster.blocks) {
      for (const Warp& warp : block.warps) {
        if (warp.live != 0) visit(warp);
      }
    }
  }
}

uint64_t fingerprint(const Grid& grid) {
  uint64_t hash = 0;
  const auto mix = [&](uint64_t word) { hash = std::rotl((hash ^ word) * 0x9e3779b97f4a7c15, 29) + 1; };
  for_each_live_warp(grid, [&](const Warp& warp) {
    mix(uint64_t{warp.waiting} << 1 | warp.parked);
    for (Pc pc : warp.resume) mix(pc);
    for (const std::vector<Frame>& stack : warp.stacks) {
      for (const Frame& frame : stack) mix(frame.call);
    }
    for (const Register& row : warp.registers) {
      for (uint64_t value : row) mix(value);
    }
  });
  return hash;
}

}  // namespace

void explain_stall(const Cluster& cluster) {
  for (const Block& block : cluster.blocks) {
    check_byte_counts(block);
    check_register_counts(block);
  }
}

Progress::Progress(Grid& grid)
    : grid_(grid), step_limit_(grid.launch.step_limit.value_or(default_step_limit(grid.launch))) {}

Progress::Verdict Progress::judge_round(bool can_start_more) {
  const uint64_t steps = grid_.outcome.warp_instructions;
  const bool exited = std::exchange(exits_, grid_.exits) != grid_.exits;
  const bool changed = std::exchange(changes_, grid_.changes) != grid_.changes;
  const bool polled = std::exchange(polls_, grid_.polls) != grid_.polls;
  const bool start_more =
      can_start_more && polled && !exited && (!changed || steps - steps_at_start_ > kPatience);
  const bool wrote_more = std::exchange(first_writes_, grid_.first_writes) != grid_.first_writes;
  if (exited || wrote_more) steps_at_progress_ = steps;
  if (exited || start_more) steps_at_start_ = steps;
  if (exited || start_more || changed) {
    steps_at_sample_ = steps;
    samples_ = 0;
  }
  if (start_more) return Verdict::StartMore;
  if (steps - steps_at_progress_ > step_limit()) return report(false);
  return state_repeats() ? report(true) : Verdict::Fine;
}

uint64_t Progress::step_limit() const {
  return step_limit_ + kStepsPerByte * grid_.allocations.touched_bytes();
}

bool Progress::state_repeats() {
  const Geometry& geometry = grid_.geometry;
  const uint64_t rows =
      grid_.clusters.size() * geometry.cluster_size() * geometry.warps_per_block() * grid_.program.rows;
  if (grid_.outcome.warp_instructions - steps_at_sample_ <= rows * kStepsPerSampledRow) return false;
  steps_at_sample_ = grid_.outcome.warp_instructions;
  const uint64_t sample = fingerprint(grid_);
  if (samples_ > 0 && sample == kept_sample_) return true;
  if (std::has_single_bit(++samples_)) kept_sample_ = sample;
  return false;
}

Progress::Verdict Progress::report(bool proven) const {
  std::optional<Spot> spinner;
  std::optional<Spot> waiter;
  for_each_live_warp(grid_, [&](const Warp& warp) {
    const Mask ready = warp.parked ? 0 : warp.live & ~warp.waiting;
    const int lane = first_lane(ready != 0 ? ready : warp.live);
    std::optional<Spot>& spot = ready != 0 ? spinner : waiter;
    if (!spot) spot = Spot{warp.id, lane, warp.resume[lane]};
  });
  for (const Cluster& cluster : grid_.clusters) explain_stall(cluster);
  const uint64_t unstarted = grid_.geometry.grid.count() - grid_.started_blocks;
  grid_.findings.report({FindingKind::NoProgress, spinner ? spinner : waiter}, [&] {
    std::string what =
        proven ? "this loop never ends: every running thread repeats itself, and memory no longer changes"
               : formatted("no thread has finished, or written more of a result, in {} warp instructions",
                           step_limit());
    if (unstarted == 0 || polls_ == 0) return what;
    return formatted("{}; {} more blocks cannot start, since a GPU holds only so many at once", what,
                     unstarted);
  });
  return Verdict::Stuck;
}

}  // namespace surefuse::sim
