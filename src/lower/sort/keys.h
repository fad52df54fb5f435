// What every kernel of a merge sort is written with: keys of one or two integers, arrays of them, and the
// merge of two sorted runs.
#pragma once

#include <functional>
#include <vector>

#include "lower/tiles/tile_builder.h"

namespace surefuse::lower {

/// Its parts, the most significant first.
using Key = State;
using KeyAt = std::function<Key(const Expr&)>;
using TakeKey = std::function<void(const Expr&, const Key&)>;

/// In shared memory, or a thread's own.
class KeyArray {
 public:
  KeyArray(TileBuilder& tiles, const std::vector<DType>& parts, const char* name, std::int64_t count,
           ir::Space space = ir::Space::Registers);

  Key get(const Expr& index) const;
  void set(const Expr& index, const Key& key) const;
  KeyAt reader() const;
  TakeKey writer() const;

 private:
  Value skewed(const Expr& index, DType dtype) const;

  TileBuilder& tiles_;
  std::vector<DType> parts_;
  std::vector<Registers> own_;
  std::vector<int> shared_;
};

/// Two sorted runs of one array, whose first key may always be read.
struct RunPair {
  KeyAt at;
  Expr left;
  Expr left_length;
  Expr right;
  Expr right_length;
};

class KeyOrder {
 public:
  KeyOrder(TileBuilder& tiles, std::vector<DType> parts);

  const std::vector<DType>& parts() const { return parts_; }
  /// The key, or where a condition fails one that no key is above.
  Key or_greatest(const Guards& conditions, const Key& key) const;

  /// By Batcher's network, for a power of two.
  std::vector<Key> sorted(std::vector<Key> keys) const;

  /// How many of the first `rank` keys of the merge come from the left run: the merge path. Each round
  /// narrows it down to one of `ways` parts. With more than two, so many neighbouring threads must ask
  /// together.
  Expr split(const RunPair& runs, const Expr& rank, const Expr& rounds, int ways = 2) const;

  /// Hands over the first `count` keys of the merge, and the greatest key once both runs have ended.
  void merge(const RunPair& runs, const Expr& count, bool is_unrolled, const TakeKey& take) const;

 private:
  Value less(const Key& a, const Key& b) const;
  Value select(Value condition, Value then, Value otherwise) const;
  Key choose(Value condition, const Key& then, const Key& otherwise) const;
  /// The position if the mask is true, and otherwise one that may be read.
  Expr or_first(Value mask, const Expr& position) const;

  TileBuilder& tiles_;
  Builder& builder_;
  Indexer& indexer_;
  std::vector<DType> parts_;
};

/// Without the runs' first `rank` keys, of which `from_left` are the left one's.
RunPair after(RunPair runs, const Expr& rank, const Expr& from_left);

}  // namespace surefuse::lower
