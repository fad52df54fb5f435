// The copy engine (TMA): bulk copies and reductions, of a range of bytes or of a box of a tensor. As with
// `cp.async`, the bytes move at once, in a channel of their own.
#include <algorithm>

#include "sim/addresses.h"
#include "sim/instructions/async.h"
#include "sim/instructions/atomic.h"
#include "sim/instructions/opcodes.h"
#include "sim/instructions/tensor_maps.h"
#include "sim/memory.h"
#include "sim/swizzle.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

using Element = TensorMap::Element;

constexpr uint32_t kBoxAlignment = 128;
/// Every 16 bits of a NaN that fills a box, whatever the type.
constexpr uint16_t kNanFill = 0x7ff7;

Type type_of(Element element) {
  constexpr Type kTypes[] = {Type::U8,  Type::U16, Type::U32,  Type::S32, Type::U64,  Type::S64, Type::F16,
                             Type::F32, Type::F64, Type::BF16, Type::F32, Type::TF32, Type::TF32};
  return kTypes[static_cast<size_t>(element)];
}

bool can_reduce(Mode mode) {
  const bool is_word = !is_float(mode.type) && bytes_of(mode.type) >= 4;
  switch (mode.variant) {
    case Add:
      return is_word || mode.type == Type::F16 || mode.type == Type::BF16 || mode.type == Type::F32 ||
             mode.type == Type::F64;
    case Min:
    case Max: return is_word || mode.type == Type::F16 || mode.type == Type::BF16;
    case Increment:
    case Decrement: return mode.type == Type::U32;
    default: return is_word;
  }
}

void round_to_tf32(Payload& payload) {
  constexpr int kDropped = kF32.fraction_bits - kTF32.fraction_bits;
  for (uint32_t offset = 0; offset < kChunkBytes; offset += sizeof(float)) {
    const double value = decode_float(kF32, read_bits(payload, offset, sizeof(float)));
    const auto bits = static_cast<uint32_t>(encode_float(kTF32, value) << kDropped);
    std::memcpy(&payload.bytes[offset], &bits, sizeof bits);
  }
}

/// One lane's copy, to one destination.
class Transfer {
 public:
  /// With a `rank`, the destination and its mbarrier are in that block of the cluster.
  Transfer(Warp& warp, const Instruction& instruction, int lane, std::optional<uint64_t> rank)
      : warp_(warp),
        copy_(warp.grid.program.bulk_copies[instruction.target]),
        pc_(warp.grid.program.pc_of(instruction)),
        lane_(lane),
        mode_(instruction.mode),
        space_(instruction.space),
        source_(value(copy_.source)),
        destination_(value(copy_.destination)),
        barrier_(value(copy_.barrier)) {
    if (rank) {
      destination_ = (destination_ & kWithinBlock) | *rank << kRankShift;
      barrier_ = (barrier_ & kWithinBlock) | *rank << kRankShift;
    }
    if (copy_.barrier != kNoRow) reads_ = writes_ = channel_of_barrier(warp, lane, space_, barrier_);
  }

  void run() {
    const std::optional<uint64_t> bytes = copy_.coordinates.empty() ? copy_range() : copy_box();
    if (copy_.reduces) tick(warp_.grid);
    if (copy_.barrier == kNoRow) return;
    // Its barrier would wait for ever, and hide the finding behind others.
    if (!bytes) return halt(warp_, Ending::Stuck);
    signal_copies(warp_, lane_, pc_, {space_, barrier_, writes_, 0, static_cast<int64_t>(*bytes)});
  }

 private:
  uint64_t value(Row row) const { return warp_.registers[row][lane_]; }

  void report(FindingKind kind, const std::string& message) const {
    warp_.grid.findings.report({kind, Spot{warp_.id, lane_, pc_}}, [&] { return message; });
  }

  Access access(Action action, uint32_t size) const {
    const bool reads = action == Action::Read;
    Access access{warp_, pc_, action, reads ? copy_.source_space : space_, size, kChunkBytes};
    if (action == Action::Update) access.order = Order::Relaxed;
    access.channel = reads ? reads_ : writes_;
    access.proxy = Proxy::Async;
    return access;
  }

  // These two return whether the bytes are in bounds.

  bool read(uint64_t address, uint32_t size, Payload& payload) const {
    return load(access(Action::Read, size), lane_, address, payload).object != nullptr;
  }

  bool write(uint64_t address, Payload& payload) const {
    if (!copy_.reduces)
      return store(access(Action::Write, kChunkBytes), lane_, address, payload).object != nullptr;
    const Access update = access(Action::Update, kChunkBytes);
    const uint32_t width = bytes_of(mode_.type);
    Payload old;
    const Place place = load(update, lane_, address, old);
    for (uint32_t offset = 0; offset < kChunkBytes; offset += width) {
      const uint64_t result = updated(mode_, read_bits(old, offset, width), read_bits(payload, offset, width),
                                      space_ == Space::Global);
      std::memcpy(&payload.bytes[offset], &result, width);
      payload.set_origin(offset, width, warp_.grid.parts.whole(old.origin(offset, width)));
    }
    finish_update(update, lane_, place, payload);
    return place.object != nullptr;
  }

