#include "lower/tiles/tile_builder.h"

#include <algorithm>
#include <limits>

#include "lower/passes.h"
#include "support/format.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;

constexpr int kOffsetUnitBytes = 16;

}  // namespace

Registers::Registers(Context& context, const char* name, ir::Type type, std::int64_t count)
    : context_(context),
      type_(type),
      count_(count),
      buffer_(context.builder.add_buffer({.name = name,
                                          .space = ir::Space::Registers,
                                          .dtype = type.dtype,
                                          .count = count,
                                          .lanes = type.lanes})) {}

Value Registers::get(const Expr& index) const {
  const Value position = context_.indexer.value(context_.indexer.simplified(index));
  return context_.builder.effect(
      {.opcode = Opcode::Read, .type = type_, .operands = {position}, .buffer = buffer_});
}

void Registers::set(const Expr& index, Value value) const {
  const Value position = context_.indexer.value(context_.indexer.simplified(index));
  context_.builder.effect({.opcode = Opcode::Write,
                           .operands = {context_.builder.splat(value, type_.lanes), position},
                           .buffer = buffer_});
}

void Registers::fill(Value value) const {
  context_.indexer.repeat(count_, true, [&](const Expr& i) { set(i, value); });
}

Value Registers::address() const {
  return context_.builder.effect({.opcode = Opcode::Address, .buffer = buffer_});
}

Value Registers::address(const Expr& index) const {
  const Value position = context_.indexer.value(context_.indexer.simplified(index));
  return context_.builder.effect({.opcode = Opcode::Address, .operands = {position}, .buffer = buffer_});
}

Value Registers::element(const Expr& index) const {
  const Value position = context_.indexer.value(context_.indexer.simplified(index));
  return context_.builder.effect(
      {.opcode = Opcode::Load, .type = {type_.dtype}, .operands = {position}, .buffer = buffer_});
}

TileBuilder::TileBuilder(Context& context)
    : context(context),
      builder(context.builder),
      indexer(context.indexer),
      sources(declare_sources(context)) {
  builder.kernel().threads = context.mapping.threads;
  builder.kernel().cluster = context.mapping.cluster;
  if (context.target.has_dependent_launch) prepare_dependent_launch();
}

/// Like any dependent launch, it must not take for constant what an earlier one may be writing.
void TileBuilder::prepare_dependent_launch() {
  ir::Kernel& kernel = builder.kernel();
  kernel.is_dependent_launch = true;
  kernel.awaits_caller = await_earlier_results(kernel, context.group).empty();
}

int TileBuilder::add_shared(const char* name, DType dtype, std::int64_t count) {
  return builder.add_buffer({.name = name, .space = ir::Space::Shared, .dtype = dtype, .count = count});
}

/// A map's axes are the matrix's inner and outer one, then its chunks if a box takes several, and then its
/// offset if it has one. That counts in steps of 16 bytes, and so serves any batch and any slice.
TensorMap TileBuilder::add_map(NodeId load, const fuse::MatrixAccess& access, const Expr& inner,
                               const Expr& outer, const Box& box) {
  ir::Kernel& kernel = builder.kernel();
  const DType dtype = context.group[load].dtype;
  const auto pointer = std::ranges::find(kernel.parameters, sources.arguments[context.group[load].number],
                                         &ir::Parameter::buffer);
  TensorMapRecipe recipe{static_cast<int>(pointer - kernel.parameters.begin()),
                         static_cast<int>(kernel.parameters.size()),
                         {box.chunk, box.outer},
                         box.rounds_to_tf32,
                         box.clips_rows};
  std::vector<Expr> extents{box.chunks > 1 ? box.chunk : inner, outer};
  std::vector<Expr> strides{access.stride * size_of(dtype)};
  const auto add_axis = [&](int length, Expr extent, Expr stride) {
    recipe.box.push_back(length);
    extents.push_back(std::move(extent));
    strides.push_back(std::move(stride));
  };
  if (box.chunks > 1) add_axis(box.chunks, graph::floor_div(inner, box.chunk), box.chunk * size_of(dtype));
  if (access.offset != 0) add_axis(1, std::numeric_limits<std::int32_t>::max(), kOffsetUnitBytes);

  const int number = static_cast<int>(kernel.maps.size());
  for (std::size_t axis = 0; axis < extents.size(); ++axis)
    kernel.parameters.push_back({formatted("map{}_extent{}", number, axis), DType::I64});
  for (std::size_t axis = 1; axis < extents.size(); ++axis)
    kernel.parameters.push_back({formatted("map{}_stride{}", number, axis), DType::I64});
  map_sizes_.insert(map_sizes_.end(), extents.begin(), extents.end());
  map_sizes_.insert(map_sizes_.end(), strides.begin(), strides.end());
  kernel.maps.push_back(std::move(recipe));
  return {number, box, access.offset, dtype};
}

LoweredKernel TileBuilder::finish(const Expr& blocks) {
  return {std::move(builder).finish(), blocks, indexer.divisors(),
          std::vector<Memory>(context.group.nodes.size()), map_sizes_};
}

