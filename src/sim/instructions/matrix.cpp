// Products of matrices. `Mode::type` is that of C and D, `Mode::source_type` that of A, and `target` that of
// B.
#include "sim/instructions/matrix.h"

#include "sim/instructions/floats.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

constexpr int kLargestExtent = 32;
// Those of `mma`, then those of `wmma`.
constexpr Shape kShapes[] = {{8, 8, 16}, {16, 8, 4},  {16, 8, 8},   {16, 8, 16}, {16, 8, 32},
                             {8, 8, 4},  {16, 16, 8}, {16, 16, 16}, {32, 8, 16}, {8, 32, 16}};
constexpr uint8_t kFirstWmmaShape = 5;

double element_of(Type type, uint64_t bits, int index) {
  const uint32_t width = 8 * bytes_of(type);
  bits >>= index * width;
  if (is_integer(type))
    return static_cast<double>(static_cast<int64_t>(extend(bits, width, is_signed(type))));
  return decode_float(format_of(type),
                      type == Type::TF32 ? bits >> (kF32.fraction_bits - kTF32.fraction_bits) : bits);
}

/// A by rows, or B by columns.
struct Factor {
  std::array<std::array<double, kLargestExtent>, kLargestExtent> lines;
  std::array<Origin, kLargestExtent> origins{};
};

/// Reads its registers from `next` on, and moves that past them.
Factor read_factor(const Warp& warp, const Row*& next, Type type, int lines, int depth) {
  const Fragment fragment = Fragment::of_factor(lines, depth, type);
  Factor factor;
  for (int first = 0; first < fragment.elements_per_lane(); first += fragment.run, ++next) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int line = fragment.row(lane, first);
      const int column = fragment.column(lane, first);
      factor.origins[line] = std::max(factor.origins[line], origin_in(warp, *next, lane));
      for (int i = 0; i < fragment.run; ++i)
        factor.lines[line][column + i] = element_of(type, warp.registers[*next][lane], i);
    }
  }
  return factor;
}

uint64_t encode_sum(Mode mode, double sum) {
  if (mode.type == Type::F64) return to_bits(sum);
  if (mode.type != Type::S32) return encode_float(format_of(mode.type), sum);
  return static_cast<uint32_t>(
      static_cast<int64_t>(mode.finite ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum));
}

// PTX leaves the order and the rounding of the sum open; here it is taken in f64.
void multiply(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const Mode mode = instruction->mode;
  const Shape shape = kShapes[mode.variant];
  const Row* next = instruction->in.data();
  const Factor a = read_factor(warp, next, mode.source_type, shape.rows, shape.depth);
  const Factor b =
      read_factor(warp, next, static_cast<Type>(instruction->target), shape.columns, shape.depth);
  const Fragment sums = Fragment::of_sums(shape);
  const int per_register = elements_per_register(mode.type);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    std::array<uint64_t, Instruction::kMaxOutputs> results{};
    std::array<Origin, Instruction::kMaxOutputs> origins{};
    for (int i = 0; i < sums.elements_per_lane(); ++i) {
      const int row = sums.row(lane, i);
      const int column = sums.column(lane, i);
      const int index = i / per_register;
      double sum = element_of(mode.type, warp.registers[next[index]][lane], i % per_register);
      for (int k = 0; k < shape.depth; ++k) {
        sum = mode.type == Type::F64 ? std::fma(a.lines[row][k], b.lines[column][k], sum)
                                     : sum + a.lines[row][k] * b.lines[column][k];
      }
      results[index] |= encode_sum(mode, sum) << (i % per_register * 16);
      origins[index] =
          std::max({origins[index], a.origins[row], b.origins[column], origin_in(warp, next[index], lane)});
    }
    for (int i = 0; i < instruction->output_count; ++i) {
      warp.registers[instruction->out[i]][lane] = results[i];
      set_origin(warp, instruction->out[i], lane, origins[i]);
    }
  }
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
            is_integer(mode.source_type) == is_integer(mode.type));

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

uint8_t take_shape(Decoder& d) {
  if (d.opcode() == "mma")
    return d.take_one({"m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m8n8k4"});
  return kFirstWmmaShape + d.take_one({"m8n8k4", "m16n16k8", "m16n16k16", "m32n8k16", "m8n32k16"});
}

Shape shape_of(uint8_t index) { return kShapes[index]; }

Opcodes matrix_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
