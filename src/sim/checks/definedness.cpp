#include "sim/checks/definedness.h"

#include <algorithm>

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

using Cause = Suspect::Cause;

// Past this many, a suspect takes the name of an earlier one at the same instruction.
constexpr size_t kManySuspects = size_t{1} << 20;

Origin any_input(const Warp& warp, const Instruction& instruction, int lane, int first = 0) {
  for (int i = first; i < instruction.input_count; ++i) {
    if (const Origin origin = origin_in(warp, instruction.in[i], lane)) return origin;
  }
  return 0;
}

uint64_t undefined_bits(const Warp& warp, Row row, int lane) {
  return warp.grid.parts.undefined_bits(warp.origins[row][lane]);
}

/// The width of each element of a packed pair, or 0 for any other type.
uint32_t half_width(Type type) {
  constexpr Type kPairs[] = {Type::F16x2, Type::BF16x2, Type::U16x2, Type::S16x2, Type::E4M3x2, Type::E5M2x2};
  return std::ranges::count(kPairs, type) != 0 ? 4 * bytes_of(type) : 0;
}

/// The bits of a pair that undefined inputs reach, since its halves are computed or converted apart.
uint64_t undefined_halves(const Warp& warp, const Instruction& instruction, int lane) {
  const Mode& mode = instruction.mode;
  const uint32_t width = half_width(mode.type);
  const auto undefined = [&](int i) { return undefined_bits(warp, instruction.in[i], lane); };
  const auto halves = [&](uint64_t high, uint64_t low) {
    return (high != 0 ? low_bits(width) << width : 0) | (low != 0 ? low_bits(width) : 0);
  };
  if (mode.source_type == Type::F32) return halves(undefined(0), undefined(1));
  const uint32_t from = mode.source_type == Mode().source_type ? width : half_width(mode.source_type);
  if (from == 0) return halves(1, 1);
  uint64_t bits = 0;
  for (int i = 0; i < instruction.input_count; ++i) bits |= undefined(i);
  return halves(bits >> from & low_bits(from), bits & low_bits(from));
}

Origin origin_of_result(const Warp& warp, const Instruction& instruction, int lane) {
  if (instruction.flow == Flow::Sum) {
    const uint64_t bits =
        undefined_bits(warp, instruction.in[0], lane) | undefined_bits(warp, instruction.in[1], lane);
    return warp.grid.parts.part(any_input(warp, instruction, lane), bits | -bits, instruction.result_bits);
  }
  if (instruction.flow != Flow::Select) {
    const Origin cause = any_input(warp, instruction, lane);
    const uint32_t width = instruction.flow == Flow::Compute ? half_width(instruction.mode.type) : 0;
    if (cause == 0 || width == 0) return cause;
    return warp.grid.parts.part(cause, undefined_halves(warp, instruction, lane), 2 * width);
  }
  const auto& in = instruction.in;
  const Origin condition = origin_in(warp, in[2], lane);
  return condition != 0 ? condition
                        : warp.origins[in[from_bits<bool>(warp.registers[in[2]][lane]) ? 0 : 1]][lane];
}

/// What the instruction would give one lane if the undefined bits of input `i` were all as bit `i` of
/// `fills`.
std::array<uint64_t, Instruction::kMaxOutputs> try_with(Warp& warp, const Instruction& instruction, int lane,
                                                        uint32_t fills) {
  std::array<uint64_t, Instruction::kMaxInputs> inputs{};
  std::array<uint64_t, Instruction::kMaxOutputs> outputs{};
  const auto input = [&](int i) -> uint64_t& { return warp.registers[instruction.in[i]][lane]; };
  const auto output = [&](int i) -> uint64_t& { return warp.registers[instruction.out[i]][lane]; };
  for (int i = 0; i < instruction.output_count; ++i) outputs[i] = output(i);
  for (int i = 0; i < instruction.moved_inputs; ++i) inputs[i] = input(i);
  for (int i = 0; i < instruction.moved_inputs; ++i)
    input(i) ^= (input(i) ^ -uint64_t{fills >> i & 1}) & undefined_bits(warp, instruction.in[i], lane);
  instruction.run(warp, instruction, bit(lane));
  for (int i = 0; i < instruction.output_count; ++i) std::swap(outputs[i], output(i));
  for (int i = 0; i < instruction.moved_inputs; ++i) input(i) = inputs[i];
  return outputs;
}

