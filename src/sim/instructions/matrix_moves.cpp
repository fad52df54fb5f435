// Moves matrices between memory and a warp's registers.
#include "sim/instructions/matrix.h"
#include "sim/memory.h"

namespace surefuse::sim {
namespace {

// 8x8 matrices of 16-bit elements.

using Rows = std::array<Payload, kTile>;

/// Calls `visit(lane, half, row, column)` for each element of a matrix.
template <class Visit>
void for_each_element(bool transposed, Visit visit) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int half = 0; half < 2; ++half) {
      const int row = lane / kLanesPerRow;
      const int column = lane % kLanesPerRow * 2 + half;
      visit(lane, half, transposed ? column : row, transposed ? row : column);
    }
  }
}

void copy_element(Payload& to, uint32_t to_index, const Payload& from, uint32_t from_index,
                  uint32_t size = 2) {
  std::memcpy(&to.bytes[size * to_index], &from.bytes[size * from_index], size);
  for (uint32_t i = 0; from.any_undefined && i < size; ++i)
    to.set_origin(size * to_index + i, 1, from.origins[size * from_index + i]);
}

void scatter(Warp& warp, Row target, const Rows& rows, bool transposed) {
  PerLane<Payload> words;
  for_each_element(transposed, [&](int lane, int half, int row, int column) {
    copy_element(words[lane], half, rows[row], column);
  });
  for (int lane = 0; lane < kWarpSize; ++lane) unpack(warp, target, lane, words[lane], 0, 4);
}

Rows gather(const Warp& warp, Row source, bool transposed) {
  PerLane<Payload> words;
  for (int lane = 0; lane < kWarpSize; ++lane) pack(warp, source, lane, words[lane], 0, 4);
  Rows rows;
  for_each_element(transposed, [&](int lane, int half, int row, int column) {
    copy_element(rows[row], column, words[lane], half);
  });
  return rows;
}

uint64_t row_address(Warp& warp, const Access& access, const Instruction& instruction, int lane) {
  report_use(warp, origin_in(warp, instruction.in[0], lane), access.pc, "used as an address");
  return address_of(warp, instruction, lane);
}

// `Mode::variant` says whether to transpose. Lane 8m + r gives the address of row r of matrix m.
void load_matrices(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const Access access = access_of(warp, *instruction, Action::Read, 2 * kTile);
  std::array<Rows, 4> matrices;
  for (int lane = 0; lane < kTile * instruction->output_count; ++lane) {
    load(access, lane, row_address(warp, access, *instruction, lane), matrices[lane / kTile][lane % kTile]);
  }
  for (int i = 0; i < instruction->output_count; ++i)
    scatter(warp, instruction->out[i], matrices[i], instruction->mode.variant);
}

void store_matrices(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const Access access = access_of(warp, *instruction, Action::Write, 2 * kTile);
  for (int i = 0; i + 1 < instruction->input_count; ++i) {
    const Rows rows = gather(warp, instruction->in[1 + i], instruction->mode.variant);
    for (int lane = kTile * i; lane < kTile * (i + 1); ++lane)
      store(access, lane, row_address(warp, access, *instruction, lane), rows[lane % kTile]);
  }
}

void transpose_matrix(Warp& warp, Mask lanes) {
  if (const Instruction* instruction = whole_warp_instruction(warp, lanes)) {
    scatter(warp, instruction->out[0], gather(warp, instruction->in[0], false), true);
  }
}

// Fragments. `Mode::variant` is the shape, and `target` has the `Which` and `kByColumns`. The inputs are the
// address, the registers to store, and the stride.

enum Which : uint8_t { First, Second, Sums };
constexpr uint32_t kByColumns = 4;
constexpr uint32_t kLineAlignment = 16;

Fragment fragment_of(const Instruction& instruction) {
  const Shape shape = shape_of(instruction.mode.variant);
  const uint32_t which = instruction.target % kByColumns;
  if (which == Sums) return Fragment::of_sums(shape);
  return Fragment::of_factor(which == First ? shape.rows : shape.columns, shape.depth, instruction.mode.type);
}

/// Whether the rows of the fragment are those of memory.
bool lies_by_rows(const Instruction& instruction) {
  return (instruction.target >= kByColumns) == (instruction.target % kByColumns == Second);
}

