// Atomic updates and fences.
#include "sim/instructions/atomic.h"

#include "sim/instructions/floats.h"
#include "sim/instructions/opcodes.h"
#include "sim/memory.h"
#include "sim/tensor_map.h"

namespace surefuse::sim {
namespace {

uint64_t updated_float(Mode mode, uint64_t old, uint64_t operand, bool in_global) {
  if (mode.type == Type::F64) {
    const auto a = from_bits<double>(old);
    const auto b = from_bits<double>(operand);
    // The adder of global memory passes a NaN on without making it quiet.
    if (in_global && (std::isnan(a) || std::isnan(b))) return std::isnan(b) ? operand : old;
    return to_bits(first_nan_or(a + b, b, a));
  }
  if (mode.type == Type::F32) {
    return to_bits(
        finished(mode, flushed(mode, from_bits<float>(old)) + flushed(mode, from_bits<float>(operand))));
  }
  const auto combine = [&](double a, double b) {
    return mode.variant == Add ? sticky_sum(a, b) : extreme<double>(mode.variant == Max ? Maximum : 0, a, b);
  };
  return on_elements(mode, combine, old, operand);
}

uint64_t updated_integer(Mode mode, uint64_t old, uint64_t operand, uint64_t replacement) {
  const uint32_t width = 8 * bytes_of(mode.type);
  const uint64_t sign = is_signed(mode.type) ? uint64_t{1} << (width - 1) : 0;
  operand &= low_bits(width);
  switch (mode.variant) {
    case Add: return old + operand;
    case Min: return std::min(old ^ sign, operand ^ sign) ^ sign;
    case Max: return std::max(old ^ sign, operand ^ sign) ^ sign;
    case Exchange: return operand;
    case CompareAndSwap: return old == operand ? replacement : old;
    case Increment: return old >= operand ? 0 : old + 1;
    case Decrement: return old == 0 || old > operand ? operand : old - 1;
    case And: return old & operand;
    case Or: return old | operand;
    default: return old ^ operand;
  }
}

void update(Warp& warp, const Instruction& instruction, Mask lanes) {
  Mode mode = instruction.mode;
  const uint32_t size = bytes_of(mode.type);
  const uint32_t count = instruction.output_count;
  const Access access = access_of(warp, instruction, Action::Update, size * count);
  for (int lane : Lanes{lanes}) {
    Payload old;
    Payload fresh;
    const Place place = load(access, lane, address_of(warp, instruction, lane), old);
    const bool in_global = place.object && !place.object->owner;
    mode.flush = in_global && mode.type == Type::F32;
    for (uint32_t i = 0; i < count; ++i) {
      const uint64_t before = read_bits(old, i * size, size);
      const uint64_t operand = warp.registers[instruction.in[1 + i]][lane];
      const uint64_t after =
          updated(mode, before, operand, in_global, warp.registers[instruction.in[2]][lane]);
      std::memcpy(&fresh.bytes[i * size], &after, size);
      fresh.set_origin(i * size, size, origin_in(warp, instruction.in[1 + i], lane));
      if (mode.variant != Exchange)
        fresh.set_origin(i * size, size, warp.grid.parts.whole(old.origin(i * size, size)));
    }
    finish_update(access, lane, place, fresh);
    for (uint32_t i = 0; i < count; ++i) unpack(warp, instruction.out[i], lane, old, i * size, size);
  }
  finish_strong_writes(access);
}

void decode_atomic(Decoder& d) {
  Mode& mode = d.instruction.mode;
  d.instruction.space = d.take_space().value_or(Space::Generic);
  d.take_order_and_scope(Order::Relaxed, Scope::Grid);
  mode.variant = d.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"});
  mode.type = d.take_type();
  const uint32_t count = d.take_vector_width();
  d.require(d.instruction.order >= Order::Relaxed && count * bytes_of(mode.type) <= Payload::kCapacity);
  if (is_half(mode.type)) {
    d.require(d.take("noftz") && mode.variant <= Max);
  } else if (mode.type == Type::F32 || mode.type == Type::F64) {
    d.require(mode.variant == Add);
  } else {
    d.require((is_integer(mode.type) || is_bits(mode.type)) && count == 1);
  }
  if (d.opcode() == "atom") d.outputs(count);
  while (d.instruction.output_count < count) d.add_output(kNoRow);
  d.address();
  d.inputs(mode.type, count);
  d.instruction.is_compare_and_swap = mode.variant == CompareAndSwap;
  if (mode.variant == CompareAndSwap) d.input(mode.type);
  if (d.take_cache_hints()) d.next_operand();
  d.instruction.run = update;
}

void run_fence(Warp& warp, const Instruction& instruction, Mask lanes) {
  fence(warp, lanes, instruction.order, instruction.scope);
}

void fence_async_proxy(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (instruction.space != Space::Global) fence_proxy(warp, lanes, Channel::Thread, Channel::FencedShared);
  if (instruction.space == Space::Global || instruction.space == Space::Generic)
    fence_proxy(warp, lanes, Channel::Thread, Channel::FencedGlobal);
}

// An acquire names one map, and is taken to cover them all.
void fence_map_proxy(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (releases(instruction.order)) return fence_proxy(warp, lanes, Channel::Thread, Channel::MapReleased);
  fence_proxy(warp, lanes, Channel::MapReleased, Channel::MapAcquired);
}

void decode_proxy_fence(Decoder& d) {
  Instruction& instruction = d.instruction;
  if (d.take("alias")) {
    instruction.run = do_nothing;  // no object has two addresses here
  } else if (d.take("async")) {
    instruction.space = d.take_space().value_or(Space::Generic);
    instruction.run = fence_async_proxy;
  } else if (d.take("async::generic")) {
    d.take_one({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
    d.take_order_and_scope(Order::AcquireRelease, Scope::Cluster);
    instruction.space = Space::ClusterShared;
    instruction.run = fence_async_proxy;
  } else {
    d.require(d.take("tensormap::generic"));
    d.take_order_and_scope(Order::Weak, Scope::Grid);
    d.require(instruction.order == Order::Acquire || instruction.order == Order::Release);
    if (instruction.order == Order::Acquire) {
      d.extra_address(Space::Generic);
      d.immediate(kTensorMapBytes, kTensorMapBytes);
    }
    instruction.run = fence_map_proxy;
  }
}

void decode_fence(Decoder& d) {
  d.instruction.flow = Flow::Use;
  if (d.take("proxy")) return decode_proxy_fence(d);
  d.take_any({"sc", "gl", "mbarrier_init"});
  d.take_any({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  d.take_order_and_scope(Order::AcquireRelease, Scope::Grid);
  d.instruction.run = run_fence;
}

constexpr Opcode kOpcodes[] = {
    {"atom", decode_atomic}, {"red", decode_atomic}, {"fence", decode_fence}, {"membar", decode_fence}};

}  // namespace

uint64_t updated(Mode mode, uint64_t old, uint64_t operand, bool in_global, uint64_t replacement) {
  return is_float(mode.type) ? updated_float(mode, old, operand, in_global)
                             : updated_integer(mode, old, operand, replacement);
}

Opcodes atomic_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
