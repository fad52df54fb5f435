// A key and its position together are distinct, so any sort of those pairs is stable. They share one word if
// they fit. Every step is exact, so the sizes may choose the steps freely.
#include "plan/sorts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "graph/extreme.h"
#include "plan/passes.h"
#include "support/integers.h"

namespace surefuse::plan {
namespace {

using graph::Expr;
using graph::Node;
using graph::Op;
using graph::Value;
using graph::ValueId;

constexpr int kWordBits = 32;
// One block sorts this many keys in its shared memory.
constexpr std::int64_t kLongestTile = 4096;
// With fewer keys than fill the SMs, halving the tiles saves more time than another merge takes.
constexpr std::int64_t kKeysToFillGpu = 1 << 19;
// Narrowing a row down takes two more kernels.
constexpr std::int64_t kShortestNarrowedRow = 512;
constexpr std::int64_t kFewestNarrowedKeys = 1 << 20;
constexpr std::int64_t kLeastChunk = 4;
// Its counts are i32.
constexpr std::int64_t kLongestRadixRow = std::int64_t{1} << 30;

int bits_of(DType dtype) { return 8 * size_of(dtype); }

std::int64_t floor_power_of_two(std::int64_t a) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(a)));
}

/// Its results have this shape, and the dtypes of its first operands.
std::vector<Value> add_pass(Composition& in, SortPass pass, const std::vector<Value>& operands,
                            std::size_t results, const graph::Shape& shape, std::int64_t run = 0) {
  Node node{Op::SortPass, operands.front().dtype(), shape, {}, {static_cast<int>(pass)}, {}, {run}};
  for (const Value& operand : operands) node.operands.push_back(operand.id);
  const Value all = in.add(std::move(node));
  std::vector<Value> parts;
  parts.reserve(results);
  for (std::size_t i = 0; i < results; ++i)
    parts.push_back(in.add({Op::Result, operands[i].dtype(), shape, {all.id}, {static_cast<int>(i)}}));
  return parts;
}

/// Sorts tiles, and then merges pairs of runs until a row is one. The last pass stops after `count` keys.
std::vector<Value> merge_sort(Composition& in, std::vector<Value> parts, const Expr& count) {
  const graph::Shape shape = parts.front().shape();
  const std::int64_t length = in.value_of(shape.back());
  if (length == 1) return parts;
  const bool is_few = length > kLongestTile && in.value_of(graph::product(shape)) <= kKeysToFillGpu;
  const auto leaving = [&](std::int64_t run) {
    return run < length ? shape : with_extent(shape, static_cast<int>(shape.size()) - 1, count);
  };
  std::int64_t run = is_few ? kLongestTile / 2 : kLongestTile;
  parts = add_pass(in, SortPass::Tiles, parts, parts.size(), leaving(run), run);
  for (; run < length; run *= 2)
    parts = add_pass(in, SortPass::Merge, parts, parts.size(), leaving(2 * run), run);
  return parts;
}

/// By the signed number in `bits` of the first part, from bit `lowest` on. Equal ones keep their order.
std::vector<Value> radix_sort(Composition& in, std::vector<Value> parts, int lowest, int bits) {
  const graph::Shape shape = parts.front().shape();
  const int last = parts.front().rank() - 1;
  const Expr tiles = graph::ceil_div(shape.back(), kRadixTile);
  graph::Shape by_digit = with_extent(shape, last, kDigits);
  by_digit.push_back(tiles);
  for (int done = 0; done < bits; done += kDigitBits) {
    const Value rest = cast(binary(Op::ShiftRight, parts.front(), lowest + done), DType::I32);
    const Value digit = bits - done > kDigitBits ? binary(Op::And, rest, kDigits - 1) : rest + kDigits / 2;
    const Value counts =
        add_pass(in, SortPass::Count, {digit}, 1, with_extent(shape, last, kDigits * tiles)).front();
    const Value totals = reshape(scan(Op::Cumsum, reshape(counts, by_digit), last + 1), counts.shape());
    std::vector<Value> operands = parts;
    operands.insert(operands.end(), {digit, totals});
    parts = add_pass(in, SortPass::Distribute, operands, parts.size(), shape);
  }
  return parts;
}

