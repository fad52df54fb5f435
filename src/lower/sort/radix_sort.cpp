// The two kernels that a radix sort takes for each digit. A block has a tile of keys, and a thread for each
// digit. Past the end of a row it sees the greatest digit, which puts those places behind all others.
#include "lower/sort/sort_builder.h"
#include "schedule/product/parameters.h"

namespace surefuse::lower {
namespace {

using plan::kDigits;
using schedule::kWarpThreads;

constexpr int kKeysOfThread = plan::kRadixTile / kDigits;
constexpr int kWarps = kDigits / kWarpThreads;
// With more, a thread's keys would not fit in its registers.
constexpr int kResidentBlocks = 3;

class RadixSort : public SortBuilder {
 public:
  using SortBuilder::SortBuilder;

  void count() {
    const int counts = add_shared("counts", DType::I32, kDigits);
    const KeyArray digits(*this, {DType::I32}, "digits", kKeysOfThread);
    unrolled(kKeysOfThread,
             [&](const Expr& i) { digits.set(i, {digit_at(operands, i * kDigits + thread_)}); });
    write(counts, thread_, constant(0));
    barrier();
    unrolled(kKeysOfThread, [&](const Expr& i) {
      const Value digit = value(as_index(digits.get(i).front()));
      builder.effect({.opcode = ir::Opcode::Store,
                      .operands = {constant(1), digit, kNone},
                      .op = Op::Add,
                      .buffer = counts});
    });
    barrier();
    store_results(tile_.row, place_in_table(), {read(counts, thread_)});
  }

  /// The tile is put in order in shared memory first, so that keys with one digit are stored together.
  void distribute() {
    const std::span<const NodeId> parts = operands.first(operands.size() - 2);
    builder.kernel().resident_blocks = kResidentBlocks + 1 - static_cast<int>(parts.size());
    const std::span<const NodeId> of_digit = operands.subspan(parts.size(), 1);
    const int places = add_shared("places", DType::I32, std::int64_t{kWarps} * kDigits);
    const Expr own_places = context.thread_bits(kDigits - kWarpThreads) * kDigits;
    const KeyArray keys(*this, dtypes_of(parts), "keys", kKeysOfThread);
    const Registers marks(context, "rank_and_digit", {DType::I32}, kKeysOfThread);
    unrolled(kKeysOfThread, [&](const Expr& i) {
      keys.set(i, compute(parts, tile_.row, within_row(position_of(i))));
      marks.set(i, digit_at(of_digit, position_of(i)));
    });
    const Value up_to_tile = compute(operands.last(1), tile_.row, place_in_table()).front();
    const Value in_row = compute(operands.last(1), tile_.row, (thread_ + 1) * tiles_in_row() - 1).front();
    unrolled(kWarps, [&](const Expr& warp) { write(places, warp * kDigits + thread_, constant(0)); });
    barrier();
    unrolled(kKeysOfThread, [&](const Expr& i) {
      const Value digit = marks.get(i);
      const Value rank = builder.effect({.opcode = ir::Opcode::Call,
                                         .operands = {address(places, own_places), digit},
                                         .name = "rank",
                                         .helper = "rank_in_warp"});
      marks.set(i, builder.apply(Op::Add, {builder.apply(Op::Mul, {rank, constant(kDigits)}), digit}));
    });
    barrier();
    const int moves = place_digits(places, up_to_tile, in_row);

    const KeyArray in_order(*this, dtypes_of(parts), "in_order", plan::kRadixTile, ir::Space::Shared);
    const int digits = add_shared("digits", DType::U8, plan::kRadixTile);
    unrolled(kKeysOfThread, [&](const Expr& i) {
      const auto [rank, digit] = divide(as_index(marks.get(i)), kDigits);
      const Expr place = named(as_index(read(places, own_places + digit)) + rank);
      in_order.set(place, keys.get(i));
      write(digits, place, builder.cast(value(digit), DType::U8));
    });
    barrier();
    unrolled(kKeysOfThread, [&](const Expr& i) {
      const Expr place = i * kDigits + thread_;
      const Expr rank = named(as_index(read(moves, as_index(read(digits, place)))) + place);
      const Key key = in_order.get(place);
      when(length() - 1 - rank, [&] { store_results(tile_.row, rank, key); });
    });
  }

