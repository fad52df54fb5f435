// Reads tensor maps, and runs the instructions with which a kernel builds or edits one.
#include "sim/instructions/tensor_maps.h"

#include "sim/instructions/opcodes.h"
#include "sim/memory.h"
#include "sim/objects.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

using Element = TensorMap::Element;

constexpr uint32_t kPiece = Payload::kCapacity;

/// The access to the piece of a map at this offset.
Access piece_of_map(Warp& warp, Pc pc, Action action, Space space, uint32_t offset) {
  return {warp, pc, action, space, kPiece, offset == 0 ? uint32_t{kTensorMapAlignment} : 1};
}

// The inputs are the field's address and its value, to which `target` is added. `Mode::type` is the field's,
// and `Mode::source_type` the value's.
void replace_field(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Access access = access_of(warp, instruction, Action::Write, bytes_of(instruction.mode.type));
  for (int lane : Lanes{lanes}) {
    const uint64_t given =
        warp.registers[instruction.in[1]][lane] & low_bits(8 * bytes_of(instruction.mode.source_type));
    const uint64_t value = given + static_cast<int32_t>(instruction.target);
    Payload payload;
    std::memcpy(payload.bytes.data(), &value, sizeof value);
    payload.set_origin(0, access.size, origin_in(warp, instruction.in[1], lane));
    store(access, lane, address_of(warp, instruction, lane), payload);
  }
}

/// The fields that take a literal. Returns its code in a `TensorMap`.
uint64_t take_code(Decoder& d, bool is_element, int64_t most) {
  // PTX numbers these otherwise than the driver.
  constexpr Element kElements[] = {Element::U8,     Element::U16, Element::U32,  Element::S32,
                                   Element::U64,    Element::S64, Element::F16,  Element::F32,
                                   Element::F32Ftz, Element::F64, Element::BF16, Element::TF32,
                                   Element::TF32Ftz};
  const int64_t code = d.immediate(0, most);
  return is_element ? static_cast<uint64_t>(kElements[code]) : code;
}