/// A bit of the result depends on at most one bit of each input, so these tries show all that can vary.
void follow_bits(Warp& warp, const Instruction& instruction, int lane, Origin cause) {
  const auto with_zeros = try_with(warp, instruction, lane, 0);
  std::array<uint64_t, Instruction::kMaxOutputs> varying{};
  for (uint32_t fills = 1; fills < 1U << instruction.moved_inputs; ++fills) {
    const auto other = try_with(warp, instruction, lane, fills);
    for (int i = 0; i < instruction.output_count; ++i) varying[i] |= with_zeros[i] ^ other[i];
  }
  for (int i = 0; i < instruction.output_count; ++i)
    set_origin(warp, instruction.out[i], lane,
               warp.grid.parts.part(cause, varying[i], instruction.result_bits));
}

/// The lanes in which any register of the instruction is undefined.
Mask affected_lanes(const Warp& warp, const Instruction& instruction) {
  Mask lanes = warp.undefined_lanes[instruction.guard];
  for (int i = 0; i < instruction.input_count; ++i) lanes |= warp.undefined_lanes[instruction.in[i]];
  for (int i = 0; i < instruction.output_count; ++i) lanes |= warp.undefined_lanes[instruction.out[i]];
  return lanes;
}

void report_racy_read(Findings& findings, const Suspect& read) {
  const Spot writer = read.write->spot;
  findings.report({FindingKind::Race, read.spot, read.label, read.offset, read.size, writer}, [&] {
    return formatted("a read of {} races with a write by {} at {}: {}",
                     describe_bytes(*read.label, read.offset, read.size), findings.describe_thread(writer),
                     findings.describe_line(writer.pc), read.write->advice);
  });
}

std::string describe_cause(const Suspect& suspect) {
  if (suspect.cause == Cause::UnassignedRegister) return "a read of a variable that nothing has set";
  if (suspect.cause == Cause::AbsentLane)
    return formatted("a shuffle reads lane {}, which takes no part in it", suspect.offset);
  const std::string bytes = describe_bytes(*suspect.label, suspect.offset, suspect.size);
  if (suspect.cause == Cause::UnwrittenMemory)
    return formatted("a read of {}, which nothing has written", bytes);
  const std::optional<Finding>& taint = suspect.label->allocation->taint;
  return formatted("a read of {}, which are undefined{}", bytes,
                   taint ? formatted(" ({})", taint->message) : "");
}

const Suspect& suspect_of(const Grid& grid, Origin origin) {
  return grid.suspects[grid.parts.whole(origin) - 1];
}

/// What becomes of an undefined value that is stored to a program's memory.
enum class Fate : uint8_t {
  Reported,
  Tainted,   ///< Libraries store spare values in their workspaces, so it is followed further.
  Unwritten  ///< It looks like a structure's padding, and counts as if it had not been stored.
};

Fate fate_of(const Access& access, const Object& object, const Payload& payload) {
  const Grid& grid = access.warp.grid;
  const Origin origin = payload.origin(0, access.size);
  if (origin == 0) return Fate::Reported;
  const Suspect& suspect = suspect_of(grid, origin);
  if (suspect.cause == Cause::RacyRead || suspect.cause == Cause::AbsentLane) return Fate::Reported;
  const auto is_all_undefined = [&](uint32_t begin, uint32_t size) {
    return std::count(payload.origins.begin() + begin, payload.origins.begin() + begin + size, 0) == 0;
  };
  const Instruction& store = grid.program.code[access.pc];
  const uint32_t unit =
      store.stores_computed_value ? std::min(bytes_of(store.mode.type), access.size) : access.size;
  bool is_padding = suspect.cause != Cause::TaintedMemory;
  for (uint32_t begin = 0; begin + unit <= access.size; begin += unit)
    is_padding = is_padding && !is_all_undefined(begin, unit);
  if (is_padding) return Fate::Unwritten;
  const bool is_from_allocation = suspect.cause == Cause::UnwrittenMemory && suspect.label->allocation;
  return is_from_allocation || object.states.empty() ? Fate::Reported : Fate::Tainted;
}

