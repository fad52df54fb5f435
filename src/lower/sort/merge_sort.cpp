// The kernels of a merge sort: one that sorts tiles, and one that merges pairs of sorted runs.
#include <bit>

#include "lower/sort/sort_builder.h"

namespace surefuse::lower {
namespace {

using schedule::kKeysOfThread;

// A search in global memory waits for each round, so half a warp takes four bits at once.
constexpr int kBitsInRound = 4;
constexpr int kWays = 1 << kBitsInRound;

int log2_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

class MergeSort : public SortBuilder {
 public:
  using SortBuilder::SortBuilder;

  void build() {
    const bool merges = p_.pass == plan::SortPass::Merge;
    if (context.target.is_gpu()) return merges ? merge_in_block() : sort_in_block();
    merges ? merge_in_thread() : sort_in_thread();
  }

 private:
  /// Past the row's end it computes the last key again, since loads without masks are issued together.
  Key key_or_padding(const Expr& row, const Expr& element) {
    return order_.or_greatest({length() - 1 - element},
                              compute(operands, row, graph::minimum(element, length() - 1)));
  }

  Expr shifted_left(const Expr& number, const Expr& bits) {
    const Value given = value(number);
    return indexer.variable(builder.apply(Op::ShiftLeft, {given, value(bits)}));
  }

  /// Where a position lies in the merge of two runs, whose length is a power of two.
  Expr rank_in_pair(const Expr& position, const Expr& run) {
    const Value given = value(position);
    const Value in_run = value(run - 1);
    return indexer.variable(builder.apply(Op::And, {given, builder.apply(Op::Or, {in_run, value(run)})}));
  }

  /// The pair of runs from `start` on, in an array that ends at `end`. Only `kept` of each are of interest.
  RunPair runs_at(KeyAt at, const Expr& start, const Expr& run, const Expr& kept, const Expr& end) {
    const Expr left = named(graph::minimum(run, end - start));
    const Expr right = named(start + left);
    return {std::move(at), start, named(graph::minimum(left, kept)), right,
            named(graph::minimum(end - right, kept))};
  }

  /// Each key holds its position, so it does not matter which thread starts with it.
  std::vector<Key> sorted_in_registers(const Expr& row, const Expr& first, int stride) {
    const KeyArray fresh(*this, order_.parts(), "fresh", kKeysOfThread);
    unrolled(kKeysOfThread, [&](const Expr& i) { fresh.set(i, key_or_padding(row, first + i * stride)); });
    std::vector<Key> keys(kKeysOfThread);
    for (int i = 0; i < kKeysOfThread; ++i) keys[i] = fresh.get(i);
    return order_.sorted(std::move(keys));
  }

  void share(const KeyArray& own, const KeyArray& shared, const Expr& thread) {
    unrolled(kKeysOfThread, [&](const Expr& i) { shared.set(thread * kKeysOfThread + i, own.get(i)); });
    barrier();
  }

  void take_from_merge(const RunPair& runs, const Expr& rank, const Expr& search_rounds,
                       const KeyArray& own) {
    order_.merge(after(runs, rank, order_.split(runs, rank, search_rounds)), kKeysOfThread, true,
                 own.writer());
  }

  /// Neighbouring threads take neighbouring results.
  void store_tiles(const KeyArray& shared, const Expr& thread) {
    const int slots = p_.tiles_per_block * p_.kept;
    unrolled(std::max(slots / p_.threads, 1), [&](const Expr& i) {
      const auto [in_block, rank] = divide(named(i * p_.threads + thread), p_.kept);
      const Expr number = block_index() * p_.tiles_per_block + in_block;
      const Tile tile = tile_at(number);
      Guards conditions{results() - 1 - tile.start - rank};
      if (p_.tiles_per_block > 1) conditions.push_back(tiles() - 1 - number);
      if (slots < p_.threads) conditions.push_back(slots - 1 - thread);
      builder.branch(indexer.mask(conditions),
                     [&, place = in_block * p_.tile + rank, rank = tile.start + rank] {
                       store_results(tile.row, rank, shared.get(place));
                     });
    });
  }

  KeyArray shared_keys() {
    return {*this, order_.parts(), "keys", std::int64_t{p_.threads} * kKeysOfThread, ir::Space::Shared};
  }

  /// Each thread sorts its keys, and then takes its share of ever longer merges in shared memory.
  void sort_in_block() {
    const Expr thread = thread_among(0, p_.threads);
    const int workers = p_.tile / kKeysOfThread;
    const auto [in_block, worker] = divide(thread, workers, p_.tiles_per_block);
    const Tile tile = tile_at(graph::minimum(block_index() * p_.tiles_per_block + in_block, tiles() - 1));
    const KeyArray shared = shared_keys();
    const KeyArray own(*this, order_.parts(), "own", kKeysOfThread);
    const std::vector<Key> keys = sorted_in_registers(tile.row, tile.start + worker, workers);
    for (int i = 0; i < kKeysOfThread; ++i) own.set(i, keys[i]);

    loop(log2_of(workers), "doubling", [&](const Expr& doubling) {
      share(own, shared, thread);
      const Expr run = shifted_left(kKeysOfThread, doubling);
      const Expr rank = rank_in_pair(thread * kKeysOfThread, run);
      const Expr start = named(thread * kKeysOfThread - rank);
      const Expr kept = p_.kept < p_.tile ? named(graph::minimum(run, p_.kept)) : run;
      const Expr rounds = graph::minimum(doubling + log2_of(kKeysOfThread), log2_of(p_.kept)) + 1;
      when(p_.kept < p_.tile ? p_.kept - 1 - rank : 0, [&] {
        take_from_merge({shared.reader(), start, kept, start + run, kept}, rank, rounds, own);
      });
      barrier();
    });
    share(own, shared, thread);
    store_tiles(shared, thread);
  }

