// Barriers in shared memory. Their state is kept beside the block; the eight bytes only take part in the
// checks.
#include "sim/checks/mbarriers.h"
#include "sim/instructions/async.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"
#include "sim/memory.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

constexpr uint32_t kSize = MemoryBarrier::kBytes;

// The bits of `Mode::variant`.
enum Flag : uint8_t { Drops = 1, ExpectsBytes = 2, ByParity = 4, CompletesBytes = 8 };

uint64_t key_of(Place place) { return place.object->base + place.offset; }

/// Null, with a finding, unless the address holds an initialized barrier.
MemoryBarrier* find_barrier(Warp& warp, int lane, Pc pc, Space space, uint64_t address,
                            bool will_release = false) {
  const Access access{warp, pc, Action::Read, space, kSize, kSize, Order::Relaxed};
  Payload payload;
  const Place place = load(access, lane, address, payload);
  if (!place.object) return nullptr;
  if (Block* owner = place.object->owner) {
    // Only a release lets the owner see that the arrival is over.
    if (will_release && owner != &warp.block) remember_visit(access, lane, place);
    const auto entry = owner->memory_barriers.find(key_of(place));
    if (entry != owner->memory_barriers.end()) return &entry->second;
  }
  warp.grid.findings.report(fault_at(FindingKind::Uninitialized, access, lane, place), [&] {
    return formatted("the {} are not an initialized mbarrier",
                     describe_bytes(*place.object->label, place.offset, kSize));
  });
  return nullptr;
}

MemoryBarrier* find_barrier(Warp& warp, int lane, const Instruction& instruction) {
  return find_barrier(warp, lane, warp.grid.program.pc_of(instruction), instruction.space,
                      address_of(warp, instruction, lane), releases(instruction.order));
}

/// Negative `bytes` are expected, and positive ones have arrived.
void count_down(Warp& warp, int lane, Pc pc, MemoryBarrier& barrier, int64_t arrivals, int64_t bytes) {
  ++warp.grid.changes;
  barrier.pending -= arrivals;
  if (bytes < 0 || (bytes > 0 && barrier.expected_bytes == 0)) barrier.counter = {warp.id, lane, pc};
  (bytes < 0 ? barrier.expected_bytes : barrier.arrived_bytes) += std::abs(bytes);
  if (barrier.pending < 0) {
    warp.grid.findings.report({FindingKind::Barrier, Spot{warp.id, lane, pc}}, [&] {
      return formatted("more than {} arrivals in one phase of an mbarrier", barrier.expected);
    });
  }
  if (barrier.pending > 0 || barrier.arrived_bytes != barrier.expected_bytes) return;
  ++barrier.phase;
  barrier.expected_bytes = barrier.arrived_bytes = 0;
  barrier.pending = barrier.expected;
  barrier.completed = barrier.arrived;
}

uint32_t second_input(const Warp& warp, const Instruction& instruction, int lane) {
  return static_cast<uint32_t>(warp.registers[instruction.in[1]][lane]);
}

void set_result(Warp& warp, const Instruction& instruction, int lane, uint64_t value) {
  warp.registers[instruction.out[0]][lane] = value;
  set_origin(warp, instruction.out[0], lane, 0);
}

/// With no count, it ends the barrier's life.
void initialize(Warp& warp, const Instruction& instruction, Mask lanes) {
  Access access = access_of(warp, instruction, Action::Write, kSize);
  for (int lane : Lanes{lanes}) {
    const int64_t count = second_input(warp, instruction, lane);
    access.ends_mbarrier = count == 0;
    const uint64_t address = address_of(warp, instruction, lane);
    if (const Place old = locate(warp, lane, access.space, address); old.object && old.object->owner) {
      if (const auto ended = old.object->owner->memory_barriers.extract(key_of(old)))
        check_no_stray_bytes(warp.grid, ended.mapped());
    }
    Payload payload;
    pack(warp, instruction.in[1], lane, payload, 0, kSize);
    const Place place = store(access, lane, address, payload);
    if (count == 0 || !place.object || !place.object->owner) continue;
    place.object->owner->memory_barriers[key_of(place)] = {count, count, place.object->label, place.offset};
  }
}

void arrive(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint8_t flags = instruction.mode.variant;
  for (int lane : Lanes{lanes}) {
    MemoryBarrier* barrier = find_barrier(warp, lane, instruction);
    if (!barrier) continue;
    const int64_t amount = second_input(warp, instruction, lane);
    const int64_t arrivals = flags & ExpectsBytes ? 1 : amount;
    set_result(warp, instruction, lane, static_cast<uint64_t>(barrier->pending) << 32 | barrier->phase);
    barrier->arrived.join(releases(instruction.order) ? publish(warp, bit(lane))
                                                      : publish_fenced(warp, bit(lane), instruction.scope));
    if (flags & Drops) barrier->expected -= arrivals;
    count_down(warp, lane, warp.grid.program.pc_of(instruction), *barrier, arrivals,
               flags & ExpectsBytes ? -amount : 0);
  }
}