void keep_undefined(const Access& access, Place place, const Payload& payload, Fate fate) {
  const ByteState undefined = fate == Fate::Tainted ? ByteState::Tainted : ByteState::Undefined;
  for (uint32_t i = 0; i < access.size && !place.object->states.empty(); ++i)
    place.object->states[place.offset + i] = payload.origins[i] != 0 ? undefined : ByteState::Written;
  Allocation& allocation = *place.object->label->allocation;
  if (fate != Fate::Tainted || allocation.taint) return;
  const Findings& findings = access.warp.grid.findings;
  const Suspect& suspect = suspect_of(access.warp.grid, payload.origin(0, access.size));
  if (suspect.cause == Cause::TaintedMemory) {
    allocation.taint = suspect.label->allocation->taint;
  } else {
    allocation.taint = {FindingKind::Uninitialized,
                        formatted("{}; the value is stored to {} at {}", describe_cause(suspect),
                                  allocation.name, findings.describe_line(access.pc)),
                        findings.site_of(suspect.spot)};
  }
}

}  // namespace

Origin add_suspect(Grid& grid, const Suspect& suspect) {
  Origin& latest = grid.latest_suspects[{suspect.spot.pc, suspect.cause}];
  if (grid.suspects.size() < kManySuspects || latest == 0) {
    grid.suspects.push_back(suspect);
    latest = static_cast<Origin>(grid.suspects.size());
  }
  return latest;
}

void report_use(Warp& warp, Origin origin, Pc pc, std::string_view use) {
  if (origin == 0) return;
  const Suspect& suspect = suspect_of(warp.grid, origin);
  Findings& findings = warp.grid.findings;
  if (suspect.cause == Cause::RacyRead) return report_racy_read(findings, suspect);
  const FindingKind kind =
      suspect.cause == Cause::AbsentLane ? FindingKind::Barrier : FindingKind::Uninitialized;
  findings.report({kind, suspect.spot, suspect.label, suspect.offset, suspect.size}, [&] {
    return formatted("{}; the value is {} at {}", describe_cause(suspect), use, findings.describe_line(pc));
  });
}

Origin origin_in(const Warp& warp, Row row, int lane) {
  return warp.origins.empty() ? 0 : warp.grid.parts.whole(warp.origins[row][lane]);
}

void set_origin(Warp& warp, Row row, int lane, Origin origin) {
  if (row == kNoRow || (warp.origins.empty() && origin == 0)) return;
  warp.origins.resize(warp.registers.size());
  warp.undefined_lanes.resize(warp.registers.size());
  warp.origins[row][lane] = origin;
  Mask& lanes = warp.undefined_lanes[row];
  lanes = origin == 0 ? lanes & ~bit(lane) : lanes | bit(lane);
}

void mark_unassigned(Warp& warp, int lane, const Function& function) {
  for (const auto& [row, pc] : function.unassigned)
    set_origin(warp, row, lane, add_suspect(warp.grid, {Cause::UnassignedRegister, {warp.id, lane, pc}}));
}

void follow_undefined(Warp& warp, const Instruction& instruction, Mask active, Mask executing) {
  const Pc pc = warp.grid.program.pc_of(instruction);
  const bool computes = instruction.flow < Flow::Use;
  for (int lane : Lanes{active & affected_lanes(warp, instruction)}) {
    Origin result = origin_in(warp, instruction.guard, lane);
    if (!computes) report_use(warp, std::exchange(result, 0), pc, "used as a condition");
    if (result == 0 && !has(executing, lane)) continue;
    if (instruction.flow == Flow::Memory)
      report_use(warp, origin_in(warp, instruction.in[0], lane), pc, "used as an address");
    if (instruction.flow == Flow::Use) report_use(warp, any_input(warp, instruction, lane), pc, "used");
    if (instruction.flow > Flow::Use) continue;
    if (computes && result == 0) {
      result = origin_of_result(warp, instruction, lane);
      if (result != 0 && instruction.flow == Flow::Bits &&
          any_input(warp, instruction, lane, instruction.moved_inputs) == 0) {
        follow_bits(warp, instruction, lane, result);
        continue;
      }
    }
    for (int i = 0; i < instruction.output_count; ++i) set_origin(warp, instruction.out[i], lane, result);
  }
}