Value TileBuilder::statement(TileOp op, std::vector<Value> operands, DType result) {
  return builder.effect({.opcode = Opcode::Tile,
                         .type = {result},
                         .operands = std::move(operands),
                         .number = static_cast<int>(op)});
}

void TileBuilder::init_barriers(int barriers, int count, int arrivals) {
  statement(TileOp::InitBarriers, {constant(count), constant(arrivals), address(barriers)});
}

void TileBuilder::await(int barriers, const Expr& slot, const Expr& phase) {
  statement(TileOp::Await, {address(barriers, slot), value(phase)});
}

void TileBuilder::arrive_as_warp(int barriers, const Expr& slot, int blocks) {
  statement(TileOp::ArriveAsWarp, {constant(blocks), address(barriers, slot)});
}

void TileBuilder::prefetch_maps() {
  for (int map = 0; map < std::ssize(builder.kernel().maps); ++map)
    statement(TileOp::PrefetchMap, {builder.pure({.opcode = Opcode::Map, .number = map})});
}

void TileBuilder::copy_box(const TensorMap& map, const Coordinates& at, const Expr& inner, const Expr& outer,
                           Value to, Value barrier, int blocks) {
  std::vector<Value> operands{constant(blocks),
                              to,
                              builder.pure({.opcode = Opcode::Map, .number = map.number}),
                              barrier,
                              value(map.box.chunks > 1 ? 0 : inner),
                              value(outer)};
  if (map.box.chunks > 1) operands.push_back(value(graph::floor_div(inner, map.box.chunk)));
  if (map.offset != 0)
    operands.push_back(value(graph::floor_div(Values(context, sources, at).here(map.offset),
                                              kOffsetUnitBytes / size_of(map.dtype))));
  statement(TileOp::CopyBox, std::move(operands));
}

void TileBuilder::prefetch_line(NodeId load, const Coordinates& at, const Guards& conditions) {
  const fuse::Node& node = context.group[load];
  const Address from = Values(context, sources, at).address(node, conditions);
  builder.branch(from.mask, [&] {
    statement(TileOp::PrefetchLine, {builder.effect({.opcode = Opcode::Address,
                                                     .operands = {from.offset},
                                                     .buffer = sources.arguments[node.number]})});
  });
}

void TileBuilder::signal(ir::Signal signal) {
  if (context.target.has_dependent_launch)
    builder.effect({.opcode = Opcode::Signal, .number = static_cast<int>(signal)});
}

Value TileBuilder::address(int buffer, const Expr& offset) {
  return builder.effect({.opcode = Opcode::Address, .operands = {value(offset)}, .buffer = buffer});
}

Expr TileBuilder::named(const Expr& expr, const Expr& bound, const char* name) {
  const Expr simple = indexer.simplified(expr);
  if (bound == 1 || simple.constant()) return bound == 1 ? 0 : simple;
  return indexer.variable(builder.named(indexer.value(simple), name),
                          bound.constant().value_or(fuse::kUnbounded));
}

std::pair<Expr, Expr> TileBuilder::divide(const Expr& number, const Expr& divisor, const Expr& quotients) {
  const Expr quotient = named(graph::floor_div(number, divisor), quotients);
  return {quotient, named(number - quotient * divisor, divisor)};
}

Expr TileBuilder::block_index() {
  return indexer.variable(builder.pure({Opcode::BlockIndex, {indexer.dtype()}}));
}

Expr TileBuilder::thread_among(int first, int count) {
  const Value thread = builder.pure({Opcode::ThreadIndex, {indexer.dtype()}});
  return indexer.variable(first == 0 ? thread : builder.apply(Op::Sub, {thread, value(first)}), count);
}

/// Everything is read before anything is written, since an output may be an input too.
void TileBuilder::store_all(Values& values, const std::vector<NodeId>& stores, int lanes) {
  const fuse::Group& group = context.group;
  for (const NodeId store : stores) values.use(group[store].operands.front());
  for (const NodeId store : stores) {
    const Value stored = values.use(group[store].operands.front());
    context.store(sources.arguments[group[store].number], values.address(group[store], {}, lanes), stored);
  }
}

void TileBuilder::loop(const Expr& count, const char* name, const std::function<void(const Expr&)>& body,
                       int unroll, std::int64_t most) {
  if (count == 0) return;
  if (count == 1) return body(0);
  const Value end = value(count);
  const Value counter = builder.open_loop(indexer.dtype(), name);
  body(indexer.variable(counter, count.constant().value_or(most)));
  builder.close_loop(counter, end, unroll);
}

void TileBuilder::when(const Expr& not_negative, const std::function<void()>& then,
                       const std::function<void()>& otherwise) {
  if (indexer.range_of(not_negative).high >= 0)
    return builder.branch(indexer.mask({not_negative}), then, otherwise);
  if (otherwise) otherwise();
}

void TileBuilder::in_one_lane(const std::function<void()>& body) {
  builder.branch(statement(TileOp::Elect, {}, DType::Bool), body);
}

}  // namespace surefuse::lower