  std::optional<uint64_t> copy_range() const {
    const auto size = static_cast<uint32_t>(value(copy_.size));
    if (size % kChunkBytes != 0)
      report(FindingKind::Misaligned, "the size of a bulk copy must be a multiple of 16");
    for (uint64_t offset = 0; offset + kChunkBytes <= size; offset += kChunkBytes) {
      Payload payload;
      const bool was_read = read(source_ + offset, kChunkBytes, payload);
      if (!write(destination_ + offset, payload) || !was_read) break;
    }
    return size;
  }

  bool stores_box() const { return space_ == Space::Global; }
  int64_t coordinate(uint32_t axis) const { return from_bits<int32_t>(value(copy_.coordinates[axis])); }

  std::string why_unfit(const TensorMap& map) const {
    if (map.rank != copy_.coordinates.size())
      return formatted("it has a rank of {}, and the copy gives {}", map.rank,
                       counted(static_cast<long long>(copy_.coordinates.size()), "coordinate"));
    return copy_.reduces && !can_reduce(mode_) ? "its element type does not have this reduction" : "";
  }

  /// A GPU ends the kernel at each of these.
  void check_start(const TensorMap& map, uint64_t tile) const {
    if (tile % kBoxAlignment != 0) {
      report(FindingKind::Misaligned,
             formatted("a box needs a shared address that is a multiple of {}, and this is {} past one",
                       kBoxAlignment, tile % kBoxAlignment));
    }
    if (coordinate(0) * map.element_bytes() % kChunkBytes != 0) {
      report(FindingKind::Misaligned,
             formatted("a box starts at a multiple of 16 bytes along its innermost axis, and not at {}",
                       coordinate(0) * map.element_bytes()));
    }
    for (uint32_t axis = 0; stores_box() && axis < map.rank; ++axis) {
      if (coordinate(axis) < 0)
        report(FindingKind::OutOfBounds,
               formatted("a box that is stored cannot start at {}", coordinate(axis)));
    }
  }

  /// Where a row of the box starts in the tensor, at its column 0; nothing for a row outside it.
  std::optional<uint64_t> row_address(const TensorMap& map, uint64_t row) const {
    uint64_t address = map.address;
    for (uint32_t axis = 1; axis < map.rank; ++axis) {
      const uint64_t index = coordinate(axis) + row % map.count(axis) * map.element_strides[axis];
      if (index >= map.extents[axis]) return std::nullopt;
      address += index * map.strides[axis - 1];
      row /= map.count(axis);
    }
    return address;
  }

  /// `inside` bytes of the chunk lie in the tensor, from `global` on.
  void copy_chunk(const TensorMap& map, uint64_t shared, uint64_t global, uint32_t inside) const {
    Payload payload;
    if (stores_box()) {
      if (inside == 0) return;
      // A GPU stores the whole chunk, also where a row of the tensor ends inside it.
      read(shared, kChunkBytes, payload);
      write(global, payload);
      return;
    }
    payload.bytes.fill(std::byte{0});
    if (inside != 0) read(global, inside, payload);
    if (type_of(map.element) == Type::TF32) round_to_tf32(payload);
    for (uint32_t offset = inside; map.fill == TensorMap::Fill::NaN && offset < kChunkBytes;
         offset += sizeof kNanFill)
      std::memcpy(&payload.bytes[offset], &kNanFill, sizeof kNanFill);
    write(shared, payload);
  }

  std::optional<uint64_t> copy_box() {
    const uint64_t map_address = stores_box() ? destination_ : source_;
    const std::optional<TensorMap> map = read_tensor_map(warp_, lane_, pc_, map_address);
    if (!map) return std::nullopt;
    mode_.type = type_of(map->element);
    mode_.flush = map->element == Element::F32Ftz;
    if (const std::string reason = why_unfit(*map); !reason.empty()) {
      report_invalid_map(warp_, lane_, pc_, map_address, reason);
      return std::nullopt;
    }
    const uint64_t tile = stores_box() ? source_ : destination_;
    check_start(*map, tile);

    const int64_t size = map->element_bytes();
    const int64_t row_bytes = map->count(0) * size;
    const uint64_t pitch = std::max<uint64_t>(row_bytes, map->swizzle_bytes());
    const int64_t tensor_row_bytes = static_cast<int64_t>(map->extents[0]) * size;
    for (uint64_t row = 0; row < map->box_bytes() / row_bytes; ++row) {
      const std::optional<uint64_t> start = row_address(*map, row);
      for (int64_t offset = 0; offset < row_bytes; offset += kChunkBytes) {
        const int64_t position = coordinate(0) * size + offset;
        const int64_t inside =
            !start || position < 0 ? 0 : std::clamp<int64_t>(tensor_row_bytes - position, 0, kChunkBytes);
        copy_chunk(*map, swizzled(tile + row * pitch + offset, map->swizzle_bytes()),
                   start.value_or(0) + position, static_cast<uint32_t>(inside));
      }
    }
    return map->box_bytes();
  }

