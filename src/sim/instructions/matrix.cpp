// Products of matrices. `Mode::type` is that of C and D, `Mode::source_type` that of A, and `target` that of
// B.
#include "sim/instructions/matrix.h"

#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

constexpr int kDeepest = 32;
constexpr int kMostSumsPerLane = 128;
// Those of `mma`, then those of `wmma`.
constexpr Shape kShapes[] = {{8, 8, 16}, {16, 8, 4},  {16, 8, 8},   {16, 8, 16}, {16, 8, 32},
                             {8, 8, 4},  {16, 16, 8}, {16, 16, 16}, {32, 8, 16}, {8, 32, 16}};
constexpr uint8_t kFirstWmmaShape = 5;

void multiply(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const Mode mode = instruction->mode;
  const Shape shape = kShapes[mode.variant];
  const int per_register = kWarpSize * elements_per_register(mode.source_type);
  const Row* first = instruction->in.data();
  const Row* second = first + shape.rows * shape.depth / per_register;
  const Row* addends = second + shape.columns * shape.depth / per_register;
  const bool is_wmma = warp.grid.program.locations[warp.grid.program.pc_of(*instruction)].opcode == "wmma";
  const TensorCore core(warp.grid.capability, is_wmma ? MatrixInstruction::Wmma : MatrixInstruction::Mma,
                        mode.source_type, mode.type, mode.finite);
  multiply_fragments(
      warp, core, read_factor(warp, first, mode.source_type, shape.rows, shape.depth),
      read_factor(warp, second, static_cast<Type>(instruction->target), shape.columns, shape.depth), addends,
      instruction->out.data());
}

void take_factor(Decoder& d, int lines, int depth, Type type) {
  const uint32_t registers = Fragment::of_factor(lines, depth, type).registers(d, type);
  if (d.opcode() == "mma" || type != Type::F16) return d.inputs(type, registers);
  d.require(registers <= kRegistersOfHalves);
  const std::vector<ptx::Operand>& repeated = d.next_list(kRegistersOfHalves);
  for (uint32_t i = 0; i < registers; ++i) d.add_input(d.read(repeated[i], type));
}

void decode_product(Decoder& d) {
  d.require(d.take("sync") && d.take("aligned") && d.operands_left() == 4);
  Mode& mode = d.instruction.mode;
  mode.variant = take_shape(d);
  mode.finite = d.take("satfinite");
  d.take("rn");
  mode.type = d.take_type({Type::F16, Type::F32, Type::F64, Type::S32});
  const bool names_factors = d.opcode() == "mma" || d.peek_type() != mode.type || mode.type == Type::F64;
  const auto factor_types = {Type::F16,  Type::BF16, Type::TF32, Type::F64,
                             Type::E4M3, Type::E5M2, Type::S8,   Type::U8};
  mode.source_type = names_factors ? d.take_type(factor_types) : Type::F16;
  const Type second = names_factors ? d.take_type(factor_types) : Type::F16;
  d.take_type({mode.type});
  d.instruction.target = static_cast<uint32_t>(second);
  d.require(bytes_of(second) == bytes_of(mode.source_type) && is_integer(second) == is_integer(mode.type) &&
            is_integer(mode.source_type) == is_integer(mode.type) &&
            (mode.source_type == Type::F64) == (mode.type == Type::F64));

  const Shape shape = kShapes[mode.variant];
  const uint32_t sums = Fragment::of_sums(shape).registers(d, mode.type);
  d.outputs(sums);
  take_factor(d, shape.rows, shape.depth, mode.source_type);
  take_factor(d, shape.columns, shape.depth, second);
  d.inputs(mode.type, sums);
  d.collective(multiply, true);
}

void decode_mma(Decoder& d) {
  d.require(d.take("row") && d.take("col"));
  decode_product(d);
}

// PTX does not say how `wmma` spreads its matrices, so here it does as `mma`, whatever their layout in
// memory.
void decode_wmma(Decoder& d) {
  if (!d.take("mma")) return decode_fragment_move(d);
  for (int factor = 0; factor < 2; ++factor) d.take_one({"row", "col"});
  decode_product(d);
}

constexpr Opcode kOpcodes[] = {{"ldmatrix", decode_tile_move},
                               {"stmatrix", decode_tile_move},
                               {"movmatrix", decode_tile_move},
                               {"mma", decode_mma},
                               {"wmma", decode_wmma}};

}  // namespace

Factor read_factor(const Warp& warp, const Row* rows, Type type, int lines, int depth) {
  const Fragment fragment = Fragment::of_factor(lines, depth, type);
  const uint32_t width = 8 * bytes_of(type);
  Factor factor(lines, depth);
  for (int first = 0; first < fragment.elements_per_lane(); first += fragment.run, ++rows) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int line = fragment.row(lane, first);
      const int column = fragment.column(lane, first);
      factor.origins[line] = std::max(factor.origins[line], origin_in(warp, *rows, lane));
      for (int i = 0; i < fragment.run; ++i)
        factor.at(line, column + i) = unpack_term(type, warp.registers[*rows][lane] >> i * width);
    }
  }
  return factor;
}

void multiply_fragments(Warp& warp, const TensorCore& core, const Factor& a, const Factor& b,
                        const Row* addends, const Row* results) {
  const Fragment sums =
      Fragment::of_sums({static_cast<int>(a.origins.size()), static_cast<int>(b.origins.size())});
  const int per_register = elements_per_register(core.sum_type());
  const int registers = sums.elements_per_lane() / per_register;
  ++warp.grid.outcome.matrix_instructions;
  std::array<Term, kDeepest> picked;
  const auto column_for = [&](int row, int column) {
    if (a.positions.empty()) return b.line(column);
    for (int k = 0; k < a.depth; ++k) picked[k] = b.line(column)[a.positions[row * a.depth + k]];
    return std::span<const Term>(picked.data(), a.depth);
  };
  // A lane's results are kept aside, since they may go to the registers of other addends.
  std::array<std::pair<uint64_t, Origin>, kMostSumsPerLane> computed;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int index = 0; index < registers; ++index) {
      const uint64_t addend = addends ? warp.registers[addends[index]][lane] : 0;
      auto& [bits, origin] = computed[index] = {0, addends ? origin_in(warp, addends[index], lane) : 0};
      for (int half = 0; half < per_register; ++half) {
        const int row = sums.row(lane, index * per_register + half);
        const int column = sums.column(lane, index * per_register + half);
        bits |= core.multiply_add(a.line(row), column_for(row, column), addend >> 16 * half) << 16 * half;
        origin = std::max({origin, a.origins[row], b.origins[column]});
      }
    }
    for (int index = 0; index < registers; ++index) {
      warp.registers[results[index]][lane] = computed[index].first;
      set_origin(warp, results[index], lane, computed[index].second);
    }
  }
}

uint8_t take_shape(Decoder& d) {
  if (d.opcode() == "mma")
    return d.take_one({"m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4"});
  return kFirstWmmaShape + d.take_one({"m8n8k4", "m16n16k8", "m16n16k16", "m32n8k16", "m8n32k16"});
}

Shape shape_of(uint8_t index) { return kShapes[index]; }

Opcodes matrix_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
