// Moves between registers, loads and stores, and conversions between kinds of address.
#include "sim/addresses.h"
#include "sim/instructions/async.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"
#include "sim/memory.h"

namespace surefuse::sim {
namespace {

using Kind = ptx::Operand::Kind;

// `Mode::variant` is the size of an element in bytes.

void pack_elements(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t width = 8 * instruction.mode.variant;
  for (int lane : Lanes{lanes}) {
    uint64_t bits = 0;
    for (int i = 0; i < instruction.input_count; ++i)
      bits |= (warp.registers[instruction.in[i]][lane] & low_bits(width)) << (i * width);
    warp.registers[instruction.out[0]][lane] = bits;
  }
}

void unpack_elements(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t width = 8 * instruction.mode.variant;
  for (int lane : Lanes{lanes}) {
    const uint64_t bits = warp.registers[instruction.in[0]][lane];
    for (int i = 0; i < instruction.output_count; ++i)
      warp.registers[instruction.out[i]][lane] = bits >> (i * width) & low_bits(width);
  }
}

/// How many elements the next operand has.
uint32_t element_count(Decoder& d, Type type) {
  const ptx::Operand* operand = d.peek_operand();
  const size_t count = operand && operand->kind == Kind::List ? operand->items.size() : 1;
  d.require((count == 1 || count == 2 || count == 4) && count <= bytes_of(type));
  return static_cast<uint32_t>(count);
}

/// Takes the operand if it names a kernel's parameter, whose generic address would not fit in 32 bits.
bool take_short_parameter(Decoder& d) {
  const ptx::Operand* operand = d.peek_operand();
  if (!operand || operand->kind != Kind::Name || operand->name.starts_with('%')) return false;
  const Binding binding = d.symbols.bind(operand->name);
  if (binding.space != Space::Param || !binding.global) return false;
  const uint64_t slot = kFirstGlobalSlot + *binding.global;
  d.require(slot < kShortParameterSlots);
  d.add_input(d.symbols.constant(short_parameter_address(slot) + d.next_operand().value));
  return true;
}

void decode_mov(Decoder& d) {
  const Type type = d.take_type();
  const uint32_t outputs = element_count(d, type);
  d.outputs(outputs);
  const uint32_t inputs = element_count(d, type);
  d.require(inputs == 1 || outputs == 1);
  if (bytes_of(type) != 4 || !take_short_parameter(d)) d.inputs(inputs == 1 ? type : Type::B32, inputs);
  d.instruction.mode.variant = bytes_of(type) / (inputs * outputs);
  d.moves_bits(inputs, type);
  d.instruction.is_move = true;
  d.instruction.result_bits /= outputs;
  d.instruction.run = inputs > 1    ? pack_elements
                      : outputs > 1 ? unpack_elements
                                    : handler_of([](uint64_t a) { return a; });
}

/// A reduction by butterflies leaves its result in every lane, but each has rounded in an order of its own.
/// Where they all store it to one place in shared memory, any of them will do, and this picks the first.
int lane_with_value(Warp& warp, const Instruction& store, Mask lanes, int lane) {
  if (store.combined_lanes == 0) return lane;
  const uint64_t address = address_of(warp, store, lane);
  const Place place = locate(warp, lane, store.space, address);
  for (int other : Lanes{place.object && place.object->owner ? lanes : 0}) {
    if (((other ^ lane) & ~store.combined_lanes) == 0 && address_of(warp, store, other) == address)
      return other;
  }
  return lane;
}

template <uint32_t kSize>
struct Transfer {
  static void read(Warp& warp, const Instruction& instruction, Mask lanes) {
    const Access access = access_of(warp, instruction, Action::Read, kSize * instruction.output_count);
    const bool with_sign = is_signed(instruction.mode.type);
    Payload payload;
    for (int lane : Lanes{lanes}) {
      load(access, lane, address_of(warp, instruction, lane), payload);
      for (int i = 0; i < instruction.output_count; ++i)
        unpack(warp, instruction.out[i], lane, payload, i * kSize, kSize, with_sign);
    }
  }