void count_bytes(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes}) {
    MemoryBarrier* barrier = find_barrier(warp, lane, instruction);
    const int64_t bytes = second_input(warp, instruction, lane);
    const Pc pc = warp.grid.program.pc_of(instruction);
    if (barrier)
      count_down(warp, lane, pc, *barrier, 0, instruction.mode.variant & CompletesBytes ? bytes : -bytes);
  }
}

void test(Warp& warp, const Instruction& instruction, Mask lanes) {
  std::vector<std::pair<const MemoryBarrier*, Mask>> passed;
  for (int lane : Lanes{lanes}) {
    const MemoryBarrier* barrier = find_barrier(warp, lane, instruction);
    const uint32_t relevant = instruction.mode.variant & ByParity ? 1 : ~0U;
    const bool is_over =
        !barrier || ((second_input(warp, instruction, lane) ^ barrier->phase) & relevant) != 0;
    set_result(warp, instruction, lane, is_over);
    warp.polled_mbarrier |= !is_over;
    if (!barrier || !is_over) continue;
    if (passed.empty() || passed.back().first != barrier) passed.emplace_back(barrier, 0);
    passed.back().second |= bit(lane);
  }
  for (const auto& [barrier, group] : passed) {
    View for_later_fence;
    for_later_fence.observed[static_cast<int>(instruction.scope)] = barrier->completed.seen;
    acquire(warp, group, acquires(instruction.order) ? barrier->completed : for_later_fence);
  }
}

void decode_mbarrier(Decoder& d) {
  enum Operation {
    Arrive,
    ArriveAndDrop,
    TestWait,
    TryWait,
    Init,
    Inval,
    ExpectBytes,
    CompleteBytes,
    PendingCount
  };
  const uint8_t operation = d.take_one({"arrive", "arrive_drop", "test_wait", "try_wait", "init", "inval",
                                        "expect_tx", "complete_tx", "pending_count"});
  d.require(d.take("b64"));
  if (operation == PendingCount) return lanewise(d, [](uint64_t state) { return state >> 32; });
  Instruction& instruction = d.instruction;
  instruction.space = d.take_space().value_or(Space::Generic);
  if (operation <= TryWait) d.output();
  d.address();
  d.input_or(Type::B64, operation <= ArriveAndDrop ? 1 : 0);
  if (operation <= ArriveAndDrop) {
    d.take_order_and_scope(Order::Release, Scope::Block);
    d.take("noComplete");
    instruction.mode.variant =
        (operation == ArriveAndDrop ? Drops : 0) | (d.take("expect_tx") ? ExpectsBytes : 0);
    instruction.run = arrive;
  } else if (operation <= TryWait) {
    d.take_order_and_scope(Order::Acquire, Scope::Block);
    if (operation == TryWait && d.peek_operand()) d.next_operand();  // how long it may sleep
    instruction.mode.variant = d.take("parity") ? ByParity : 0;
    instruction.run = test;
  } else if (operation <= Inval) {
    instruction.run = initialize;
  } else {
    d.take_order_and_scope(Order::Relaxed, Scope::Block);
    instruction.mode.variant = operation == CompleteBytes ? CompletesBytes : 0;
    instruction.run = count_bytes;
  }
}

constexpr Opcode kOpcodes[] = {{"mbarrier", decode_mbarrier}};

}  // namespace

// A cluster with more barriers than there are channels shares them, and may then miss a race.
Channel channel_of_barrier(Warp& warp, int lane, Space space, uint64_t address) {
  constexpr auto kFirst = static_cast<size_t>(Channel::FirstBarrier);
  const Place place = locate(warp, lane, space, address);
  if (!place.object || !place.object->owner) return Channel::FirstBarrier;
  auto& channels = warp.block.cluster.barrier_channels;
  const auto next = static_cast<Channel>(kFirst + channels.size() % (UINT8_MAX + 1 - kFirst));
  return channels.try_emplace({place.object->owner->id, key_of(place)}, next).first->second;
}

void signal_copies(Warp& warp, int lane, Pc pc, const Signal& signal) {
  MemoryBarrier* barrier = find_barrier(warp, lane, pc, signal.space, signal.barrier);
  if (!barrier) return;
  barrier->arrived.seen.join(Clock::of_lanes(warp.id, bit(lane), tick(warp.grid), signal.channel));
  count_down(warp, lane, pc, *barrier, signal.arrivals, signal.bytes);
}

Opcodes mbarrier_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
