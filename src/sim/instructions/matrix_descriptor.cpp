#include "sim/instructions/matrix_descriptor.h"

#include "sim/addresses.h"
#include "sim/decode/special_registers.h"
#include "sim/memory.h"
#include "sim/swizzle.h"

namespace surefuse::sim {
namespace {

/// A matrix is made of core matrices, which have 8 rows of one chunk each.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start(field(bits, 0)),
        leading_offset(field(bits, 16)),
        stride_offset(field(bits, 32)),
        base_line(bits >> 49 & 7),
        width(bits >> 62 == 0 ? kChunkBytes : 256U >> (bits >> 62)) {}

  static uint64_t field(uint64_t bits, int shift) { return (bits >> shift) * kChunkBytes % kDescriptorRange; }

  /// Where the `chunk`th 16 bytes of a row lie. Rows run along K, unless the matrix is transposed.
  uint64_t address(int row, int chunk, bool transposed) const {
    const bool swapped = transposed && width == kChunkBytes;
    const uint64_t next_rows = swapped ? leading_offset : stride_offset;
    const uint64_t next_span = swapped ? stride_offset : leading_offset;
    const uint64_t byte = uint64_t{kChunkBytes} * chunk;
    const uint64_t offset =
        row / kTile * next_rows + row % kTile * width + byte / width * next_span + byte % width;
    return swizzled(start + offset, width, base_line) % kDescriptorRange;
  }

  uint64_t start;
  uint64_t leading_offset;
  uint64_t stride_offset;
  uint64_t base_line;
  uint32_t width;  ///< Of the swizzle.
};

/// What a descriptor drops from an address: the upper bits of the array nearest to its start.
uint64_t upper_bits(const Warp& warp, uint64_t start) {
  const Object* nearest = &warp.block.shared[kDynamicSharedSlot];
  uint64_t least = kDescriptorRange;
  for (const Object& array : warp.block.shared) {
    const uint64_t begin = array.base % kDescriptorRange;
    const uint64_t distance =
        start < begin ? begin - start : std::max(start + 1, begin + array.size) - begin - array.size;
    if (array.size < kSmallestMatrixBytes || distance >= least) continue;
    least = distance;
    nearest = &array;
  }
  return own_shared_window(warp, 0) + nearest->base / kDescriptorRange * kDescriptorRange;
}

}  // namespace

Factor read_described_factor(Warp& warp, Pc pc, const WarpgroupProduct::Operand& operand, int first_line,
                             int lines, int depth) {
  report_use(warp, origin_in(warp, operand.descriptor, 0), pc, "used as a matrix descriptor");
  const Descriptor descriptor(warp.registers[operand.descriptor][0]);
  const uint64_t upper = upper_bits(warp, descriptor.start);
  Access access{warp, pc, Action::Read, Space::Shared, kChunkBytes};
  access.channel = Channel::Product;
  access.proxy = Proxy::Async;

  const uint32_t size = bytes_of(operand.type);
  const auto run = static_cast<int>(kChunkBytes / size);
  const bool transposed = operand.transposed;
  Factor factor(lines, depth);
  Payload chunk;
  for (int line = 0; line < lines; line += transposed ? run : 1) {
    for (int k = 0; k < depth; k += transposed ? 1 : run) {
      const uint64_t address = transposed ? descriptor.address(k, (first_line + line) / run, true)
                                          : descriptor.address(first_line + line, k / run, false);
      load(access, 0, upper + address, chunk);
      for (int i = 0; i < run; ++i) {
        const int own_line = transposed ? line + i : line;
        factor.at(own_line, transposed ? k : k + i) =
            unpack_term(operand.type, read_bits(chunk, i * size, size));
        if (chunk.any_undefined)
          factor.origins[own_line] =
              std::max(factor.origins[own_line], warp.grid.parts.whole(chunk.origin(i * size, size)));
      }
    }
  }
  return factor;
}

}  // namespace surefuse::sim