  /// The runs that a tile of the merge takes from, and the rank of its first key.
  std::pair<RunPair, Expr> runs_of(const Tile& tile) {
    const Expr rank = rank_in_pair(tile.start, p_.run);
    const KeyAt at = [this, row = tile.row](const Expr& element) { return compute(operands, row, element); };
    return {runs_at(at, named(tile.start - rank), p_.run, p_.run, length()), rank};
  }

  /// The first wave finds the tile's part of each run. The block fetches both, and merges them in shared
  /// memory.
  void merge_in_block() {
    const Expr thread = thread_among(0, p_.threads);
    const auto [runs, first] = runs_of(tile_at(block_index()));
    const Expr count = named(graph::minimum(runs.left_length + runs.right_length - first, p_.tile));
    const KeyArray shared = shared_keys();
    const KeyArray splits(*this, {indexer.dtype()}, "splits", 2, ir::Space::Shared);

    const Expr side = context.thread_bits(kWays);
    const Value all_rounds = value(graph::ceil_div(p_.run_bits, kBitsInRound));
    const Value is_in_first_wave = indexer.mask({context.target.wave_size - 1 - thread});
    const Expr rounds = indexer.variable(builder.where(is_in_first_wave, all_rounds, value(0)));
    const Expr split = order_.split(runs, named(first + side * count), rounds, kWays);
    when(context.is_first_thread(kWays), [&] { splits.set(side, {value(split)}); });
    barrier();
    const Expr skipped = indexer.variable(splits.get(0).front());
    const Expr from_left = named(indexer.variable(splits.get(1).front()) - skipped);
    const RunPair rest = after(runs, first, skipped);

    const KeyArray own(*this, order_.parts(), "own", kKeysOfThread);
    unrolled(kKeysOfThread, [&, &at = rest.at](const Expr& i) {
      const Expr slot = named(graph::minimum(i * p_.threads + thread, count - 1));
      const Value in_left = value(rest.left + slot);
      const Value in_right = value(rest.right + slot - from_left);
      own.set(i,
              at(indexer.variable(builder.where(indexer.mask({from_left - 1 - slot}), in_left, in_right))));
    });
    unrolled(kKeysOfThread, [&](const Expr& i) { shared.set(i * p_.threads + thread, own.get(i)); });
    barrier();
    take_from_merge({shared.reader(), 0, from_left, from_left, count - from_left},
                    named(graph::minimum(thread * kKeysOfThread, count)), log2_of(p_.tile), own);
    barrier();
    share(own, shared, thread);
    store_tiles(shared, thread);
  }

  /// The merges go back and forth between the two halves of an array.
  void sort_in_thread() {
    const Tile tile = tile_at(block_index());
    const Expr groups = named(graph::ceil_div(graph::minimum(length() - tile.start, p_.tile), kKeysOfThread));
    const KeyArray keys(*this, order_.parts(), "keys", std::int64_t{2} * p_.tile);
    loop(groups, "group", [&](const Expr& group) {
      const std::vector<Key> sorted = sorted_in_registers(tile.row, tile.start + group * kKeysOfThread, 1);
      for (int i = 0; i < kKeysOfThread; ++i) keys.set(group * kKeysOfThread + i, sorted[i]);
    });
    const int doublings = log2_of(p_.tile / kKeysOfThread);
    const auto half = [&](const Expr& number) { return named(graph::floor_mod(number, 2) * p_.tile); };
    loop(doublings, "doubling", [&](const Expr& doubling) {
      const Expr run = shifted_left(kKeysOfThread, doubling);
      const Value last_group = value(groups - 1);
      const Expr last_pair =
          indexer.variable(builder.apply(Op::ShiftRight, {last_group, value(doubling + 1)}));
      loop(last_pair + 1, "pair", [&](const Expr& pair) {
        const Expr start = named(2 * pair * run);
        const Expr from = half(doubling);
        const Expr to = half(doubling + 1);
        const RunPair runs = runs_at(keys.reader(), from + start, run, named(graph::minimum(run, p_.kept)),
                                     from + groups * kKeysOfThread);
        order_.merge(runs, graph::minimum(runs.left_length + runs.right_length, p_.kept), false,
                     [&](const Expr& rank, const Key& key) { keys.set(to + start + rank, key); });
      });
    });
    loop(graph::minimum(results() - tile.start, p_.tile), "rank", [&](const Expr& rank) {
      store_results(tile.row, tile.start + rank, keys.get(half(doublings) + rank));
    });
  }

  void merge_in_thread() {
    const Tile tile = tile_at(block_index());
    const auto [runs, first] = runs_of(tile);
    order_.merge(after(runs, first, order_.split(runs, first, p_.run_bits)),
                 graph::minimum(results() - tile.start, p_.tile), false,
                 [&](const Expr& rank, const Key& key) { store_results(tile.row, tile.start + rank, key); });
  }

  const schedule::SortParameters& p_ = parameters;
  const KeyOrder order_{*this, dtypes_of(operands)};
};

}  // namespace

LoweredKernel build_merge_sort(Context& context, const schedule::SortParameters& parameters) {
  MergeSort sort(context, parameters);
  sort.build();
  return sort.finish();
}

}  // namespace surefuse::lower
