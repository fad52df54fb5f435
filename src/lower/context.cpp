#include "lower/context.h"

#include <algorithm>
#include <bit>

#include "support/integers.h"

namespace surefuse::lower {

using ir::Opcode;

Context::Context(const Schedule& schedule, const Mapping& mapping, const plan::Target& target,
                 const plan::MathOptions& math)
    : schedule(schedule),
      group(schedule.group),
      mapping(mapping),
      target(target),
      math(math),
      indexer(builder, schedule.sizes(), target.is_gpu()) {}

int Context::lanes_of(const Nest& loops) const {
  if (loops.empty() || loops.back().parallel != Parallel::Vectorize) return 1;
  return static_cast<int>(ceil_power_of_two(limit_of(loops.back())));
}

Expr Context::thread_bits(int mask) {
  const unsigned existing = mask & (ceil_power_of_two(mapping.threads) - 1);
  if (existing == 0) return 0;
  const int shift = std::countr_zero(existing);
  const int count = 1 << std::countr_one(existing >> shift);
  const int above = (mapping.threads - 1) >> shift;

  Value field = builder.pure({Opcode::ThreadIndex, {indexer.dtype()}});
  if (shift > 0) field = builder.quotient(field, builder.integer(indexer.dtype(), 1 << shift));
  if (above >= count) field = builder.apply(Op::And, {field, builder.integer(indexer.dtype(), count - 1)});
  unequal_in_cluster_.push_back(field);
  const Expr lowest = indexer.variable(field, std::min(count, above + 1));
  return lowest + count * thread_bits(static_cast<int>(existing) & ~((count - 1) << shift));
}

Expr Context::rank() {
  if (mapping.cluster == 1) return 0;
  const Expr block = indexer.variable(builder.pure({Opcode::BlockIndex, {indexer.dtype()}}));
  unequal_in_cluster_.push_back(
      builder.named(indexer.value(graph::floor_mod(block, mapping.cluster)), "rank"));
  return indexer.variable(unequal_in_cluster_.back(), mapping.cluster);
}

Expr Context::block_coordinate(AxisId axis) {
  Expr rest = graph::floor_div(indexer.variable(builder.pure({Opcode::BlockIndex, {indexer.dtype()}})),
                               mapping.cluster);
  for (auto inner = mapping.block_axes.rbegin(); *inner != axis; ++inner) {
    rest = graph::floor_div(rest, schedule.tree[*inner].extent);
  }
  if (axis != mapping.block_axes.front()) rest = graph::floor_mod(rest, schedule.tree[axis].extent);
  const std::int64_t limit = schedule.tree[axis].limit;
  if (limit == 1) return 0;
  const Value coordinate = indexer.value(indexer.simplified(rest));
  return indexer.variable(coordinate, limit);
}

Expr Context::is_first_thread(int used_bits) { return -thread_bits(~used_bits); }

Guards Context::is_first_copy(NodeId stage) {
  const Nest& loops = schedule.placements[stage].loops;
  const auto has = [&](const auto& is_wanted) { return std::any_of(loops.begin(), loops.end(), is_wanted); };
  Guards conditions{is_first_thread(mapping.thread_bits(stage))};
  if (!has([](const Loop& loop) { return loop.parallel == Parallel::Cluster; }))
    conditions.push_back(-rank());
  for (const AxisId axis : mapping.block_axes) {
    const Loop wanted{axis, Parallel::Block};
    if (!has([&](const Loop& loop) { return loop.same_as(wanted); }))
      conditions.push_back(-block_coordinate(axis));
  }
  return conditions;
}

bool Context::differs_in_cluster(const Expr& expr) const {
  return std::any_of(unequal_in_cluster_.begin(), unequal_in_cluster_.end(), [&](Value value) {
    return graph::mentions(expr, {graph::Variable::Kind::Axis, value});
  });
}

/// Ends the loop early where that settles a guard. All threads still make the same trips, for the barriers'
/// sake.
void Context::run_serially(const Loop& loop, Coordinates& at, const Body& body) {
  const Value counter = builder.open_loop(indexer.dtype(), "i");
  const Expr coordinate = indexer.variable(counter, limit_of(loop));
  at.bind(loop.axis, coordinate, false);
  Expr end = schedule.tree[loop.axis].extent;
  for (Guard& guard : at.guards()) {
    const Expr condition = indexer.expanded(guard.condition);
    const std::optional<Expr> slope = fuse::linear_coefficient(condition, *coordinate.variable());
    if (!slope || slope->constant().value_or(0) >= 0 || differs_in_cluster(condition)) continue;
    end = graph::minimum(end, graph::floor_div(guard.condition - *slope * coordinate, -*slope) + 1);
    guard.assumed_at = builder.depth();
  }
  body(at);
  builder.close_loop(counter, indexer.value(indexer.simplified(end)), loop.unroll);
}

void Context::enter(NodeId stage, const Loop& loop, Coordinates at, const Body& body) {
  const auto run_at = [&](const Expr& coordinate) {
    at.bind(loop.axis, coordinate, loop.parallel != Parallel::Block);
    body(at);
  };
  switch (loop.parallel) {
    case Parallel::Block: return run_at(block_coordinate(loop.axis));
    case Parallel::Cluster: return run_at(rank());
    case Parallel::Thread: return run_at(thread_bits(mapping.fields[stage].at(loop.axis).mask()));
    case Parallel::Vectorize: return run_at(indexer.lane(lanes_of({loop})));
    case Parallel::Unroll: return indexer.repeat(limit_of(loop), true, run_at);
    case Parallel::Serial: return limit_of(loop) == 1 ? run_at(0) : run_serially(loop, at, body);
  }
}

void Context::enter(NodeId stage, const Nest& loops, const Coordinates& at, const Body& body) {
  if (loops.empty()) return body(at);
  enter(stage, loops.front(), at,
        [&](const Coordinates& inside) { enter(stage, Nest(loops.begin() + 1, loops.end()), inside, body); });
}

Value Context::load(int buffer, const Address& address, int least_depth) {
  return builder.pure({.opcode = Opcode::Load,
                       .type = {builder.kernel().buffers[buffer].dtype, address.lanes},
                       .operands = {address.offset, address.mask},
                       .buffer = buffer,
                       .alignment = address.alignment},
                      least_depth);
}

void Context::store(int buffer, const Address& address, Value value, bool streams) {
  builder.effect({.opcode = Opcode::Store,
                  .operands = {builder.splat(value, address.lanes), address.offset, address.mask},
                  .buffer = buffer,
                  .alignment = address.alignment,
                  .streams = streams});
}

}  // namespace surefuse::lower
