// Walks the loop tree. Buffers are declared where their positions say, reductions open and close around their
// loops, and the leaves do the work.
#include <algorithm>
#include <set>

#include "lower/interleaving.h"
#include "lower/look_back.h"
#include "lower/passes.h"
#include "lower/private_copy.h"
#include "lower/reduction.h"
#include "lower/values.h"

namespace surefuse::lower {
namespace {

using Kind = fuse::Node::Kind;
using schedule::LoopTree;

// The least that any NVIDIA GPU allows on an SM.
constexpr int kMostResidentBlocks = 16;
// With its inputs, such an output is more than the last-level cache of most CPUs would keep for its reader.
constexpr std::int64_t kLeastStreamedBytes = std::int64_t{16} << 20;
constexpr int kLeastStreamedAlignment = 16;

class NestBuilder {
 public:
  explicit NestBuilder(Context& context)
      : context_(context),
        builder_(context.builder),
        group_(context.group),
        sources_(declare_sources(context)) {
    for (const NodeId stage : group_.nodes_of(Kind::Reduce)) {
      if (!group_[stage].looks_back()) reductions_.try_emplace(stage, context, stage);
    }
  }

  void run(const LoopTree& root) {
    for (const NodeId store : group_.nodes_of(Kind::Store)) {
      if (context_.schedule.placements[store].private_elements > 0)
        private_copies_[store] = open_private_copy(context_, store);
    }
    build_body(root, 0, Coordinates(context_.schedule.tree, context_.indexer));
    for (const auto& [store, copy] : private_copies_)
      close_private_copy(context_, store, copy, sources_.arguments[group_[store].number]);
  }

 private:
  void declare_buffer(NodeId stage) {
    const fuse::Node& node = group_[stage];
    const Nest loops = context_.schedule.buffered_loops(stage);
    std::vector<ir::Type> parts;
    for (const DType dtype : node.kind == Kind::Reduce ? fuse::state_dtypes(node) : std::vector{node.dtype}) {
      parts.push_back({dtype, context_.lanes_of(loops)});
    }
    sources_.stages.try_emplace(stage, context_, stage, loops, parts, context_.mapping.memories[stage]);
  }

  /// What is inside a loop of the tree, which is the last of `depth`.
  void build_body(const LoopTree& tree, int depth, const Coordinates& at) {
    for (const LoopTree& child : tree.children) {
      std::vector<Reduction*> reductions;
      std::vector<NodeId> buffered;
      for (const NodeId stage : child.stages) {
        if (group_[stage].kind != Kind::Store && context_.schedule.placements[stage].position == depth)
          declare_buffer(buffered.emplace_back(stage));
        if (reductions_.contains(stage)) reductions.emplace_back(&reductions_.at(stage))->open(depth);
      }
      if (child.loop) {
        context_.enter(child.stages.front(), *child.loop, at,
                       [&](const Coordinates& inside) { build_body(child, depth + 1, inside); });
      } else {
        build_leaf(child.stages, at);
      }
      for (Reduction* reduction : reductions) reduction->close_piece(depth, sources_.stages);
      Reduction::close(reductions, depth, at,
                       [&](NodeId stage, const Coordinates& point, const State& state) {
                         sources_.stages.at(stage).write(point, state);
                       });
      for (const NodeId stage : buffered) {
        sources_.stages.at(stage).finish();
        if (group_[stage].looks_back()) scan_segment(context_, sources_, stage, at);
      }
    }
  }

  /// Only a vector at the edge of a tensor pays for masks. A GPU masks whole vectors for nothing; a CPU skips
  /// them.
  void build_leaf(const std::vector<NodeId>& stages, const Coordinates& at) {
    Indexer& indexer = context_.indexer;
    Coordinates whole = at;
    Guards all_lanes;
    Guards any_lane;
    for (Guard& guard : whole.guards()) {
      const auto conditions =
          guard.assumed_at == 0 ? indexer.for_all_and_any_lanes(guard.condition) : std::nullopt;
      if (!conditions) continue;
      all_lanes.push_back(conditions->first);
      any_lane.push_back(conditions->second);
      guard.assumed_at = builder_.depth() + 1;
    }
    const bool has_edge = all_lanes != any_lane;
    const Value is_whole = has_edge || !context_.target.is_gpu() ? indexer.mask(all_lanes) : kNone;
    if (is_whole == kNone) return do_work(stages, at);
    builder_.branch(
        is_whole, [&] { do_work(stages, whole); },
        [&] {
          if (has_edge) builder_.branch(indexer.mask(any_lane), [&] { do_work(stages, at); });
        });
  }

