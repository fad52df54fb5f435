#include "sim/registers.h"

#include <algorithm>

#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// A multiprocessor has four schedulers, each with a quarter of the registers, and deals out warps to them.
constexpr uint64_t kSchedulers = 4;
constexpr uint64_t kRegistersPerScheduler = 16384;

bool take_registers(Warp& warp) {
  const auto wanted = static_cast<uint32_t>(warp.input(0, first_lane(warp.live)));
  const uint32_t available = warp.register_count + warp.block.free_registers;
  if (wanted > available) return false;
  warp.register_count = wanted;
  warp.block.free_registers = available - wanted;
  return true;
}

void report_register_count(const Warp& warp) {
  const int lane = first_lane(warp.live);
  warp.grid.findings.report({FindingKind::Barrier, spot_of(warp, lane, *warp.at[lane])}, [&] {
    return formatted(
        "setmaxnreg waits for {} registers a thread: this warp has {}, and the others leave it only {} more",
        warp.input(0, lane), warp.register_count, warp.block.free_registers);
  });
}

}  // namespace

uint32_t register_budget(uint64_t threads, uint64_t blocks) {
  const uint64_t warps = std::max<uint64_t>(round_up(threads, kWarpSize) / kWarpSize * blocks, 1);
  const uint64_t each = kRegistersPerScheduler / kWarpSize / (round_up(warps, kSchedulers) / kSchedulers);
  return std::min(static_cast<uint32_t>(each / kRegisterGranule * kRegisterGranule), kMostRegisters);
}

uint32_t registers_at_entry(const ptx::Function& kernel) {
  if (kernel.most_registers)
    return std::min(static_cast<uint32_t>(round_up(*kernel.most_registers, kRegisterGranule)),
                    kMostRegisters);
  const std::optional<Dim3> block = kernel.required_block ? kernel.required_block : kernel.largest_block;
  return block && kernel.least_blocks ? register_budget(block->count(), *kernel.least_blocks) : 0;
}

void set_register_count(Warp& warp, Mask /*lanes*/) {
  if (warp.grid.program.registers_at_entry == 0) return;
  if (!take_registers(warp)) return park(warp);
  for (Warp& other : warp.block.warps) {
    if (other.is_parked_at(set_register_count) && take_registers(other)) other.parked = false;
  }
}

void check_register_counts(const Block& block) {
  for (const Warp& warp : block.warps) {
    if (warp.is_parked_at(set_register_count)) report_register_count(warp);
  }
}

}  // namespace surefuse::sim