  static void write(Warp& warp, const Instruction& instruction, Mask lanes) {
    const int count = instruction.input_count - 1;
    const Access access = access_of(warp, instruction, Action::Write, kSize * count);
    for (int lane : Lanes{lanes}) {
      Payload payload;
      const int source = lane_with_value(warp, instruction, lanes, lane);
      for (int i = 0; i < count; ++i) pack(warp, instruction.in[1 + i], source, payload, i * kSize, kSize);
      store(access, lane, address_of(warp, instruction, lane), payload);
    }
    finish_strong_writes(access);
  }
};

/// A load at a constant offset in a kernel's parameter, which the decoder has checked.
void read_parameter(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t size = bytes_of(instruction.mode.type);
  const std::byte* bytes = warp.grid.globals[instruction.target].data + instruction.offset;
  for (int i = 0; i < instruction.output_count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes + i * size, size);
    bits = extend(bits, 8 * size, is_signed(instruction.mode.type));
    for (int lane : Lanes{lanes}) warp.registers[instruction.out[i]][lane] = bits;
  }
}

/// Returns how many elements move.
uint32_t take_transfer_modifiers(Decoder& d) {
  d.instruction.space = d.take_space().value_or(Space::Generic);
  d.take_order_and_scope(Order::Weak, Scope::Grid);
  d.take("mmio");
  d.instruction.mode.type = d.take_type();
  const uint32_t count = d.take_vector_width();
  d.require(count * bytes_of(d.instruction.mode.type) <= Payload::kCapacity);
  return count;
}

void decode_ld(Decoder& d) {
  Instruction& instruction = d.instruction;
  const uint32_t count = take_transfer_modifiers(d);
  const uint32_t size = bytes_of(instruction.mode.type);
  d.take("nc");
  d.outputs(count);
  const ptx::Operand* address = d.peek_operand();
  d.address();
  if (d.take_cache_hints()) d.next_operand();
  constexpr Handler kReads[] = {Transfer<1>::read, Transfer<2>::read, Transfer<4>::read, Transfer<8>::read};
  instruction.run = kReads[std::countr_zero(size)];

  if (instruction.space != Space::Param || address->items[0].kind != Kind::Name) return;
  const Binding base = d.symbols.bind(address->items[0].name);
  const uint64_t offset = instruction.offset;
  if (base.space == Space::Param && base.global && offset < base.size && offset + count * size <= base.size &&
      offset % (count * size) == 0) {
    instruction.run = read_parameter;
    instruction.target = *base.global;
    instruction.flow = Flow::Compute;
  }
}

void decode_st(Decoder& d) {
  if (d.take("async")) return decode_async_store(d);
  const uint32_t count = take_transfer_modifiers(d);
  d.address();
  d.inputs(d.instruction.mode.type, count);
  if (d.take_cache_hints()) d.next_operand();
  constexpr Handler kWrites[] = {Transfer<1>::write, Transfer<2>::write, Transfer<4>::write,
                                 Transfer<8>::write};
  d.instruction.run = kWrites[std::countr_zero(bytes_of(d.instruction.mode.type))];
}

Space take_required_space(Decoder& d) {
  const std::optional<Space> space = d.take_space();
  if (!space) d.unsupported();
  return *space;
}

void decode_cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const Space space = take_required_space(d);
  d.take_type({Type::U64});
  if (space == Space::Param && !from_generic)
    return lanewise(d, [](uint64_t a) { return generic_from_parameter(a); });
  const bool is_shared = space == Space::Shared || space == Space::ClusterShared;
  const uint64_t window = is_shared ? kSharedWindow : space == Space::Local ? kLocalWindow : 0;
  d.output();
  d.input(Type::U64);
  d.add_input(d.symbols.constant(from_generic ? -window : window));
  d.instruction.run = handler_of([](uint64_t address, uint64_t shift) { return address + shift; });
}

bool is_in_space(Warp& warp, int lane, Space space, uint64_t address) {
  const uint64_t slot = kGlobalLayout.slot_of(address);
  if (slot == kLocalWindowSlot) return space == Space::Local;
  const Object* object = locate(warp, lane, Space::Generic, address).object;
  if (slot == kSharedWindowSlot)
    return space == Space::ClusterShared ||
           (space == Space::Shared && (!object || object->owner == &warp.block));
  const bool is_constant = object && object->label->space == Space::Constant;
  return is_constant ? space == Space::Constant || space == Space::Param : space == Space::Global;
}

void decode_isspacep(Decoder& d) {
  d.instruction.space = take_required_space(d);
  d.output();
  d.input(Type::U64);
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Mask lanes) {
    for (int lane : Lanes{lanes}) {
      warp.registers[instruction.out[0]][lane] =
          is_in_space(warp, lane, instruction.space, address_of(warp, instruction, lane));
    }
  };
}

// A generic address has the shared one in its low word, so these serve for both.
void decode_mapa_or_getctarank(Decoder& d) {
  d.take("shared::cluster");
  d.take_type({Type::U32, Type::U64});
  if (d.opcode() == "getctarank") return lanewise(d, [](uint32_t address) { return address >> kRankShift; });
  lanewise(d, [](uint64_t address, uint32_t rank) {
    constexpr uint64_t kRanks = low_bits(32) & ~kWithinBlock;
    return (address & ~kRanks) | std::min(uint64_t{rank} << kRankShift, kRanks);
  });
}

void decode_prefetch(Decoder& d) {
  d.take_space();
  d.take_any({"L1", "L2", "tensormap"});
  d.take_cache_hints();
  d.next_operand();
  d.instruction.run = do_nothing;
}

void decode_createpolicy(Decoder& d) {
  d.take_one({"fractional", "range"});
  d.take_space();
  d.take_cache_hints();
  d.take_type({Type::B64});
  lanewise(d, [] { return uint64_t{0}; });
  while (d.peek_operand()) d.next_operand();
}

constexpr Opcode kOpcodes[] = {
    {"mov", decode_mov},
    {"ld", decode_ld},
    {"ldu", decode_ld},
    {"st", decode_st},
    {"cvta", decode_cvta},
    {"isspacep", decode_isspacep},
    {"mapa", decode_mapa_or_getctarank},
    {"getctarank", decode_mapa_or_getctarank},
    {"prefetch", decode_prefetch},
    {"prefetchu", decode_prefetch},
    {"createpolicy", decode_createpolicy},
};

}  // namespace

Opcodes move_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
