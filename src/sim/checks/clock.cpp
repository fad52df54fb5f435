#include "sim/checks/clock.h"

#include <algorithm>

namespace surefuse::sim {

/// Speaks for the `2^height` threads from `first` on. Levels with nothing to say are left out.
struct Clock::Node {
  uint64_t first;
  int height;
  Time floor;   ///< Holds for every thread in the range.
  Time latest;  ///< The largest time here or below.
  std::array<std::shared_ptr<const Node>, 2> halves;
};

namespace {

using Node = Clock::Node;
using Tree = std::shared_ptr<const Node>;
using Halves = std::array<Tree, 2>;

constexpr int kLaneBits = 5;
constexpr int kChannelShift = 32 + kLaneBits;

uint64_t first_thread(WarpId warp, Channel channel) {
  return static_cast<uint64_t>(channel) << kChannelShift | uint64_t{warp} << kLaneBits;
}

Tree make_node(uint64_t first, int height, Time floor, Halves halves = {}) {
  Time latest = floor;
  for (const Tree& half : halves) latest = std::max(latest, half ? half->latest : 0);
  return std::make_shared<const Node>(Node{first, height, floor, latest, std::move(halves)});
}

Mask lanes_in(uint64_t first, int height) {
  return height >= kLaneBits ? kAllLanes : static_cast<Mask>(low_bits(1U << height) << first % kWarpSize);
}

Tree tree_of_lanes(uint64_t first, int height, Mask lanes, Time time) {
  const Mask range = lanes_in(first, height);
  if ((lanes & range) == 0) return nullptr;
  if ((lanes & range) == range) return make_node(first, height, time);
  Tree lower = tree_of_lanes(first, height - 1, lanes, time);
  Tree upper = tree_of_lanes(first + (uint64_t{1} << (height - 1)), height - 1, lanes, time);
  if (lower && upper) return make_node(first, height, 0, {lower, upper});
  return lower ? lower : upper;
}

Tree joined(const Tree& a, const Tree& b) {
  if (!b || a == b) return a;
  if (!a) return b;
  if (a->height < b->height) return joined(b, a);
  const int height = 64 - std::countl_zero(a->first ^ b->first);
  if (height > a->height) {
    return make_node(a->first & ~low_bits(height), height, 0,
                     a->first < b->first ? Halves{a, b} : Halves{b, a});
  }
  if (a->floor >= b->latest) return a;
  Halves halves = a->halves;
  Time floor = a->floor;
  if (a->height > b->height) {
    Tree& half = halves[b->first >> (a->height - 1) & 1];
    half = joined(half, b);
  } else {
    if (b->floor >= a->latest) return b;
    floor = std::max(floor, b->floor);
    for (int side = 0; side < 2; ++side) halves[side] = joined(halves[side], b->halves[side]);
    if (floor == b->floor && halves == b->halves) return b;
  }
  return floor == a->floor && halves == a->halves ? a
                                                  : make_node(a->first, a->height, floor, std::move(halves));
}

Mask covered_below(const Node* node, uint64_t first, Time time) {
  if (!node || node->latest <= time || (node->first ^ first) >> std::max(node->height, kLaneBits) != 0)
    return 0;
  if (node->floor > time) return lanes_in(node->first, node->height);
  return covered_below(node->halves[0].get(), first, time) |
         covered_below(node->halves[1].get(), first, time);
}

Tree shifted(const Tree& tree, uint64_t distance) {
  if (!tree) return nullptr;
  return make_node(tree->first + distance, tree->height, tree->floor,
                   {shifted(tree->halves[0], distance), shifted(tree->halves[1], distance)});
}

}  // namespace

Clock Clock::of_lanes(WarpId warp, Mask lanes, Time time, Channel channel) {
  return time == 0 ? Clock() : Clock(tree_of_lanes(first_thread(warp, channel), kLaneBits, lanes, time));
}

Clock Clock::of_block(BlockId block, Time time) {
  constexpr int kHeight = kWarpIdBits + kLaneBits;
  return time == 0 ? Clock() : Clock(make_node(uint64_t{block} << kHeight, kHeight, time));
}

void Clock::join(const Clock& other) { root_ = joined(root_, other.root_); }

Mask Clock::covered(WarpId warp, Time time, Channel channel) const {
  return covered_below(root_.get(), first_thread(warp, channel), time);
}

Clock Clock::moved(Channel from, Channel to) const {
  const uint64_t first = first_thread(0, from);
  Tree tree = root_;
  while (tree && tree->height > kChannelShift) tree = tree->halves[first >> (tree->height - 1) & 1];
  if (!tree || (tree->first ^ first) >> kChannelShift != 0) return {};
  return Clock(shifted(tree, first_thread(0, to) - first));
}

}  // namespace surefuse::sim
