// Matrices spread over a warp's registers, in tiles of 8 rows. Lanes 4r to 4r + 3 hold row r of each tile.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "sim/decode/decoder.h"
#include "sim/machine.h"
#include "sim/tensor_core.h"

namespace surefuse::sim {

inline constexpr int kTile = 8;
inline constexpr int kLanesPerRow = 4;

inline int elements_per_register(Type type) { return static_cast<int>(std::max(4 / bytes_of(type), 1U)); }

/// Of a product.
struct Shape {
  int rows;
  int columns;
  int depth;
};

/// Returns what `shape_of` takes. `wmma` has other shapes than `mma`.
uint8_t take_shape(Decoder& d);
Shape shape_of(uint8_t index);

/// A matrix in registers; the second factor lies there transposed. Its tiles go down before they go across.
struct Fragment {
  int rows;
  int columns;
  int run;  ///< How many neighbours a lane holds of each tile.

  static Fragment of_factor(int lines, int depth, Type type) {
    return {lines, depth, elements_per_register(type)};
  }
  static Fragment of_sums(Shape shape) { return {shape.rows, shape.columns, 2}; }

  int elements_per_lane() const { return rows * columns / kWarpSize; }
  int row(int lane, int element) const {
    return element / run % (rows / kTile) * kTile + lane / kLanesPerRow;
  }
  int column(int lane, int element) const {
    return (element / run / (rows / kTile) * kLanesPerRow + lane % kLanesPerRow) * run + element % run;
  }

  /// Refuses the instruction unless whole tiles make up the matrix.
  uint32_t registers(const Decoder& d, Type type) const {
    d.require(columns % (kLanesPerRow * run) == 0);
    return elements_per_lane() / elements_per_register(type);
  }
};

/// `wmma` names this many registers for a factor of f16, and repeats the elements to fill them.
inline constexpr uint32_t kRegistersOfHalves = 8;

/// A warp's share of A in `wgmma` fills this many registers.
inline constexpr int kWarpgroupOperandRegisters = 4;

/// A by rows, or B by columns.
struct Factor {
  Factor(int lines, int depth) : depth(depth), terms(lines * depth), origins(lines) {}

  Term& at(int line, int k) { return terms[line * depth + k]; }
  std::span<const Term> line(int index) const { return std::span(terms).subspan(index * depth, depth); }

  int depth;
  std::vector<Term> terms;
  std::vector<Origin> origins;  ///< For each line.
  /// Only for a sparse A: where along B's depth each of its terms belongs.
  std::vector<uint8_t> positions;
};

/// From as many of `rows` as its fragment takes.
Factor read_factor(const Warp& warp, const Row* rows, Type type, int lines, int depth);

/// `results = a * b + addends`, both as fragments. With no `addends` the sums start from zero.
void multiply_fragments(Warp& warp, const TensorCore& core, const Factor& a, const Factor& b,
                        const Row* addends, const Row* results);

/// Null, with a finding, unless the whole warp takes part.
const Instruction* whole_warp_instruction(Warp& warp, Mask lanes);

/// `wmma.load` and `wmma.store`
void decode_fragment_move(Decoder& d);
/// `ldmatrix`, `stmatrix` and `movmatrix`
void decode_tile_move(Decoder& d);

}  // namespace surefuse::sim
