// The state of a running launch: its memory, and the clusters, blocks and warps that have started.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/access.h"
#include "sim/allocations.h"
#include "sim/checks/access_log.h"
#include "sim/checks/definedness.h"
#include "sim/checks/divergence.h"
#include "sim/checks/findings.h"
#include "sim/checks/in_flight.h"
#include "sim/checks/ordering.h"
#include "sim/checks/races.h"
#include "sim/checks/racy_reads.h"
#include "sim/checks/visitors.h"
#include "sim/geometry.h"
#include "sim/program.h"

namespace surefuse::sim {

inline constexpr Pc kNoPc = ~Pc{0};

/// A buffer, or one block's or thread's instance of a variable.
struct Object {
  const Label* label = nullptr;
  uint64_t base = 0;  ///< Its address in its own state space.
  uint64_t size = 0;
  std::byte* data = nullptr;
  std::vector<std::byte> storage;  ///< Empty while `data` is the host's.
  std::span<const uint8_t> element_mask;
  Block* owner = nullptr;  ///< Set for shared memory.

  std::span<ByteState> states;        ///< Empty if every byte is defined.
  std::vector<ByteState> own_states;  ///< Empty while `states` are an allocation's.
  std::vector<Origin> origins;        ///< For bytes that are undefined because what was stored there was.
  Shadow shadow;
  std::unordered_map<int64_t, Released> released;

  /// Gives the object bytes of its own. Those that it had keep their values.
  void resize(uint64_t new_size, bool zeroed);
};

struct Frame {
  Pc call = 0;
  uint32_t function = 0;
  /// The registers of the activation that a recursion hides.
  std::vector<std::pair<uint64_t, Origin>> saved;
};

/// A `wgmma.commit_group`
struct ProductGroup {
  Time committed_at = 0;
  Pc last_product = kNoPc;
};

/// Each lane has a program counter of its own. The lanes that share the lowest run together.
struct Warp {
  Grid& grid;
  Block& block;
  WarpId id;
  std::vector<Register> registers;
  std::vector<PerLane<Origin>> origins;  ///< Empty until a register holds an undefined value.
  std::vector<Mask> undefined_lanes;     ///< For each row, those that have an origin.

  Mask live = 0;
  Mask active = 0;
  Mask waiting = 0;              ///< For other lanes, at a collective.
  Mask yielded = 0;              ///< Their turn is over.
  bool parked = false;           ///< The whole warp waits at a barrier.
  bool polled = false;           ///< The active lanes may be waiting for another thread to write.
  bool polled_mbarrier = false;  ///< Likewise, but only their own cluster can end that wait.
  Pc pc = 0;                     ///< The next instruction of the active lanes.
  Pc stop = kNoPc;               ///< Where they must stop, so that other lanes can join them.
  uint64_t turn_ends = 0;
  PerLane<Pc> resume{};              ///< The next instruction of each lane that is not active.
  PerLane<const Instruction*> at{};  ///< Its latest collective.

  PerLane<std::vector<Frame>> stacks;
  std::vector<PerLane<uint16_t>> activations;            ///< By function.
  std::vector<PerLane<std::unique_ptr<Object>>> locals;  ///< By variable; made when first touched.

  /// When each pending group of copies was committed: those of `cp.async`, then the bulk ones.
  std::array<PerLane<std::vector<Time>>, 2> copy_groups;
  std::vector<ProductGroup> product_groups;
  Pc last_product = kNoPc;
  bool has_fenced_products = false;
  InFlight in_flight;
  uint32_t register_count = 0;  ///< Of each lane, for `setmaxnreg`.
  uint32_t cluster_arrivals = 0;
  uint32_t cluster_waits = 0;
  WarpOrder order;
  PerLane<Pc> last_access{};

  /// An operand of the collective that `lane` is at.
  uint64_t input(int index, int lane) const { return registers[at[lane]->in[index]][lane]; }
  uint64_t& output(int index, int lane) { return registers[at[lane]->out[index]][lane]; }

  bool is_parked_at(Collective collective) const {
    return live != 0 && parked && at[first_lane(live)]->collective == collective;
  }
};

struct NamedBarrier {
  uint32_t arrived_warps = 0;
  uint32_t expected_warps = 0;  ///< 0 means all that have not exited.
  Spot first;
  std::vector<Warp*> waiters;
  View view;
};

struct MemoryBarrier {
  static constexpr uint32_t kBytes = 8;

  int64_t expected = 0;
  int64_t pending = 0;
  const Label* label = nullptr;
  int64_t offset = 0;
  // Of this phase, which ends only when they are equal.
  int64_t expected_bytes = 0;
  int64_t arrived_bytes = 0;
  Spot counter;  ///< The latest `expect_tx`, or else the latest copy.
  uint32_t phase = 0;
  View arrived;
  View completed;
};

struct Block {
  static constexpr int kBarriers = 16;

  Cluster& cluster;
  BlockId id;
  std::vector<Object> shared;  ///< From `kDynamicSharedSlot` on.
  std::deque<Warp> warps;
  uint32_t live_warps = 0;
  std::array<NamedBarrier, kBarriers> barriers;
  std::map<uint64_t, MemoryBarrier> memory_barriers;  ///< By address.
  uint32_t free_registers = 0;  ///< What `setmaxnreg` has released, for each lane of one warp.
  uint32_t cluster_waits = 0;   ///< Phases of the cluster's barrier that it has seen end.

  BlockOrder order;
  std::map<WarpId, Visitor> visitors;
  AccessLog log;
  AccessLog shared_log;
};

struct Cluster {
  Grid& grid;
  std::deque<Block> blocks;
  uint32_t live_warps = 0;

  uint32_t phase = 0;
  std::vector<Warp*> waiters;
  View arrived;
  View completed;

  std::map<std::pair<BlockId, uint64_t>, Channel> barrier_channels;  ///< By the address of the mbarrier.
};

struct Grid {
  const Program& program;
  const Launch& launch;
  Geometry geometry;
  int capability;
  RacyReads& racy_reads;
  UndoLog& undo_log;
  Findings findings{program, geometry};
  Reachability reachability{program};
  Outcome outcome;

  std::deque<Label> labels;
  std::vector<const Label*> shared_labels;
  std::vector<const Label*> local_labels;
  std::vector<Object> globals;  ///< From `kFirstGlobalSlot` on: the program's variables, then the buffers.
  Allocations allocations;

  std::list<Cluster> clusters;  ///< Those that are running.
  uint64_t started_blocks = 0;
  std::vector<std::vector<Register>> spare_registers;

  Time now = 1;
  std::vector<Suspect> suspects;
  std::map<std::pair<Pc, Suspect::Cause>, Origin> latest_suspects;
  Parts parts;
  // Counts by which progress is judged.
  uint64_t exits = 0;
  uint64_t first_writes = 0;  ///< To a byte of a result, of which there are only so many.
  uint64_t changes = 0;
  uint64_t polls = 0;
};

}  // namespace surefuse::sim
