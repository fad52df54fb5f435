#include "plan/cost.h"

#include <algorithm>
#include <cmath>

#include "support/integers.h"

namespace surefuse::plan {
namespace {

using graph::Op;

// A cluster lies within one group of multiprocessors, and some of each group are left over.
constexpr std::int64_t kMultiprocessorsForClusters = 120;
constexpr std::int64_t kMostResidentThreads = 2048;
constexpr std::int64_t kMostResidentBlocks = 32;
constexpr std::int64_t kSchedulers = 4;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kMostRegistersOfThread = 255;
constexpr std::int64_t kRegisterGranule = 8;
constexpr std::int64_t kReservedSharedBytes = 1024;

// The rest is fitted to 2,000 timings of reductions on an H100 and an H200.

// In a microsecond.
constexpr double kCycles = 1750;
constexpr double kDramBytes = 4.3e6;
constexpr double kPartialSectors = 3e5;
constexpr double kBlocksStarted = 2300;
constexpr double kClusteredBlocksStarted = 290;

// In a cycle of one multiprocessor.
constexpr double kIssueSlots = 140;
constexpr double kMostBytesIn = 37;
constexpr double kL1Requests = 0.68;

// What DRAM could have moved instead.
constexpr double kBytesToStartRun = 13;
constexpr double kBytesBesideLoneSector = 11;

// In microseconds.
constexpr double kLatency = 0.55;
constexpr double kInstruction = 2.2 / kCycles;
constexpr double kBarrier = 0.03;
constexpr double kClusterBarrier = 0.2;
constexpr double kBlockStart = 0.05;
constexpr double kClusterStart = 0.08;
constexpr double kLaunch = 0.45;
constexpr double kDependentLaunch = 1.4;

// The blocks of the first wave all load, and then all compute, so this much of it does not overlap.
constexpr double kShareInLockstep = 0.4;

double elementary_instructions(Op op, Accuracy accuracy) {
  const bool is_coarse = accuracy == Accuracy::Coarse || accuracy == Accuracy::CoarseBesideOne;
  if (accuracy == Accuracy::Portable) return op == Op::Erfc || op == Op::Pow ? 70 : 25;
  switch (op) {
    case Op::Rsqrt:
    case Op::Exp2: return 4;
    case Op::Exp: return is_coarse ? 3 : 8;
    case Op::Log:
    case Op::Log1p: return is_coarse ? 12 : 25;
    case Op::Tanh: return 15;
    case Op::Erfc: return is_coarse ? 18 : 65;
    case Op::Pow: return 70;
    default: return 25;
  }
}

double fourth_power(double x) { return (x * x) * (x * x); }

}  // namespace

double instructions_of(Op op, DType dtype, Accuracy accuracy) {
  if (!graph::is_elementwise(op) || op == Op::Copy || op == Op::Fence || op == Op::Bitcast) return 0;
  // These fold into their user's operands.
  if ((op == Op::Neg || op == Op::Abs) && graph::is_float(dtype)) return 0;
  if (op == Op::Cast) return dtype == DType::F64 ? 4 : 0.75;
  const double width = size_of(dtype) == 8 ? 2 : 1;
  if (graph::is_elementary(op)) return width * width * elementary_instructions(op, accuracy);
  if (op == Op::Div || op == Op::Sqrt) return width * (accuracy == Accuracy::Portable ? 10 : 4);
  return width * (op == Op::Fmod || op == Op::Philox ? 25 : 1);
}

double sector_waste(double run_bytes) { return std::max(kSectorBytes / run_bytes, 1.0); }

std::int64_t most_registers(std::int64_t threads) {
  return std::min(kRegistersOfMultiprocessor / threads, kMostRegistersOfThread);
}

std::int64_t resident_blocks(const Footprint& block, std::int64_t shared_bytes) {
  // Each of the four schedulers has its own registers, for whole warps.
  const std::int64_t warps =
      kRegistersOfMultiprocessor / kSchedulers / (kWarp * round_up(block.registers, kRegisterGranule));
  return std::min({kMostResidentBlocks, kMostResidentThreads / block.threads,
                   kSchedulers * warps * kWarp / block.threads,
                   (shared_bytes + kReservedSharedBytes) / (block.shared_bytes + kReservedSharedBytes)});
}

double microseconds(const KernelCost& cost) {
  const double multiprocessors = cost.cluster > 2 ? kMultiprocessorsForClusters : kMultiprocessors;
  const double in_turn = std::ceil(cost.blocks / multiprocessors);  // on the busiest multiprocessor
  const double full_waves = std::max(cost.blocks / (multiprocessors * cost.resident_blocks), 1.0);
  const double waves = std::ceil(full_waves);
  const double block_l2_bytes = cost.l2_bytes / cost.blocks;

  const double dram =
      (cost.dram_bytes + kBytesToStartRun * cost.dram_runs + kBytesBesideLoneSector * cost.lone_sectors) /
      kDramBytes;
  const double l2 =
      in_turn * block_l2_bytes / (kMostBytesIn * kCycles) + cost.partial_sectors / kPartialSectors;
  const double l1 = in_turn * cost.l1_requests / cost.blocks / (kL1Requests * kCycles);
  const double issue = in_turn * cost.threads * cost.instructions / (kIssueSlots * kCycles);
  const double starts = cost.blocks / (cost.cluster > 1 ? kClusteredBlocksStarted : kBlocksStarted);
  const double block_alone = kBlockStart + (cost.cluster > 1 ? kClusterStart : 0) + kLatency * cost.waits +
                             kBarrier * cost.barriers + kClusterBarrier * cost.cluster_barriers +
                             kInstruction * cost.instructions + block_l2_bytes / (kMostBytesIn * kCycles);

  // Resources that are nearly as busy as the busiest still delay it.
  double sum = 0;
  for (const double time : {dram, l2, l1, issue, starts, waves * block_alone}) sum += fourth_power(time);
  return kLaunch + std::sqrt(std::sqrt(sum)) + kShareInLockstep * std::min(dram, issue) / waves +
         cost.exposed_bytes / kDramBytes + kDependentLaunch * cost.further_launches;
}

}  // namespace surefuse::plan
