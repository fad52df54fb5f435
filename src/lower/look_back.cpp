#include "lower/look_back.h"

#include "schedule/look_back.h"

namespace surefuse::lower {

void scan_segment(Context& context, const Sources& sources, NodeId scan, const Coordinates& at) {
  Builder& builder = context.builder;
  const fuse::Node& node = context.group[scan];
  const schedule::Placement& placement = context.schedule.placements[scan];
  const auto constant = [&](std::int64_t number) { return builder.integer(DType::I32, number); };
  const auto address = [&](int buffer, std::vector<Value> offset = {}) {
    return builder.effect({.opcode = ir::Opcode::Address, .operands = std::move(offset), .buffer = buffer});
  };
  const int totals = builder.add_buffer({.name = "totals",
                                         .space = ir::Space::Shared,
                                         .dtype = DType::F64,
                                         .count = node.order.lanes / context.target.wave_size + 1});
  const Expr line = at.evaluate(schedule::board_line(context.schedule, scan)) * schedule::kWordsInBoardLine;
  const Expr segment = at[placement.loops[placement.position - 1].axis];

  // Taking the buffer's address counts as reading it, and so gets a barrier before it.
  builder.effect({.opcode = ir::Opcode::Tile,
                  .operands = {constant(node.order.lanes), constant(node.order.chunk),
                               constant(schedule::piece_pitch(node)), constant(schedule::kWordsInBoardLine),
                               address(sources.stages.at(scan).buffer()), address(totals),
                               address(sources.arguments[node.number], {context.indexer.value(line)}),
                               context.indexer.value(segment)},
                  .number = static_cast<int>(ir::TileOp::ScanSegment)});
  builder.effect({.opcode = ir::Opcode::Barrier});
}

}  // namespace surefuse::lower
