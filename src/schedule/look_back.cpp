#include "schedule/look_back.h"

#include <algorithm>
#include <utility>

#include "schedule/recipes.h"

namespace surefuse::schedule {

using Kind = fuse::Node::Kind;

std::int64_t piece_pitch(const fuse::Node& scan) { return scan.order.chunk + full_vector(scan.dtype); }

Expr board_line(const Schedule& schedule, NodeId scan) {
  Expr line;
  for (const Loop& loop : schedule.placements[scan].loops) {
    if (loop.parallel == Parallel::Block)
      line = line * schedule.tree[loop.axis].extent + Expr::axis(loop.axis);
  }
  return line;
}

std::optional<Group> add_board(Schedule& schedule, std::vector<fuse::Intermediate>& temporaries) {
  Group& group = schedule.group;
  const auto scan = std::ranges::find_if(group.nodes, &fuse::Node::looks_back);
  if (scan == group.nodes.end()) return std::nullopt;

  Expr words = kWordsInBoardLine;
  for (const Loop& loop : schedule.placements[scan - group.nodes.begin()].loops) {
    if (loop.parallel == Parallel::Block) words = words * schedule.tree[loop.axis].extent;
  }
  const fuse::Argument board{"board",
                             DType::I64,
                             {fuse::Storage::Kind::Temporary, static_cast<int>(temporaries.size())},
                             group.value_of(words) * size_of(DType::I64)};
  temporaries.push_back({board.name, board.dtype, {group.value_of(words)}});
  scan->number = static_cast<int>(group.arguments.size());
  group.arguments.push_back(board);

  return Group{.symbols = group.symbols,
               .extents = {words},
               .arguments = {board},
               .nodes = {{.kind = Kind::Constant, .dtype = board.dtype, .literal = ~std::uint64_t{0}},
                         {.kind = Kind::Store,
                          .dtype = board.dtype,
                          .operands = {0},
                          .index = Expr::axis(0),
                          .axes = fuse::axis_bit(0)}},
               .cut_reason = std::exchange(
                   group.cut_reason, "its blocks post their totals on a board that the kernel before clears"),
               .gap = group.gap};
}

}  // namespace surefuse::schedule