/// By microseconds on an H200, where a pass over few keys takes as long as its launches do.
bool is_radix_faster(const Composition& in, const Keys& keys) {
  const std::int64_t length = in.value_of(keys.value.shape().back());
  if (length <= kRadixTile || length > kLongestRadixRow) return false;
  const double millions = 1e-6 * static_cast<double>(in.value_of(graph::product(keys.value.shape())));
  // Sorting the tiles takes as long as four merges.
  const double merges = 4 + std::ceil(std::log2(static_cast<double>(length) / kLongestTile));
  const auto digits = static_cast<double>(ceil_quotient(keys.bits, kDigitBits));
  return digits * (11 + 10 * millions) < merges * (3 + 6 * millions);
}

/// The positions are distinct in each row, and under `limit`. A radix sort needs them to ascend.
Sorted sort_pairs(Composition& in, const Keys& keys, Value positions, std::int64_t limit, const Expr& count,
                  bool by_radix) {
  const auto sort = [&](std::vector<Value> parts, int lowest) {
    parts = by_radix ? radix_sort(in, parts, lowest, keys.bits) : merge_sort(in, parts, count);
    for (Value& part : parts) part = part_of(part, part.rank() - 1, 0, count);
    return parts;
  };
  const int position_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(limit - 1)));
  if (keys.bits > kWordBits || position_bits >= kWordBits) {
    const Value narrow = cast(positions, position_bits < kWordBits ? DType::I32 : DType::I64);
    const std::vector<Value> parts = sort({keys.value, expand(narrow, keys.value.shape())}, 0);
    return {parts[0], parts[1]};
  }
  const bool is_one_word = keys.bits + position_bits <= kWordBits;
  const Value high = cast(keys.value, is_one_word ? DType::I32 : DType::I64);
  const Value low = cast(positions, high.dtype());
  const int shift = is_one_word ? kWordBits - keys.bits : kWordBits;
  const Value sorted = sort({binary(Op::Or, binary(Op::ShiftLeft, high, shift), low)}, shift).front();
  const Value in_order = cast(binary(Op::ShiftRight, sorted, shift), DType::I32);
  const Value low_bits = integer_like(sorted, (std::int64_t{1} << shift) - 1);
  return {in_order, cast(binary(Op::And, sorted, low_bits), DType::I32)};
}

/// The length of the chunks that a row is narrowed down to, or 0 to sort all of it. It balances the two sorts
/// that are left, but keeps the second within a tile if it can.
std::int64_t choose_chunk(const Composition& in, const graph::Shape& shape, std::int64_t count,
                          Hardware hardware) {
  const std::int64_t length = in.value_of(shape.back());
  const bool is_worth_launches =
      hardware.is_cpu || length > kLongestTile || in.value_of(graph::product(shape)) >= kFewestNarrowedKeys;
  if (length < kShortestNarrowedRow || !is_worth_launches) return 0;
  const auto balanced = static_cast<std::int64_t>(std::sqrt(length / count));
  const std::int64_t chunk =
      floor_power_of_two(std::min(balanced, std::max(kLongestTile / count, 2 * kLeastChunk)));
  return chunk < kLeastChunk ? 0 : chunk;
}

DType integers_of(DType real) {
  return size_of(real) == 2 ? DType::I16 : size_of(real) == 4 ? DType::I32 : DType::I64;
}

Value infinity_of(DType real, Value like) {
  return integer_like(like, static_cast<std::int64_t>(graph::extreme(real, true).bits));
}

/// In the order of the values. A float's key is its signed magnitude, and that of every NaN follows
/// infinity's.
Keys keys_of(Value x) {
  const DType word = size_of(x.dtype()) > size_of(DType::I32) ? DType::I64 : DType::I32;
  if (!graph::is_float(x.dtype()))
    return {cast(x, word), bits_of(x.dtype()) + (x.dtype() == DType::U8 ? 1 : 0)};
  const Value bits = cast(bitcast(x, integers_of(x.dtype())), word);
  const Value magnitude =
      binary(Op::And, bits, integer_like(bits, graph::extreme(integers_of(x.dtype()), true).integer()));
  const Value capped = binary(Op::Minimum, magnitude, infinity_of(x.dtype(), bits) + 1.0);
  const Value is_negative = bits < 0.0;
  const Value negates =
      binary(Op::And, is_negative, binary(Op::LessEqual, capped, infinity_of(x.dtype(), bits)));
  return {where(negates, -capped, capped), bits_of(x.dtype())};
}

/// Only a zero or a NaN has bits that its key lacks, so all others spare a scattered read of `x`.
Value values_of(Value x, const Sorted& sorted) {
  if (!graph::is_float(x.dtype())) return cast(sorted.keys, x.dtype());
  const Value magnitude = unary(Op::Abs, sorted.keys);
  const Value sign = integer_like(magnitude, graph::extreme(integers_of(x.dtype()), false).integer());
  const Value negated = binary(Op::Or, magnitude, sign);
  const Value bits = where(sorted.keys < 0.0, negated, magnitude);
  const Value decoded = bitcast(cast(bits, integers_of(x.dtype())), x.dtype());
  const Value is_zero = binary(Op::Equal, magnitude, 0.0);
  const Value is_unclear = binary(Op::Or, is_zero, infinity_of(x.dtype(), magnitude) < magnitude);
  const Value position = where(is_unclear, sorted.positions, integer_like(sorted.positions, 0));
  return where(is_unclear, take(x, x.rank() - 1, position), decoded);
}

std::vector<Value> decompose(Composition& in, const Node& sort, Hardware hardware) {
  const int axis = sort.axes[0];
  const int last = static_cast<int>(sort.shape.size()) - 1;
  if (in.value_of(graph::product(sort.shape)) == 0) {
    const Value values = expand(constant(in.builder, {sort.dtype, 0}), sort.shape);
    return {values, expand(constant(in.builder, {DType::I64, 0}), sort.shape)};
  }
  const auto in_direction = [&](Value keys) { return sort.axes[1] != 0 ? unary(Op::Not, keys) : keys; };
  const Value x = move_axis(in.operand(sort.operands[0]), axis, last);
  const Keys keys = keys_of(x);
  const Sorted sorted = sort_keys(in, {in_direction(keys.value), keys.bits}, sort.shape[axis], hardware);
  const Value values = move_axis(values_of(x, {in_direction(sorted.keys), sorted.positions}), last, axis);
  return {values, move_axis(cast(sorted.positions, DType::I64), last, axis)};
}

}  // namespace

/// The `count` least keys of a row lie in the `count` chunks with the least minima, so only those are sorted.
Sorted sort_keys(Composition& in, const Keys& keys, const Expr& count, Hardware hardware) {
  graph::Shape shape = keys.value.shape();
  const int last = keys.value.rank() - 1;
  const Expr length = shape.back();
  const std::int64_t chunk = choose_chunk(in, shape, in.value_of(count), hardware);
  if (chunk == 0) {
    const bool by_radix = hardware.has_radix_sort && is_radix_faster(in, keys);
    return sort_pairs(in, keys, iota(in.builder, length), in.value_of(length), count, by_radix);
  }

  const Expr chunks = graph::ceil_div(length, chunk);
  const Value greatest =
      integer_like(keys.value, std::numeric_limits<std::int64_t>::max() >> (64 - keys.bits));
  const Value padded = filled_up(keys.value, last, chunks * chunk, greatest);
  shape.insert(shape.end() - 1, chunks);
  shape.back() = chunk;
  const Value minima = reduce(Op::Min, reshape(padded, shape), {last + 1}, false);
  const Value chosen = cast(sort_keys(in, {minima, keys.bits}, count, hardware).positions, DType::I64);
  const Value starts = unsqueeze(chosen, last + 1) * static_cast<double>(chunk);
  const Value positions =
      reshape(starts + iota(in.builder, chunk), with_extent(padded.shape(), last, count * chunk));
  return sort_pairs(in, {take(padded, last, positions), keys.bits}, positions, in.value_of(chunks * chunk),
                    count, false);
}

Rewritten decompose_sorts(const Rewritten& source, std::span<const std::int64_t> symbols,
                          const Target& target, const MathOptions& math) {
  Rewriter out(source);
  std::map<ValueId, std::vector<ValueId>> results;
  return out.run([&](ValueId id, Node node) {
    if (node.op == Op::Result && results.contains(source.program[id].operands[0]))
      return results.at(source.program[id].operands[0])[node.axes[0]];
    if (node.op != Op::Sort) return out.add(std::move(node));
    Composition in(out, source.program, symbols);
    return (results[id] = in.finish(decompose(in, node, {target, math}))).front();
  });
}

}  // namespace surefuse::plan
