#include "lower/stage_buffer.h"

#include <algorithm>

#include "support/error.h"

namespace surefuse::lower {
namespace {

// A GPU's driver sets this much aside for each of 270,000 threads.
constexpr std::int64_t kMostGpuThreadBytes = 32 * 1024;
constexpr int kLeastCopiedBytes = 4;

}  // namespace

StageBuffer::StageBuffer(Context& context, NodeId stage, const Nest& loops,
                         const std::vector<ir::Type>& parts, Memory memory)
    : context_(context),
      stage_(stage),
      is_shared_(memory == Memory::Shared),
      lanes_(context.lanes_of(loops)),
      depth_(context.builder.depth()) {
  const schedule::Placement& placement = context.schedule.placements[stage];
  for (int i = 0; is_shared_ && i < placement.position; ++i) {
    if (placement.loops[i].parallel == Parallel::Thread) dimensions_.push_back(placement.loops[i]);
  }
  for (const Loop& loop : loops) {
    if (loop.is_sequential() || (is_shared_ && loop.parallel == Parallel::Thread))
      dimensions_.push_back(loop);
    if (loop.parallel == Parallel::Vectorize) vector_ = loop.axis;
  }
  for (const Loop& loop : dimensions_) count_ = fuse::saturating_mul(count_, context.limit_of(loop));
  elements_ = is_shared_ && placement.layout ? placement.layout_size : fuse::saturating_mul(count_, lanes_);

  const fuse::Node& node = context.group[stage];
  std::string name = context.group.name_of(stage);
  if (name.empty())
    name = node.is_access() ? context.group.arguments[node.number].name : graph::name_of(node.op);
  const std::int64_t most_bytes =
      context.target.is_gpu() && !is_shared_ ? kMostGpuThreadBytes : schedule::kMostCpuBufferBytes;
  for (const ir::Type& part : parts) {
    if (elements_ > most_bytes / size_of(part.dtype)) {
      fail("'{}' needs a buffer of more than {} KB; compute it at a deeper position, or split its loops",
           name, most_bytes / 1024);
    }
    buffers_.push_back(
        context.builder.add_buffer({.name = name,
                                    .space = is_shared_ ? ir::Space::Shared : ir::Space::Registers,
                                    .dtype = part.dtype,
                                    .count = is_shared_ ? elements_ : count_,
                                    .lanes = is_shared_ ? 1 : part.lanes}));
  }
}

Expr StageBuffer::index(const Coordinates& at, int skipped) const {
  Expr flat;
  for (const Loop& loop : std::span(dimensions_).subspan(skipped))
    flat = flat * context_.limit_of(loop) + at[loop.axis];
  return context_.indexer.simplified(flat);
}

Expr StageBuffer::element(const Coordinates& at) const {
  const std::optional<Expr>& layout = context_.schedule.placements[stage_].layout;
  if (is_shared_ && layout) return at.evaluate(*layout);
  return index(at) * lanes_ + (vector_ < 0 ? 0 : at[vector_]);
}

/// A reader in other loops than the writer's overshoots in other places. What it reads there is never used.
Expr StageBuffer::clamped(const Expr& index, std::int64_t count) const {
  const Expr simple = context_.indexer.simplified(index);
  const fuse::Interval range = context_.indexer.range_of(simple);
  return range.low >= 0 && range.high < count ? simple : graph::maximum(graph::minimum(simple, count - 1), 0);
}

Address StageBuffer::shared_address(const Coordinates& at, int part) const {
  int own_bits = 0;
  Guards conditions;
  for (const Loop& loop : dimensions_) {
    if (loop.parallel != Parallel::Thread) continue;
    own_bits |= context_.mapping.fields[stage_].at(loop.axis).mask();
    conditions.push_back(context_.limit_of(loop) - 1 - at[loop.axis]);
  }
  conditions.push_back(context_.is_first_thread(own_bits));
  const Value mask = context_.indexer.mask(conditions);
  const int alignment = widest_alignment(context_.builder.kernel().buffers[buffers_[part]].dtype);
  return context_.indexer.address(element(at), mask, alignment);
}

void StageBuffer::write(const Coordinates& at, const State& state) const {
  if (!is_shared_) return set(index(at), state);
  for (int part = 0; part < std::ssize(state); ++part)
    context_.store(buffers_[part], shared_address(at, part), state[part]);
}

bool StageBuffer::copy(const Coordinates& at, int source, const Address& from) const {
  if (!is_shared_) return false;
  Builder& builder = context_.builder;
  const Address to = shared_address(at, 0);
  const DType dtype = context_.group[stage_].dtype;
  const auto is_whole_vector = [&](const Address& address) {
    return address.lanes == lanes_ && address.alignment == lanes_ && builder.lanes_of(address.mask) == 1;
  };
  if (!is_whole_vector(from) || !is_whole_vector(to) || lanes_ * size_of(dtype) < kLeastCopiedBytes)
    return false;
  builder.branch(to.mask, [&] {
    builder.effect({.opcode = ir::Opcode::Copy,
                    .type = {dtype, lanes_},
                    .operands = {to.offset, from.offset, from.mask},
                    .number = source,
                    .buffer = buffers_[0],
                    .alignment = lanes_});
  });
  return true;
}

void StageBuffer::finish() const {
  if (context_.schedule.placements[stage_].is_transposed)
    context_.builder.effect({.opcode = ir::Opcode::Transpose, .buffer = buffers_[0]});
}

ir::Instruction StageBuffer::read_vector(int buffer, const Expr& index) const {
  const Value position = context_.indexer.value(index);
  const ir::Buffer& registers = context_.builder.kernel().buffers[buffer];
  return {.opcode = ir::Opcode::Read,
          .type = {registers.dtype, registers.lanes},
          .operands = {position},
          .buffer = buffer};
}

Value StageBuffer::read(const Coordinates& at, int part) const {
  Indexer& indexer = context_.indexer;
  const int buffer = buffers_[part];
  if (context_.schedule.placements[stage_].is_transposed)
    return context_.builder.pure(read_vector(buffer, at[vector_]), depth_);
  const bool same_lanes = lanes_ == 1 || indexer.simplified(at[vector_]) == indexer.lane(lanes_);
  if (!is_shared_ && same_lanes && indexer.lanes_of(index(at)) == 1) {
    return context_.builder.pure(read_vector(buffer, clamped(index(at), count_)), depth_);
  }
  const int alignment = is_shared_ ? widest_alignment(context_.builder.kernel().buffers[buffer].dtype) : 1;
  // Clamping whole vectors keeps their lanes side by side.
  const bool by_vector = same_lanes && !(is_shared_ && context_.schedule.placements[stage_].layout);
  const Expr offset = by_vector ? clamped(index(at), count_) * lanes_ + indexer.lane(lanes_)
                                : clamped(element(at), elements_);
  return context_.load(buffer, indexer.address(offset, kNone, alignment), depth_);
}

State StageBuffer::get(const Expr& index) const {
  State state;
  for (const int buffer : buffers_) state.push_back(context_.builder.effect(read_vector(buffer, index)));
  return state;
}

void StageBuffer::set(const Expr& index, const State& state) const {
  Builder& builder = context_.builder;
  for (std::size_t part = 0; part < state.size(); ++part) {
    const Value value = builder.splat(state[part], builder.kernel().buffers[buffers_[part]].lanes);
    builder.effect({.opcode = ir::Opcode::Write,
                    .operands = {value, context_.indexer.value(index)},
                    .buffer = buffers_[part]});
  }
}

}  // namespace surefuse::lower