void decode_replace(Decoder& d) {
  struct Field {
    size_t offset;
    Type type;
    int64_t axes = 0;      ///< If it is an array.
    int64_t largest = -1;  ///< If its value is a literal.
    int32_t bias = 0;
  };
  constexpr int64_t kAxes = TensorMap::kMostAxes;
  constexpr Field kFields[] = {
      {offsetof(TensorMap, address), Type::B64},
      {offsetof(TensorMap, rank), Type::B32},  // it is given less one
      {offsetof(TensorMap, box), Type::B32, kAxes},
      {offsetof(TensorMap, extents), Type::B64, kAxes},
      {offsetof(TensorMap, strides), Type::B64, kAxes - 1},
      {offsetof(TensorMap, element_strides), Type::B32, kAxes, -1, -1},
      {offsetof(TensorMap, element), Type::B8, 0, static_cast<int64_t>(Element::TF32Ftz)},
      {offsetof(TensorMap, interleave), Type::B8, 0, 0},
      {offsetof(TensorMap, swizzle), Type::B8, 0, 3},
      {offsetof(TensorMap, fill), Type::B8, 0, 1}};
  d.require(d.take("tile") && d.take("b1024"));
  d.require_specific_target();
  const Field& field =
      kFields[d.take_one({"global_address", "rank", "box_dim", "global_dim", "global_stride",
                          "element_stride", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"})];
  Instruction& instruction = d.instruction;
  instruction.space = d.take_space().value_or(Space::Generic);
  instruction.mode.type = field.type;
  instruction.mode.source_type = d.take_type({Type::B32, Type::B64});
  instruction.target = field.bias;
  d.address();
  instruction.offset += field.offset;
  if (field.axes > 0) instruction.offset += d.immediate(0, field.axes - 1) * bytes_of(field.type);
  if (field.offset == offsetof(TensorMap, interleave) && d.peek_operand() && d.peek_operand()->value != 0)
    d.symbols.reject("the simulator does not support interleaved tensor maps");
  if (field.largest < 0) {
    d.input(instruction.mode.source_type);
  } else {
    d.add_input(
        d.symbols.constant(take_code(d, field.offset == offsetof(TensorMap, element), field.largest)));
  }
  instruction.run = replace_field;
}

/// The warp acts as one: any of its lanes may have edited the map, and any may use the copy.
void copy_and_release(Warp& warp, Mask lanes) {
  const int lane = first_lane(lanes);
  const Pc pc = warp.grid.program.pc_of(*warp.at[lane]);
  order_lanes(warp, lanes);
  for (int i = 0; i < 2; ++i)
    report_use(warp, origin_in(warp, warp.at[lane]->in[i], lane), pc, "used as an address");
  for (uint32_t offset = 0; offset < kTensorMapBytes; offset += kPiece) {
    Payload payload;
    load(piece_of_map(warp, pc, Action::Read, Space::Shared, offset), lane, warp.input(1, lane) + offset,
         payload);
    store(piece_of_map(warp, pc, Action::Write, Space::Global, offset), lane, warp.input(0, lane) + offset,
          payload);
  }
  order_lanes(warp, lanes);
  fence_proxy(warp, lanes, Channel::Thread, Channel::MapReleased);
}

void decode_tensormap(Decoder& d) {
  if (d.take("replace")) return decode_replace(d);
  for (std::string_view word :
       {"cp_fenceproxy", "global", "shared::cta", "tensormap::generic", "sync", "aligned"})
    d.require(d.take(word));
  d.take_order_and_scope(Order::Release, Scope::Grid);
  d.extra_address(Space::Global);
  d.extra_address(Space::Shared);
  d.immediate(kTensorMapBytes, kTensorMapBytes);
  d.require(d.operands_left() == 0);
  d.collective(copy_and_release, true);
}

constexpr Opcode kOpcodes[] = {{"tensormap", decode_tensormap}};

}  // namespace

std::optional<TensorMap> read_tensor_map(Warp& warp, int lane, Pc pc, uint64_t address) {
  const Object* object = locate(warp, lane, Space::Generic, address).object;
  if (object && (object->owner || object->label->space == Space::Local)) {
    report_invalid_map(warp, lane, pc, address,
                       "it must lie in global or constant memory, or be a __grid_constant__ parameter");
    return std::nullopt;
  }
  EncodedTensorMap bytes;
  for (uint32_t offset = 0; offset < kTensorMapBytes; offset += kPiece) {
    Access access = piece_of_map(warp, pc, Action::Read, Space::Generic, offset);
    access.proxy = Proxy::TensorMap;
    Payload payload;
    if (!load(access, lane, address + offset, payload).object) return std::nullopt;
    report_use(warp, payload.origin(0, kPiece), pc, "used as a tensor map");
    if (payload.any_undefined) return std::nullopt;
    std::memcpy(&bytes[offset], payload.bytes.data(), kPiece);
  }
  TensorMap map = decode(bytes);
  // A map that the host put in a buffer still has the host's pointer.
  map.address = translate(warp.grid, map.address).value_or(map.address);
  const std::string reason = why_invalid(map);
  if (reason.empty()) return map;
  report_invalid_map(warp, lane, pc, address, reason);
  return std::nullopt;
}

void report_invalid_map(Warp& warp, int lane, Pc pc, uint64_t address, const std::string& reason) {
  const Place place = locate(warp, lane, Space::Generic, address);
  const Label& label = *place.object->label;
  warp.grid.findings.report(
      {FindingKind::InvalidMap, Spot{warp.id, lane, pc}, &label, place.offset, kTensorMapBytes}, [&] {
        return formatted("the tensor map at offset {} of {} is invalid: {}", place.offset, label.name,
                         reason);
      });
}

Opcodes tensor_map_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
