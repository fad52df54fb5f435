#include "sim/grid.h"

#include <algorithm>
#include <cfenv>
#include <tuple>

#include "sim/calls.h"
#include "sim/checks/progress.h"
#include "sim/machine.h"
#include "sim/objects.h"
#include "sim/warp.h"

namespace surefuse::sim {
namespace {

// Host memory for the registers of the blocks that run at once.
constexpr uint64_t kRegisterBudget = uint64_t{4} << 30;

// What a register holds until it is assigned: NaN as any float, so that a sum with no start does not pass.
constexpr uint64_t kUnassigned = 0x7fff'7fff'7fff'7fff;

/// The host may round otherwise, or flush subnormals.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

size_t cluster_capacity(const Grid& grid) {
  const uint64_t warps = grid.geometry.warps_per_block();
  const uint64_t blocks =
      std::min(kMultiprocessors * std::min(kBlocksPerMultiprocessor, kWarpsPerMultiprocessor / warps),
               kRegisterBudget / (warps * grid.program.rows * sizeof(Register)));
  return std::max<size_t>(blocks / grid.geometry.cluster_size(), 1);
}

/// Register files are used again, since their constants are in place and their pages in the host's cache.
std::vector<Register> take_registers(Grid& grid) {
  std::vector<Register> registers;
  if (grid.spare_registers.empty()) {
    registers.resize(grid.program.rows);
    for (Register& row : registers) row.fill(kUnassigned);
    for (const Preset& preset : grid.program.presets) registers[preset.row].fill(preset.constant);
  } else {
    registers = std::move(grid.spare_registers.back());
    grid.spare_registers.pop_back();
  }
  return registers;
}

void start_warp(Grid& grid, Block& block, uint32_t index) {
  Warp& warp =
      block.warps.emplace_back(Warp{grid, block, block.id << kWarpIdBits | index, take_registers(grid)});
  warp.live =
      static_cast<Mask>(low_bits(static_cast<uint32_t>(grid.geometry.block.count()) - index * kWarpSize));
  warp.last_access.fill(kNoPc);
  warp.register_count = grid.program.registers_at_entry;
  for (const Preset& preset : grid.program.presets) {
    if (!preset.special) continue;
    Register& row = warp.registers[preset.row];
    row.fill(preset.constant + preset.special(warp, 0));
    for (int lane = 1; preset.varies && lane < kWarpSize; ++lane) row[lane] = preset.special(warp, lane);
  }
  warp.activations.resize(grid.program.functions.size());
  for (int lane : Lanes{warp.live}) activate(warp, lane, 0);
  ++block.live_warps;
  ++block.cluster.live_warps;
}

void start_cluster(Grid& grid) {
  Cluster& cluster = grid.clusters.emplace_back(Cluster{grid});
  for (uint32_t rank = 0; rank < grid.geometry.cluster_size(); ++rank) {
    Block& block = cluster.blocks.emplace_back(Block{cluster, static_cast<BlockId>(grid.started_blocks++)});
    create_shared_objects(block);
    for (uint32_t index = 0; index < grid.geometry.warps_per_block(); ++index) start_warp(grid, block, index);
  }
}

void retire(Cluster& cluster) {
  Grid& grid = cluster.grid;
  for (Block& block : cluster.blocks) {
    block.log.move_to(grid.outcome.accesses, grid.geometry.block_index(block.id));
    block.shared_log.move_to(grid.outcome.shared_accesses, grid.geometry.block_index(block.id));
    for (Warp& warp : block.warps) {
      if (!warp.registers.empty()) grid.spare_registers.push_back(std::move(warp.registers));
    }
  }
}

/// Gives every running warp a turn.
void run_round(Grid& grid) {
  for (auto cluster = grid.clusters.begin(); cluster != grid.clusters.end();) {
    bool ran = false;
    for (Block& block : cluster->blocks) {
      for (Warp& warp : block.warps) ran |= take_turn(warp);
    }
    if (grid.outcome.ending != Ending::Finished) return;
    if (!ran) {
      explain_stall(*cluster);
      report_deadlock(*cluster);
      grid.outcome.ending = Ending::Stuck;
      return;
    }
    if (cluster->live_warps != 0) {
      ++cluster;
      continue;
    }
    retire(*cluster);
    cluster = grid.clusters.erase(cluster);
  }
}

/// One cluster runs at a time, until it seems to wait for another; then their number doubles.
void run_clusters(Grid& grid) {
  const size_t capacity = cluster_capacity(grid);
  const auto can_start = [&] {
    return grid.started_blocks < grid.geometry.grid.count() && grid.clusters.size() < capacity;
  };
  Progress progress(grid);
  for (size_t wanted = 1; grid.outcome.ending == Ending::Finished;) {
    while (grid.clusters.size() < wanted && can_start()) start_cluster(grid);
    if (grid.clusters.empty()) return;
    run_round(grid);
    if (grid.outcome.ending != Ending::Finished) return;
    const Progress::Verdict verdict = progress.judge_round(can_start());
    if (verdict == Progress::Verdict::Stuck) grid.outcome.ending = Ending::Stuck;
    wanted = verdict == Progress::Verdict::StartMore ? 2 * grid.clusters.size() : 1;
  }
}

Outcome run_once(Grid grid, const Kernel& kernel) {
  create_global_objects(grid, kernel);
  run_clusters(grid);
  for (Cluster& cluster : grid.clusters) retire(cluster);
  if (grid.outcome.ending == Ending::Finished) check_outputs_written(grid);
  grid.outcome.footprints = grid.allocations.take_footprints();
  grid.findings.move_to(grid.outcome, grid.launch.max_findings_per_kind);
  for (std::vector<BlockAccesses>* log : {&grid.outcome.accesses, &grid.outcome.shared_accesses}) {
    std::sort(log->begin(), log->end(), [](const BlockAccesses& a, const BlockAccesses& b) {
      return std::tie(a.block.z, a.block.y, a.block.x, a.buffer) <
             std::tie(b.block.z, b.block.y, b.block.x, b.buffer);
    });
  }
  return std::move(grid.outcome);
}

/// What the buffers that may be written held before the launch.
class Snapshot {
 public:
  explicit Snapshot(std::span<const Buffer> buffers) {
    for (const Buffer& buffer : buffers) {
      auto* data = static_cast<std::byte*>(buffer.data);
      if (buffer.role != Role::Input) contents_.emplace_back(data, std::vector(data, data + buffer.size));
    }
  }

