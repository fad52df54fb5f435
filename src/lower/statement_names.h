// The names of signals and tile statements, which are also those of their device helpers.
#pragma once

#include <iterator>
#include <string_view>

#include "lower/kernel.h"

namespace surefuse::ir {

struct TileOpFacts {
  std::string_view name;
  int constants = 0;  // how many of its first operands are
};

// clang-format off
inline constexpr TileOpFacts kTileOps[] = {
    {"warp_index"}, {"elect"}, {"warp_minimum"}, {"warp_maximum"}, {"set_registers", 2},
    {"init_barriers", 2}, {"publish_barriers"}, {"await_phase"}, {"expect_bytes"}, {"arrive"}, {"arrive_after_copies"},
    {"arrive_as_warp", 1},
    {"prefetch_map"}, {"prefetch_line"}, {"copy_box", 1}, {"fence_proxy"},
    {"multiply", 3}, {"multiply_registers"}, {"transpose_quads"}, {"await_products", 1}, {"scan_segment", 4},
    {"multiply_panel", 3}, {"transpose_words", 1}, {"multiply_row", 1}};
inline constexpr std::string_view kSignals[] = {
    "await_copies", "cluster_arrive", "cluster_wait", "launch_dependents", "await_dependencies"};
// clang-format on
static_assert(std::size(kTileOps) == static_cast<int>(TileOp::MultiplyRow) + 1);

inline std::string_view name_of(TileOp op) { return kTileOps[static_cast<int>(op)].name; }
inline std::string_view name_of(Signal signal) { return kSignals[static_cast<int>(signal)]; }
inline int count_constants(TileOp op) { return kTileOps[static_cast<int>(op)].constants; }
inline bool has_result(TileOp op) { return op <= TileOp::WarpMaximum; }

}  // namespace surefuse::ir
