// A scan with look-back takes one pass over a long row: each block scans a segment in shared memory, posts
// its total on a board in global memory, and adds those that earlier blocks have posted. A kernel before
// clears the board.
#pragma once

#include <optional>
#include <vector>

#include "fuse/fuse.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// Each block has a cache line of the board to itself, since many others poll it.
constexpr std::int64_t kWordsInBoardLine = 16;

/// The distance between two threads' pieces in shared memory. A spare vector puts them in different banks.
std::int64_t piece_pitch(const fuse::Node& scan);

/// The number of the line of the block that runs the scan, over the axes of its block loops.
Expr board_line(const Schedule& schedule, NodeId scan);

/// If the schedule's scan looks back, gives it a board, and returns the group that clears that.
std::optional<Group> add_board(Schedule& schedule, std::vector<fuse::Intermediate>& temporaries);

}  // namespace surefuse::schedule
