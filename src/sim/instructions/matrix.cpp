// Matrices spread over a warp's registers. In every layout, lanes 4r to 4r + 3 hold row r of an 8-row tile,
// one register each.
#include "sim/instructions/floats.h"
#include "sim/instructions/opcodes.h"
#include "sim/memory.h"

namespace surefuse::sim {
namespace {

constexpr int kTile = 8;
constexpr int kLanesPerRow = 4;
constexpr int kLargestDepth = 32;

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

void copy_element(Payload& to, int to_index, const Payload& from, int from_index) {
  std::memcpy(&to.bytes[2 * to_index], &from.bytes[2 * from_index], 2);
  to.set_origin(2 * to_index, 2, from.origin(2 * from_index, 2));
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

/// Null, with a finding, unless the whole warp takes part.
const Instruction* whole_warp_instruction(Warp& warp, Mask lanes) {
  const Instruction& instruction = *warp.at[first_lane(lanes)];
  if (lanes == kAllLanes) return &instruction;
  const Spot spot{warp.id, first_lane(lanes), warp.grid.program.pc_of(instruction)};
  warp.grid.findings.report({FindingKind::Barrier, spot},
                            [] { return "a matrix instruction needs all 32 lanes of its warp"; });
  return nullptr;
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

void decode_matrix_move(Decoder& d) {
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

// Products. `Mode::type` is that of C and D, `Mode::source_type` that of A, and `target` that of B.

struct Shape {
  int rows;
  int depth;
};

constexpr Shape kShapes[] = {{8, 4}, {8, 16}, {16, 4}, {16, 8}, {16, 16}, {16, 32}};

int elements_per_register(Type type) { return static_cast<int>(std::max(4 / bytes_of(type), 1U)); }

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
  std::array<std::array<double, kLargestDepth>, 2 * kTile> lines;
  std::array<Origin, 2 * kTile> origins{};
};

/// Reads its registers from `next` on, and moves that past them.
Factor read_factor(const Warp& warp, const Row*& next, Type type, int lines, int depth) {
  const int per_register = elements_per_register(type);
  Factor factor;
  for (int first = 0; first < depth; first += kLanesPerRow * per_register) {
    for (int tile = 0; tile < lines; tile += kTile, ++next) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const int line = tile + lane / kLanesPerRow;
        factor.origins[line] = std::max(factor.origins[line], origin_in(warp, *next, lane));
        for (int i = 0; i < per_register; ++i) {
          factor.lines[line][first + lane % kLanesPerRow * per_register + i] =
              element_of(type, warp.registers[*next][lane], i);
        }
      }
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
  const Factor b = read_factor(warp, next, static_cast<Type>(instruction->target), kTile, shape.depth);
  const int per_register = elements_per_register(mode.type);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    std::array<uint64_t, 4> results{};
    std::array<Origin, 4> origins{};
    for (int i = 0; i < shape.rows / kLanesPerRow; ++i) {
      const int row = i / 2 * kTile + lane / kLanesPerRow;
      const int column = lane % kLanesPerRow * 2 + i % 2;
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

void decode_mma(Decoder& d) {
  d.require(d.take("sync") && d.take("aligned") && d.take("row") && d.take("col") && d.operands_left() == 4);
  Mode& mode = d.instruction.mode;
  mode.variant = d.take_one({"m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  mode.finite = d.take("satfinite");
  d.take("rn");
  const auto factor_types = {Type::F16,  Type::BF16, Type::TF32, Type::F64,
                             Type::E4M3, Type::E5M2, Type::S8,   Type::U8};
  mode.type = d.take_type({Type::F16, Type::F32, Type::F64, Type::S32});
  mode.source_type = d.take_type(factor_types);
  const Type second = d.take_type(factor_types);
  d.take_type({mode.type});
  d.instruction.target = static_cast<uint32_t>(second);

  const Shape shape = kShapes[mode.variant];
  const int per_tile = kLanesPerRow * elements_per_register(second);
  d.require(bytes_of(second) == bytes_of(mode.source_type) && shape.depth % per_tile == 0);
  d.require(is_integer(second) == is_integer(mode.type) &&
            is_integer(mode.source_type) == is_integer(mode.type));
  const int sums = shape.rows / kLanesPerRow / elements_per_register(mode.type);
  d.outputs(sums);
  d.inputs(mode.source_type, shape.rows / kTile * shape.depth / per_tile);
  d.inputs(second, shape.depth / per_tile);
  d.inputs(mode.type, sums);
  d.collective(multiply, true);
}

constexpr Opcode kOpcodes[] = {{"ldmatrix", decode_matrix_move},
                               {"stmatrix", decode_matrix_move},
                               {"movmatrix", decode_matrix_move},
                               {"mma", decode_mma}};

}  // namespace

Opcodes matrix_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim
