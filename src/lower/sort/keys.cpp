#include "lower/sort/keys.h"

#include "graph/extreme.h"

namespace surefuse::lower {
namespace {

constexpr int kBytesInBanks = 128;

}  // namespace

KeyArray::KeyArray(TileBuilder& tiles, const std::vector<DType>& parts, const char* name, std::int64_t count,
                   ir::Space space)
    : tiles_(tiles), parts_(parts) {
  for (const DType dtype : parts) {
    if (space == ir::Space::Shared) {
      shared_.push_back(tiles.add_shared(name, dtype, count + count * size_of(dtype) / kBytesInBanks));
    } else {
      own_.emplace_back(tiles.context, name, ir::Type{dtype}, count);
    }
  }
}

/// With a gap after each row of banks, threads that are a few keys apart meet different ones.
Value KeyArray::skewed(const Expr& index, DType dtype) const {
  const Value position = tiles_.value(index);
  const Value row = tiles_.builder.quotient(position, tiles_.value(kBytesInBanks / size_of(dtype)));
  return tiles_.builder.apply(Op::Add, {position, row});
}

Key KeyArray::get(const Expr& index) const {
  Key key;
  for (const Registers& part : own_) key.push_back(part.get(index));
  for (std::size_t i = 0; i < shared_.size(); ++i) {
    key.push_back(tiles_.builder.effect({.opcode = ir::Opcode::Load,
                                         .type = {parts_[i]},
                                         .operands = {skewed(index, parts_[i]), kNone},
                                         .buffer = shared_[i]}));
  }
  return key;
}

void KeyArray::set(const Expr& index, const Key& key) const {
  for (std::size_t i = 0; i < own_.size(); ++i) own_[i].set(index, key[i]);
  for (std::size_t i = 0; i < shared_.size(); ++i)
    tiles_.context.store(shared_[i], {skewed(index, parts_[i])}, key[i]);
}

KeyAt KeyArray::reader() const {
  return [this](const Expr& index) { return get(index); };
}

TakeKey KeyArray::writer() const {
  return [this](const Expr& index, const Key& key) { set(index, key); };
}

KeyOrder::KeyOrder(TileBuilder& tiles, std::vector<DType> parts)
    : tiles_(tiles), builder_(tiles.builder), indexer_(tiles.indexer), parts_(std::move(parts)) {}

Value KeyOrder::less(const Key& a, const Key& b) const {
  const Value is_less = builder_.apply(Op::Less, {a[0], b[0]});
  if (a.size() == 1) return is_less;
  const Value ties = builder_.apply(Op::Equal, {a[0], b[0]});
  return builder_.apply(Op::Or, {is_less, builder_.both(ties, builder_.apply(Op::Less, {a[1], b[1]}))});
}

/// A host compiler would make one branch of several choices, and no CPU can predict a comparison of keys.
Value KeyOrder::select(Value condition, Value then, Value otherwise) const {
  if (tiles_.context.target.is_gpu()) return builder_.where(condition, then, otherwise);
  const Value mask = builder_.apply(Op::Neg, {builder_.cast(condition, builder_.type_of(then).dtype)});
  const Value change = builder_.apply(Op::And, {builder_.apply(Op::Xor, {then, otherwise}), mask});
  return builder_.apply(Op::Xor, {otherwise, change});
}

Key KeyOrder::choose(Value condition, const Key& then, const Key& otherwise) const {
  Key chosen;
  for (std::size_t i = 0; i < then.size(); ++i) chosen.push_back(select(condition, then[i], otherwise[i]));
  return chosen;
}

Key KeyOrder::or_greatest(const Guards& conditions, const Key& key) const {
  Key greatest;
  const Value is_inside = indexer_.mask(conditions);
  for (const Value part : key) {
    const Value top = builder_.constant(graph::extreme(builder_.type_of(part).dtype, true));
    greatest.push_back(builder_.where(is_inside, part, top));
  }
  return greatest;
}

Expr KeyOrder::or_first(Value mask, const Expr& position) const {
  const Value given = tiles_.value(position);
  return indexer_.variable(builder_.where(mask, given, tiles_.value(0)));
}

std::vector<Key> KeyOrder::sorted(std::vector<Key> keys) const {
  const int count = static_cast<int>(keys.size());
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      for (int low = 0; low + gap < count; ++low) {
        const int high = low + gap;
        const bool is_compared = ((low & gap) == 0) == (gap == run) && low / (2 * run) == high / (2 * run);
        if (!is_compared) continue;
        const Value swaps = less(keys[high], keys[low]);
        const Key lesser = choose(swaps, keys[high], keys[low]);
        keys[high] = choose(swaps, keys[low], keys[high]);
        keys[low] = lesser;
      }
    }
  }
  return keys;
}

Expr KeyOrder::split(const RunPair& runs, const Expr& rank, const Expr& rounds, int ways) const {
  const Registers bounds(tiles_.context, "path", {indexer_.dtype()}, 2);
  bounds.set(0, tiles_.value(graph::maximum(rank - runs.right_length, 0)));
  bounds.set(1, tiles_.value(graph::minimum(rank, runs.left_length)));
  const int askers = ways == 2 ? 1 : ways;
  const Expr way = tiles_.context.thread_bits(askers - 1);
  tiles_.loop(rounds, "round", [&](const Expr&) {
    const Expr low = indexer_.variable(bounds.get(0));
    const Expr high = indexer_.variable(bounds.get(1));
    const Expr step = tiles_.named(graph::floor_div(tiles_.named(high - low), ways) + 1);
    const Expr probe = tiles_.named(low + (way + 1) * step - 1);
    const Value is_inside = indexer_.mask({high - 1 - probe});
    const Key left = runs.at(or_first(is_inside, runs.left + probe));
    const Key right = runs.at(or_first(is_inside, runs.right + rank - 1 - probe));
    const Value is_taken = builder_.both(is_inside, builder_.apply(Op::Not, {less(right, left)}));
    Value taken = builder_.cast(is_taken, DType::I32);
    for (int bit = 1; bit < askers; bit *= 2) {
      const Value other = builder_.effect({ir::Opcode::Shuffle, {DType::I32}, {taken, tiles_.constant(bit)}});
      taken = builder_.apply(Op::Add, {taken, other});
    }
    const Expr higher = tiles_.named(low + step * tiles_.as_index(taken));
    bounds.set(0, tiles_.value(higher));
    bounds.set(1, tiles_.value(graph::minimum(high, higher + step - 1)));
  });
  return indexer_.variable(bounds.get(0));
}

void KeyOrder::merge(const RunPair& runs, const Expr& count, bool is_unrolled, const TakeKey& take) const {
  const auto key_before = [&](const Expr& position, const Expr& end) {
    const Guards is_inside{end - 1 - position};
    return or_greatest(is_inside, runs.at(or_first(indexer_.mask(is_inside), position)));
  };
  const Expr left_end = tiles_.named(runs.left + runs.left_length);
  const Expr right_end = tiles_.named(runs.right + runs.right_length);
  const Registers positions(tiles_.context, "positions", {indexer_.dtype()}, 2);
  const KeyArray heads(tiles_, parts_, "heads", 2);
  positions.set(0, tiles_.value(runs.left));
  positions.set(1, tiles_.value(runs.right));
  heads.set(0, key_before(runs.left, left_end));
  heads.set(1, key_before(runs.right, right_end));

  const auto step = [&](const Expr& rank) {
    const Key left = heads.get(0);
    const Key right = heads.get(1);
    const Value at_left = positions.get(0);
    const Value at_right = positions.get(1);
    const Value takes_right = less(right, left);
    take(rank, choose(takes_right, right, left));
    const Expr next = tiles_.named(indexer_.variable(select(takes_right, at_right, at_left)) + 1);
    const Value end_of_left = tiles_.value(left_end);
    const Value end = select(takes_right, tiles_.value(right_end), end_of_left);
    const Key following = key_before(next, indexer_.variable(end));
    heads.set(0, choose(takes_right, left, following));
    heads.set(1, choose(takes_right, following, right));
    positions.set(0, select(takes_right, at_left, tiles_.value(next)));
    positions.set(1, select(takes_right, tiles_.value(next), at_right));
  };
  tiles_.loop(count, "rank", step, is_unrolled ? ir::kUnrollAll : 1);
}

RunPair after(RunPair runs, const Expr& rank, const Expr& from_left) {
  const Expr from_right = rank - from_left;
  return {std::move(runs.at), runs.left + from_left, runs.left_length - from_left, runs.right + from_right,
          runs.right_length - from_right};
}

}  // namespace surefuse::lower