  void do_work(std::vector<NodeId> stages, const Coordinates& at) {
    Values values(context_, sources_, at);
    std::erase_if(stages, [&](NodeId stage) { return values.copy_async(stage); });
    for (const NodeId load : group_.nodes_of(Kind::Load)) {
      const NodeId host = context_.schedule.placements[load].lookahead.stage;
      if (std::find(stages.begin(), stages.end(), host) != stages.end()) values.prefetch(load);
    }
    // Everything is read before anything is written, since an output may be an input too.
    std::vector<State> computed;
    for (const NodeId stage : stages) {
      State& state = computed.emplace_back();
      if (group_[stage].kind != Kind::Reduce) {
        state.push_back(group_[stage].kind == Kind::Store ? values.stored_by(stage) : values.compute(stage));
        continue;
      }
      for (const NodeId operand : group_[stage].operands) state.push_back(values.use(operand));
    }
    std::map<NodeId, Value> stored;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (group_[stages[i]].kind == Kind::Store) stored[stages[i]] = computed[i].front();
    }
    store_interleaved(context_, sources_, values, stored);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const NodeId stage = stages[i];
      const fuse::Node& node = group_[stage];
      if (node.kind == Kind::Store) {
        if (stored.contains(stage)) store(stage, values, stored.at(stage));
        continue;
      }
      const State state =
          reductions_.contains(stage) ? reductions_.at(stage).step(at, computed[i]) : computed[i];
      if (node.kind != Kind::Reduce || node.is_scan()) sources_.stages.at(stage).write(at, state);
    }
  }

  void store(NodeId stage, Values& values, Value value) {
    const Guards conditions = values.owner_of(stage);
    const int lanes = context_.lanes_of(context_.schedule.placements[stage].loops);
    const fuse::Node& node = group_[stage];
    const Address address = values.address(node, conditions, lanes);
    if (private_copies_.contains(stage))
      return accumulate(private_copies_.at(stage), address, node.op, value);
    if (node.op != Op::Copy) return accumulate(sources_.arguments[node.number], address, node.op, value);
    const auto write = [&](bool streams) {
      context_.store(sources_.arguments[node.number], address, value, streams);
    };
    const Expr excess = group_.size_of(node.axes) - kLeastStreamedBytes / size_of(node.dtype);
    const bool is_whole_and_aligned =
        address.mask == kNone &&
        address.alignment >= std::min(lanes, kLeastStreamedAlignment / size_of(node.dtype)) && lanes > 1;
    if (!context_.schedule.placements[stage].may_stream || !is_whole_and_aligned ||
        excess.constant().value_or(0) < 0)
      return write(false);
    builder_.branch(
        context_.indexer.mask({excess}), [&] { write(true); }, [&] { write(false); });
  }

  /// On a CPU, only this block has these destinations.
  void accumulate(int buffer, const Address& address, Op op, Value term) {
    if (context_.target.is_gpu()) {
      builder_.effect({.opcode = ir::Opcode::Store,
                       .operands = {term, address.offset, address.mask},
                       .op = op,
                       .buffer = buffer});
      return;
    }
    const Value old = builder_.effect({.opcode = ir::Opcode::Load,
                                       .type = {builder_.type_of(term).dtype, address.lanes},
                                       .operands = {address.offset, address.mask},
                                       .buffer = buffer,
                                       .alignment = address.alignment});
    context_.store(buffer, address, builder_.apply(op, {old, term}));
  }

  Context& context_;
  Builder& builder_;
  const fuse::Group& group_;
  Sources sources_;
  std::map<NodeId, Reduction> reductions_;
  std::map<NodeId, int> private_copies_;  // by store
};

}  // namespace

std::vector<int> used_arguments(const fuse::Group& group) {
  std::set<int> used;
  for (const fuse::Node& node : group.nodes) {
    if (node.is_access() || node.kind == Kind::Scalar || node.looks_back()) used.insert(node.number);
  }
  return {used.begin(), used.end()};
}

LoopNest build_loop_nest(const Schedule& schedule, const LoopTree& loops, const Mapping& mapping,
                         const plan::Target& target, const plan::MathOptions& math) {
  Context context(schedule, mapping, target, math);
  context.builder.kernel().threads = mapping.threads;
  context.builder.kernel().cluster = mapping.cluster;
  context.builder.kernel().one_nan = math.portable;
  if (schedule.resident_threads > 0 && target.kind == plan::Target::Kind::Cuda)
    context.builder.kernel().resident_blocks =
        std::clamp(schedule.resident_threads / mapping.threads, 1, kMostResidentBlocks);
  NestBuilder(context).run(loops);
  return {std::move(context.builder).finish(), context.indexer.divisors()};
}

}  // namespace surefuse::lower