uint32_t line_length(const Instruction& instruction) {
  const Fragment fragment = fragment_of(instruction);
  return lies_by_rows(instruction) ? fragment.columns : fragment.rows;
}

void move_register(Access access, const Instruction& instruction, int lane, int index) {
  Warp& warp = access.warp;
  const Fragment fragment = fragment_of(instruction);
  const uint32_t count = elements_per_register(instruction.mode.type);
  const auto stride =
      static_cast<uint32_t>(warp.registers[instruction.in[instruction.input_count - 1]][lane]);
  const bool loads = access.action == Action::Read;
  Payload word;
  if (!loads) pack(warp, instruction.in[1 + index], lane, word, 0, count * access.size);
  for (uint32_t i = 0; i < count; ++i) {
    const int element = static_cast<int>(index * count + i) % fragment.elements_per_lane();
    uint64_t line = fragment.row(lane, element);
    uint64_t position = fragment.column(lane, element);
    if (!lies_by_rows(instruction)) std::swap(line, position);
    access.alignment =
        position == 0 ? std::min(kLineAlignment, line_length(instruction) * access.size) : access.size;
    const uint64_t address =
        row_address(warp, access, instruction, lane) + (line * stride + position) * access.size;
    Payload one;
    if (loads) {
      load(access, lane, address, one);
      copy_element(word, i, one, 0, access.size);
    } else {
      copy_element(one, 0, word, i, access.size);
      store(access, lane, address, one);
    }
  }
  if (loads) unpack(warp, instruction.out[index], lane, word, 0, count * access.size);
}

void move_fragment(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const bool loads = instruction->output_count > 0;
  const Access access =
      access_of(warp, *instruction, loads ? Action::Read : Action::Write, bytes_of(instruction->mode.type));
  const int registers = loads ? instruction->output_count : instruction->input_count - 2;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int index = 0; index < registers; ++index) move_register(access, *instruction, lane, index);
  }
}

}  // namespace

const Instruction* whole_warp_instruction(Warp& warp, Mask lanes) {
  const Instruction& instruction = *warp.at[first_lane(lanes)];
  if (lanes == kAllLanes) return &instruction;
  const Spot spot{warp.id, first_lane(lanes), warp.grid.program.pc_of(instruction)};
  warp.grid.findings.report({FindingKind::Barrier, spot},
                            [] { return "a matrix instruction needs all 32 lanes of its warp"; });
  return nullptr;
}

void decode_tile_move(Decoder& d) {
  d.require(d.take("sync") && d.take("aligned") && d.take("m8n8") && d.take("b16") && d.operands_left() == 2);
  d.instruction.mode.variant = d.take("trans");
  if (d.opcode() == "movmatrix") {
    d.require(d.instruction.mode.variant);
    d.output();
    d.input(Type::B32);
    return d.collective(transpose_matrix, true);
  }
  const bool loads = d.opcode() == "ldmatrix";
  const uint32_t count = 1U << d.take_one({"x1", "x2", "x4"});
  d.instruction.space = d.take_space().value_or(Space::Generic);
  if (loads) d.outputs(count);
  d.address();
  if (!loads) d.inputs(Type::B32, count);
  d.collective(loads ? load_matrices : store_matrices, true);
}

void decode_fragment_move(Decoder& d) {
  Instruction& instruction = d.instruction;
  const bool loads = d.take_one({"store", "load"}) == 1;
  const uint8_t which = loads ? d.take_one({"a", "b", "c"}) : Sums + d.take_one({"d"});
  instruction.target = which + kByColumns * d.take_one({"row", "col"});
  instruction.mode.variant = take_shape(d);
  instruction.space = d.take_space().value_or(Space::Generic);
  const Type type = instruction.mode.type =
      which == Sums ? d.take_type({Type::F16, Type::F32, Type::F64, Type::S32})
                    : d.take_type({Type::F16, Type::BF16, Type::TF32, Type::F64, Type::S8, Type::U8});
  uint32_t registers = fragment_of(instruction).registers(d, type);
  if (which != Sums && type == Type::F16) registers = kRegistersOfHalves;
  if (loads) d.outputs(registers);
  d.address();
  if (!loads) d.inputs(type, registers);
  d.input_or(Type::U32, line_length(instruction));
  d.require(d.take("sync") && d.take("aligned") && d.operands_left() == 0);
  d.collective(move_fragment, true);
}

}  // namespace surefuse::sim
