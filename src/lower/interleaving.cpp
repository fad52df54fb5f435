#include "lower/interleaving.h"

#include <algorithm>
#include <optional>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

/// The elements from `number * width` on, of the sequence that takes a lane of each vector in turn.
Value interleave(Context& context, const std::vector<Value>& vectors, int number, int width) {
  Builder& builder = context.builder;
  if (!context.target.is_gpu()) {
    return builder.pure({.opcode = ir::Opcode::Interleave,
                         .type = builder.type_of(vectors.front()),
                         .operands = vectors,
                         .number = number});
  }
  const int count = static_cast<int>(vectors.size());
  std::vector<Value> elements;
  for (int i = number * width; i < (number + 1) * width; ++i)
    elements.push_back(builder.lane(vectors[i % count], i / count));
  return builder.join(std::move(elements));
}

/// Where a thread's rows begin, if they lie one after the other and are masked together.
std::optional<Expr> start_of_rows(Context& context, Values& values, const fuse::Node& first, int count,
                                  int lanes, Value mask) {
  Indexer& indexer = context.indexer;
  const Expr start = indexer.simplified(values.here(first.index) - count * indexer.lane(lanes));
  if (indexer.lanes_of(start) > 1 || context.builder.lanes_of(mask) > 1) return std::nullopt;
  return start;
}

}  // namespace

Value load_interleaved(Context& context, const Sources& sources, Values& values, const fuse::Node& load,
                       int least_depth) {
  if (!context.target.is_gpu() || !load.operands.empty()) return kNone;
  const std::vector<NodeId> loads = fuse::interleaved_accesses(context.group, load);
  const int count = static_cast<int>(loads.size());
  if (count == 0 || count > plan::kWidestVector) return kNone;
  Indexer& indexer = context.indexer;
  const fuse::Node& first = context.group[loads.front()];
  const Address own = values.address(load, {});
  const std::optional<Expr> start = start_of_rows(context, values, first, count, own.lanes, own.mask);
  if (!start) return kNone;
  const int width =
      static_cast<int>(std::min(power_of_two_factor(count * own.lanes, values.alignment_of(load)),
                                context.schedule.sizes().multiple_of(*start)));
  if (width == 1) return kNone;

  std::vector<Value> lanes;
  for (auto i = static_cast<int>(*(load.index - first.index).constant()); i < count * own.lanes; i += count) {
    const Address vector{indexer.offset_value(*start + i / width * width), own.mask, width, width};
    lanes.push_back(
        context.builder.lane(context.load(sources.arguments[load.number], vector, least_depth), i % width));
  }
  return context.builder.join(std::move(lanes));
}

void store_interleaved(Context& context, const Sources& sources, Values& values,
                       std::map<NodeId, Value>& stored) {
  const fuse::Group& group = context.group;
  Indexer& indexer = context.indexer;
  const auto is_here = [&](NodeId store) { return stored.contains(store); };
  for (const NodeId first : group.nodes_of(fuse::Node::Kind::Store)) {
    if (!is_here(first)) continue;
    const std::vector<NodeId> stores = fuse::interleaved_accesses(group, group[first]);
    const int count = static_cast<int>(stores.size());
    const int lanes = context.lanes_of(context.schedule.placements[first].loops);
    if (count == 0 || stores.front() != first || (lanes == 1 && !context.target.is_gpu()) ||
        !std::ranges::all_of(stores, is_here))
      continue;
    const fuse::Node& node = group[first];
    const Value mask = values.address(node, values.owner_of(first), lanes).mask;
    const std::optional<Expr> start = start_of_rows(context, values, node, count, lanes, mask);
    if (!start) continue;

    std::vector<Value> vectors;
    vectors.reserve(stores.size());
    for (const NodeId store : stores)
      vectors.push_back(context.builder.splat(stored.extract(store).mapped(), lanes));
    const int width =
        context.target.is_gpu()
            ? std::max<int>(power_of_two_factor(count * lanes, widest_alignment(node.dtype)), lanes)
            : lanes;
    for (int i = 0; i < count * lanes / width; ++i) {
      context.store(
          sources.arguments[node.number],
          indexer.address(*start + i * width + indexer.lane(width), mask, values.alignment_of(node)),
          interleave(context, vectors, i, width));
    }
  }
}

}  // namespace surefuse::lower
