// `cp.async`, `st.async`, and groups of copies. The bytes move at once, but in a channel of their own, so
// that using them before a wait is a race.
#include "sim/instructions/async.h"

#include "sim/instructions/opcodes.h"
#include "sim/memory.h"

namespace surefuse::sim {
namespace {

Access async_access(Warp& warp, const Instruction& instruction, Action action, Space space, uint32_t size,
                    Channel channel) {
  Access access{warp, warp.grid.program.pc_of(instruction), action, space, size};
  access.channel = channel;
  return access;
}

void report_undefined_operands(Warp& warp, const Instruction& instruction, int lane) {
  for (int i = 1; i < instruction.input_count; ++i) {
    report_use(warp, origin_in(warp, instruction.in[i], lane), warp.grid.program.pc_of(instruction),
               "used in a copy");
  }
}

// `Mode::variant` is the size. The last input is the source's size, or with a predicate type whether to
// ignore it.
void copy(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t size = instruction.mode.variant;
  for (int lane : Lanes{lanes}) {
    report_undefined_operands(warp, instruction, lane);
    const auto last = static_cast<uint32_t>(warp.registers[instruction.in[2]][lane]);
    const uint32_t kept =
        instruction.mode.type == Type::Pred ? (from_bits<bool>(last) ? 0 : size) : std::min(last, size);
    Payload payload;
    payload.bytes.fill(std::byte{0});
    Access read = async_access(warp, instruction, Action::Read, static_cast<Space>(instruction.target), size,
                               Channel::Copy);
    read.size = kept;
    if (kept != 0) load(read, lane, warp.registers[instruction.in[1]][lane], payload);
    store(async_access(warp, instruction, Action::Write, instruction.space, size, Channel::Copy), lane,
          address_of(warp, instruction, lane), payload);
  }
}

/// What a wait is for, as `Mode::variant`.
enum Group : uint8_t { Copies, BulkCopies, BulkReads };

std::vector<Time>& groups_of(Warp& warp, const Instruction& instruction, int lane) {
  return warp.copy_groups[instruction.mode.variant != Copies][lane];
}

void commit_group(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Time now = tick(warp.grid);
  for (int lane : Lanes{lanes}) groups_of(warp, instruction, lane).push_back(now);
}

void wait_for_groups(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint8_t awaited = instruction.mode.variant;
  std::map<Time, Mask> completed;
  for (int lane : Lanes{lanes}) {
    std::vector<Time>& groups = groups_of(warp, instruction, lane);
    const auto left = static_cast<uint32_t>(warp.registers[instruction.in[0]][lane]);
    if (groups.size() <= left) continue;
    completed[groups[groups.size() - left - 1]] |= bit(lane);
    if (awaited != BulkReads) groups.erase(groups.begin(), groups.end() - left);
  }
  for (const auto& [time, group] : completed) {
    Clock clock =
        Clock::of_lanes(warp.id, group, time, awaited == Copies ? Channel::Copy : Channel::BulkRead);
    if (awaited == BulkCopies) clock.join(Clock::of_lanes(warp.id, group, time, Channel::BulkWrite));
    acquire(warp, group, {clock});
  }
}

void wait_for_all(Warp& warp, const Instruction& instruction, Mask lanes) {
  commit_group(warp, instruction, lanes);
  wait_for_groups(warp, instruction, lanes);
}

bool decode_group_operation(Decoder& d, bool is_bulk) {
  const std::optional<uint8_t> operation = d.take_any({"commit_group", "wait_group", "wait_all"});
  if (!operation) return false;
  constexpr Handler kHandlers[] = {commit_group, wait_for_groups, wait_for_all};
  d.instruction.run = kHandlers[*operation];
  d.instruction.mode.variant = !is_bulk ? Copies : d.take("read") ? BulkReads : BulkCopies;
  d.instruction.flow = Flow::Use;
  d.input_or(Type::U32, 0);
  return true;
}

void decode_arrival(Decoder& d) {
  d.require(d.take("arrive") && d.take("b64"));
  // Without `.noinc` it adds to the pending count what it then takes away.
  d.instruction.mode.variant = d.take("noinc");
  d.instruction.space = d.take_space().value_or(Space::Generic);
  d.address();
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Mask lanes) {
    for (int lane : Lanes{lanes}) {
      signal_copies(warp, lane, warp.grid.program.pc_of(instruction),
                    {instruction.space, address_of(warp, instruction, lane), Channel::Copy,
                     instruction.mode.variant, 0});
    }
  };
}

void take_size_and_source_size(Decoder& d, bool has_policy) {
  const ptx::Operand& size = d.next_operand();
  d.require(size.kind == ptx::Operand::Kind::Integer &&
            (size.value == 4 || size.value == 8 || size.value == 16));
  d.instruction.mode.variant = static_cast<uint8_t>(size.value);
  if (d.operands_left() == has_policy) {
    d.add_input(d.symbols.constant(size.value));
    return;
  }
  const ptx::Operand& last = d.next_operand();
  if (last.kind == ptx::Operand::Kind::Name && d.symbols.bind(last.name).size == 1)
    d.instruction.mode.type = Type::Pred;
  d.add_input(d.read(last, Type::U32));
}

void decode_cp(Decoder& d) {
  d.require(d.take("async"));
  const bool is_bulk = d.take("bulk");
  if (decode_group_operation(d, is_bulk)) return;
  if (is_bulk) return decode_bulk_copy(d);
  if (d.take("mbarrier")) return decode_arrival(d);
  const std::optional<Space> destination = d.take_space();
  const std::optional<Space> source = d.take_space();
  if (!destination || !source) d.unsupported();
  const bool has_policy = d.take_cache_hints();
  d.instruction.space = *destination;
  d.instruction.target = static_cast<uint32_t>(*source);
  d.address();
  d.extra_address(*source);
  take_size_and_source_size(d, has_policy);
  if (has_policy) d.next_operand();
  d.instruction.run = copy;
}

void store_and_signal(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t size = bytes_of(instruction.mode.type);
  const uint32_t count = instruction.input_count - 2;
  for (int lane : Lanes{lanes}) {
    const uint64_t barrier = warp.registers[instruction.in[1 + count]][lane];
    const Access access = async_access(warp, instruction, Action::Write, instruction.space, size * count,
                                       channel_of_barrier(warp, lane, instruction.space, barrier));
    Payload payload;
    for (uint32_t i = 0; i < count; ++i) pack(warp, instruction.in[1 + i], lane, payload, i * size, size);
    store(access, lane, address_of(warp, instruction, lane), payload);
    signal_copies(warp, lane, access.pc, {instruction.space, barrier, access.channel, 0, access.size});
  }
}

constexpr Opcode kOpcodes[] = {{"cp", decode_cp}};

}  // namespace

void decode_async_store(Decoder& d) {
  d.take("weak");
  d.take("cluster");
  d.require(d.take("mbarrier::complete_tx::bytes"));
  d.instruction.space = d.take_space().value_or(Space::Generic);
  const Type type = d.instruction.mode.type = d.take_type();
  const uint32_t count = d.take_vector_width();
  d.require(count * bytes_of(type) <= Payload::kCapacity);
  d.address();
  d.inputs(type, count);
  d.extra_address(d.instruction.space);
  d.instruction.run = store_and_signal;
}

Opcodes async_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