  void restore() const {
    // A tensor that the kernel only reads may lie in pages that cannot be written.
    for (const auto& [data, bytes] : contents_) {
      if (!std::equal(bytes.begin(), bytes.end(), data)) std::copy(bytes.begin(), bytes.end(), data);
    }
  }

 private:
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> contents_;
};

}  // namespace

Outcome run_grid(const Program& program, const Kernel& kernel, const Launch& launch, const Geometry& geometry,
                 int capability) {
  const DefaultFloatEnvironment environment;
  RacyReads racy_reads;
  UndoLog undo_log;
  const auto run = [&] {
    return run_once({program, launch, geometry, capability, racy_reads, undo_log}, kernel);
  };
  if (!launch.excuses_harmless_races) return run();

  const Snapshot start(launch.buffers);
  const auto run_again = [&] {
    start.restore();
    undo_log.restore();
    return run();
  };
  Outcome outcome = run();
  if (racy_reads.writes.empty() || outcome.ending != Ending::Finished) return outcome;
  if (!racy_reads.incomplete.empty()) {
    racy_reads.kept_whole = std::exchange(racy_reads.incomplete, {});
    outcome = run_again();
    if (!racy_reads.incomplete.empty()) return outcome;  // there are too many reads to keep
  }
  racy_reads.are_followed = true;
  return run_again();
}

}  // namespace surefuse::sim