 private:
  void write(int shared, const Expr& index, Value element) { context.store(shared, {value(index)}, element); }
  Value read(int shared, const Expr& index) {
    return builder.effect({.opcode = ir::Opcode::Load,
                           .type = {builder.kernel().buffers[shared].dtype},
                           .operands = {value(index), kNone},
                           .buffer = shared});
  }

  /// A warp has consecutive keys, and takes them in order.
  Expr position_of(const Expr& i) {
    const Expr warp = context.thread_bits(kDigits - kWarpThreads);
    return (warp * kKeysOfThread + i) * kWarpThreads + context.thread_bits(kWarpThreads - 1);
  }
  Expr within_row(const Expr& position) const { return graph::minimum(tile_.start + position, length() - 1); }
  Expr place_in_table() const {
    return thread_ * tiles_in_row() + graph::floor_div(tile_.start, plan::kRadixTile);
  }

  Value digit_at(std::span<const NodeId> digit, const Expr& position) {
    const Value found = compute(digit, tile_.row, within_row(position)).front();
    const Value is_inside = indexer.mask({length() - 1 - tile_.start - position});
    return builder.where(is_inside, found, constant(kDigits - 1));
  }

  /// For each thread, the sums over the threads before it.
  Key sums_before(const Key& own) {
    const KeyArray of_warps(*this, std::vector(own.size(), DType::I32), "of_warps", kWarps,
                            ir::Space::Shared);
    Key before(own.size(), constant(0));
    Key total = own;
    const auto add_if = [&](Value is_later, std::size_t part, Value earlier) {
      before[part] = builder.where(is_later, builder.apply(Op::Add, {before[part], earlier}), before[part]);
    };
    for (int bit = 1; bit < kWarpThreads; bit *= 2) {
      for (std::size_t part = 0; part < own.size(); ++part) {
        const Value other = builder.effect({ir::Opcode::Shuffle, {DType::I32}, {total[part], constant(bit)}});
        add_if(indexer.mask({context.thread_bits(bit) - 1}), part, other);
        total[part] = builder.apply(Op::Add, {total[part], other});
      }
    }
    const Expr warp = context.thread_bits(kDigits - kWarpThreads);
    when(context.is_first_thread(kDigits - kWarpThreads), [&] { of_warps.set(warp, total); });
    barrier();
    for (int earlier = 0; earlier + 1 < kWarps; ++earlier) {
      const Key other = of_warps.get(earlier);
      for (std::size_t part = 0; part < own.size(); ++part)
        add_if(indexer.mask({warp - 1 - earlier}), part, other[part]);
    }
    return before;
  }

  /// Turns each warp's count of each digit into where in the tile those keys go. Returns a shared array that
  /// has, for each digit, how much further on they go in the row.
  int place_digits(int places, Value up_to_tile, Value in_row) {
    std::vector<Value> before_warp{constant(0)};
    for (int warp = 0; warp < kWarps; ++warp)
      before_warp.push_back(
          builder.apply(Op::Add, {before_warp.back(), read(places, warp * kDigits + thread_)}));
    const Value in_tile = before_warp.back();
    const Key lesser = sums_before({in_tile, in_row});
    for (int warp = 0; warp < kWarps; ++warp)
      write(places, warp * kDigits + thread_, builder.apply(Op::Add, {lesser[0], before_warp[warp]}));
    const int moves = add_shared("moves", DType::I32, kDigits);
    const Value before_tile = builder.apply(Op::Sub, {up_to_tile, in_tile});
    write(moves, thread_,
          builder.apply(Op::Add, {builder.apply(Op::Sub, {lesser[1], lesser[0]}), before_tile}));
    barrier();
    return moves;
  }

  const Expr thread_ = thread_among(0, kDigits);
  const Tile tile_ = tile_at(block_index());
};

}  // namespace

LoweredKernel build_radix_sort(Context& context, const schedule::SortParameters& parameters) {
  RadixSort sort(context, parameters);
  parameters.pass == plan::SortPass::Count ? sort.count() : sort.distribute();
  return sort.finish();
}

}  // namespace surefuse::lower