bool is_defined(Place place, uint32_t size) {
  const std::span<const ByteState> states = place.object->states;
  if (states.empty()) return true;
  return std::ranges::all_of(states.subspan(place.offset, size),
                             [](ByteState state) { return is_defined(state); });
}

void mark_undefined(const Access& access, int lane, Place place, Payload& payload) {
  const Object& object = *place.object;
  Origin own = 0;
  for (uint32_t i = 0; i < access.size; ++i) {
    const ByteState state = object.states[place.offset + i];
    if (is_defined(state)) continue;
    Origin origin = object.origins.empty() ? 0 : object.origins[place.offset + i];
    if (origin == 0) {
      const Cause cause = state == ByteState::Tainted ? Cause::TaintedMemory : Cause::UnwrittenMemory;
      if (own == 0)
        own = add_suspect(access.warp.grid,
                          {cause, spot_of(access, lane), object.label, place.offset, access.size});
      origin = own;
      if (state == ByteState::Undefined) payload.bytes[i] = std::byte{0xff};
    }
    payload.set_origin(i, 1, origin);
  }
  // No compiler adds a volatile or atomic read of its own accord.
  if (access.order != Order::Weak) report_use(access.warp, own, access.pc, "asked for");
}

void mark_racy(const Access& access, int lane, Place place, const RacingWrite& write, Payload& payload) {
  const Suspect suspect{Cause::RacyRead, spot_of(access, lane), place.object->label,
                        place.offset,    access.size,           &write};
  payload.set_origin(0, access.size, add_suspect(access.warp.grid, suspect));
}

void note_written(const Access& access, Place place, const Payload& payload) {
  Object& object = *place.object;
  if (payload.any_undefined && object.label->allocation) {
    if (const Fate fate = fate_of(access, object, payload); fate != Fate::Reported)
      return keep_undefined(access, place, payload, fate);
  }
  const bool stays_undefined = payload.any_undefined && !object.label->is_result && !object.states.empty();
  if (payload.any_undefined && !stays_undefined) {
    report_use(access.warp, payload.origin(0, access.size), access.pc, "stored to " + object.label->name);
  }
  if (object.states.empty()) return;
  access.warp.grid.first_writes +=
      object.label->is_result && object.states[place.offset] != ByteState::Written;
  std::fill_n(object.states.begin() + place.offset, access.size, ByteState::Written);
  if (!stays_undefined) return;
  object.origins.resize(object.size);
  for (uint32_t i = 0; i < access.size; ++i) {
    object.origins[place.offset + i] = payload.origins[i];
    if (payload.origins[i] != 0) object.states[place.offset + i] = ByteState::Undefined;
  }
}

void check_outputs_written(Grid& grid) {
  for (const Object& object : grid.globals) {
    if (!object.label->buffer || grid.launch.buffers[*object.label->buffer].role != Role::Output) continue;
    const auto is_missing = [&](uint64_t i) {
      return object.states[i] != ByteState::Written &&
             (object.element_mask.empty() || object.element_mask[i] != 0);
    };
    uint64_t missing = 0;
    for (uint64_t i = 0; i < object.size; ++i) missing += is_missing(i);
    if (missing == 0) continue;
    uint64_t first = 0;
    while (!is_missing(first)) ++first;
    uint64_t end = first;
    while (end < object.size && is_missing(end)) ++end;
    const auto offset = static_cast<int64_t>(first);
    grid.findings.report(
        {FindingKind::UnwrittenOutput, {}, object.label, offset, end - first, {}, missing}, [&] {
          const std::string more =
              missing > end - first ? formatted(", nor {} more after them", missing - (end - first)) : "";
          return formatted("no thread wrote the {}{}", describe_bytes(*object.label, offset, end - first),
                           more);
        });
  }
}

}  // namespace surefuse::sim