  Warp& warp_;
  const BulkCopy& copy_;
  Pc pc_;
  int lane_;
  Mode mode_;
  Space space_;
  uint64_t source_;
  uint64_t destination_;
  uint64_t barrier_;
  Channel reads_ = Channel::BulkRead;
  Channel writes_ = Channel::BulkWrite;
};

bool have_equal_operands(const Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int i = 0; i < instruction.input_count; ++i) {
    const Register& row = warp.registers[instruction.in[i]];
    for (int lane : Lanes{lanes}) {
      if (row[lane] != row[first_lane(lanes)]) return false;
    }
  }
  return true;
}

void copy_in_bulk(Warp& warp, const Instruction& instruction, Mask lanes) {
  const BulkCopy& copy = warp.grid.program.bulk_copies[instruction.target];
  const Row blocks = copy.blocks;
  // CUTLASS has a whole warp issue one store.
  if (copy.barrier == kNoRow && !copy.reduces && have_equal_operands(warp, instruction, lanes))
    lanes = bit(first_lane(lanes));
  for (int lane : Lanes{lanes}) {
    if (blocks == kNoRow) {
      Transfer(warp, instruction, lane, std::nullopt).run();
      continue;
    }
    for (int rank : Lanes{static_cast<uint16_t>(warp.registers[blocks][lane])})
      Transfer(warp, instruction, lane, rank).run();
  }
}

/// 0 unless the copy is of a tensor.
uint32_t take_rank(Decoder& d) {
  if (!d.take("tensor")) return 0;
  d.take("tile");
  return 1 + d.take_one({"1d", "2d", "3d", "4d", "5d"});
}

/// Only fills the cache, but its map must be valid too.
void decode_prefetch(Decoder& d, uint32_t rank) {
  d.require(d.take("L2") && d.take("global"));
  std::vector<Row> coordinates;
  if (rank == 0) {
    d.extra_address(Space::Global);
    d.input(Type::U32);
    d.instruction.run = do_nothing;
  } else {
    d.instruction.target = d.tensor_address(rank, coordinates);
    d.instruction.run = [](Warp& warp, const Instruction& instruction, Mask lanes) {
      for (int lane : Lanes{lanes})
        read_tensor_map(warp, lane, warp.grid.program.pc_of(instruction),
                        warp.registers[instruction.target][lane]);
    };
  }
  if (d.take_cache_hints()) d.next_operand();
}

void take_reduction(Decoder& d, bool of_tensor) {
  Mode& mode = d.instruction.mode;
  mode.variant = d.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor"});
  if (of_tensor) return;
  mode.type = d.take_type();
  if (is_half(mode.type) && mode.variant == Add) d.require(d.take("noftz"));
  d.require(can_reduce(mode));
}

bool is_shared(Space space) { return space == Space::Shared || space == Space::ClusterShared; }

}  // namespace

void decode_bulk_copy(Decoder& d) {
  Instruction& instruction = d.instruction;
  instruction.flow = Flow::Use;
  const uint32_t rank = take_rank(d);
  if (d.take("prefetch")) return decode_prefetch(d, rank);

  BulkCopy copy;
  const Space to = instruction.space = d.take_space().value_or(Space::Generic);
  const Space from = copy.source_space = d.take_space().value_or(Space::Generic);
  const bool loads = is_shared(to) && from == Space::Global;
  const bool stores = to == Space::Global && from == Space::Shared;
  d.require(loads || stores || (rank == 0 && to == Space::ClusterShared && from == Space::Shared));
  d.require(d.take(stores ? "bulk_group" : "mbarrier::complete_tx::bytes"));
  copy.reduces = !loads && d.take("reduce");
  if (copy.reduces) take_reduction(d, rank != 0);

  copy.destination = rank != 0 && stores ? d.tensor_address(rank, copy.coordinates) : d.extra_address(to);
  copy.source = rank != 0 && loads ? d.tensor_address(rank, copy.coordinates) : d.extra_address(from);
  if (rank == 0) copy.size = d.input(Type::U32);
  if (!stores) copy.barrier = d.extra_address(to);
  if (loads && to == Space::ClusterShared && d.take("multicast::cluster")) copy.blocks = d.input(Type::B16);
  if (d.take_cache_hints()) d.next_operand();

  std::vector<BulkCopy>& copies = d.symbols.program().bulk_copies;
  instruction.target = static_cast<uint32_t>(copies.size());
  copies.push_back(std::move(copy));
  instruction.run = copy_in_bulk;
}

}  // namespace surefuse::sim
