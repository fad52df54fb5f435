#include "schedule/second_stage.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace surefuse::schedule {
namespace {

using fuse::Node;
using Kind = Node::Kind;

// The same on every target, as the order of the first stage is.
constexpr plan::Order kOrderOfFreeParts{64, 0, plan::Order::Kind::Columns};

class StageSplitter {
 public:
  StageSplitter(Schedule& schedule, std::vector<fuse::Intermediate>& temporaries)
      : schedule_(schedule), first_(schedule.group), temporaries_(temporaries), late_(first_.nodes.size()) {}

  std::optional<Group> run() {
    std::vector<NodeId> split = first_.nodes_of(Kind::Reduce);
    std::erase_if(split, [&](NodeId node) { return first_[node].is_scan() || block_axes(node).empty(); });
    if (split.empty()) return std::nullopt;
    find_late_nodes(split);
    choose_axes(split.front());

    second_.symbols = first_.symbols;
    second_.arguments = first_.arguments;
    second_.checks = first_.checks;
    second_.gap = first_.gap;
    second_.cut_reason = "it adds up the partial results of the blocks of the kernel before";
    const NodeId original_count = std::ssize(first_.nodes);
    std::vector<NodeId> copies(original_count, -1);
    for (NodeId node = 0; node < original_count; ++node) {
      const bool is_split = std::binary_search(split.begin(), split.end(), node);
      if (is_split || belongs_in_second(node))
        copies[node] = is_split ? pass_partial_state(node) : copy(node, copies);
    }
    for (const fuse::Tensor& tensor : first_.tensors) {
      if (late_[tensor.node] && !tensor.name.empty())
        second_.tensors.push_back({tensor.name, copies[tensor.node]});
    }
    drop_late_nodes(split);
    return fuse::without_unused(fuse::coalesce(fuse::without_unused(second_)));
  }

 private:
  std::vector<AxisId> block_axes(NodeId reduction) const {
    std::vector<AxisId> axes;
    for (const Loop& loop : schedule_.placements[reduction].loops) {
      if (schedule_.is_over_reduced_axis(reduction, loop) && loop.parallel == Parallel::Block)
        axes.push_back(loop.axis);
    }
    return axes;
  }

  void find_late_nodes(const std::vector<NodeId>& split) {
    const NodeId model = split.front();
    for (NodeId node = 0; node < std::ssize(late_); ++node) {
      const std::vector<NodeId>& operands = first_[node].operands;
      const bool uses_late =
          std::any_of(operands.begin(), operands.end(), [&](NodeId operand) { return late_[operand]; });
      const bool is_split = std::binary_search(split.begin(), split.end(), node);
      late_[node] = uses_late || is_split;
      const bool fits = is_split ? !uses_late && block_axes(node) == block_axes(model)
                                 : first_[node].loop_axes() == (first_[node].axes & first_[model].axes);
      if (late_[node] && !fits) {
        fail(
            "{} is reduced across blocks, so its result cannot be used along the reduced axes in the same "
            "kernel; run that loop on threads or a cluster instead",
            first_.mention(model));
      }
    }
    // What the late nodes need besides is computed again, which a reduction that finished in the first kernel
    // cannot be.
    needed_late_ = late_;
    for (NodeId node = std::ssize(late_) - 1; node >= 0; --node) {
      if (!needed_late_[node] || std::binary_search(split.begin(), split.end(), node)) continue;
      if (first_[node].kind == Kind::Reduce) {
        fail("{} is reduced across blocks and {} is not, but they are used together", first_.mention(model),
             first_.mention(node));
      }
      for (const NodeId operand : first_[node].operands) needed_late_[operand] = true;
    }
  }

  bool belongs_in_second(NodeId node) const { return needed_late_[node]; }

  /// The partial results lie next to each other along the axis that the first kernel's threads did not spread
  /// over.
  void choose_axes(NodeId reduction) {
    Expr count = 1;
    for (const AxisId axis : block_axes(reduction)) {
      part_in_first_ = part_in_first_ * schedule_.tree[axis].extent + Expr::axis(axis);
      count = count * schedule_.tree[axis].extent;
    }
    const std::vector<AxisId> kept = axes_in(first_[reduction].axes);
    const bool columns = has_fastest_axis(first_, first_[reduction].axes);
    part_axis_ = columns ? 0 : std::ssize(kept);
    origins_ = kept;
    origins_.insert(origins_.begin() + part_axis_, -1);
    for (const AxisId axis : origins_) second_.extents.push_back(axis < 0 ? count : first_.extents[axis]);
  }

  int second_axis(AxisId axis) const {
    return std::find(origins_.begin(), origins_.end(), axis) - origins_.begin();
  }

  NodeId copy(NodeId original, const std::vector<NodeId>& copies) {
    Node node = first_[original];
    for (NodeId& operand : node.operands) operand = copies[operand];
    fuse::replace_variables(node, [&](graph::Variable variable) {
      if (variable.kind == graph::Variable::Kind::Axis) return Expr::axis(second_axis(variable.id));
      return variable.kind == graph::Variable::Kind::Data ? Expr::data(copies[variable.id]) : Expr(variable);
    });
    node.axes = 0;
    for (const AxisId axis : axes_in(first_[original].axes)) node.axes |= fuse::axis_bit(second_axis(axis));
    return append(second_, std::move(node));
  }

  static NodeId append(Group& group, Node node) {
    group.nodes.push_back(std::move(node));
    return std::ssize(group.nodes) - 1;
  }

  /// Stores each part of a reduction's state in the first kernel, and returns the reduction of those in the
  /// second.
  NodeId pass_partial_state(NodeId reduction) {
    Node merging = first_[reduction];
    const AxisSet kept = merging.axes;
    merging.operands.clear();
    merging.axes = second_.all_axes() & ~fuse::axis_bit(part_axis_);
    merging.reduced = {part_axis_};
    if (schedule_.has_free_loops) merging.order = kOrderOfFreeParts;
    merging.order.chunk = 0;
    merging.merges = true;
    merging.is_split = false;

    Expr written;
    Expr read;
    std::vector<std::int64_t> shape;
    for (int axis = 0; axis < second_.rank(); ++axis) {
      written = written * second_.extents[axis] +
                (axis == part_axis_ ? part_in_first_ : Expr::axis(origins_[axis]));
      read = read * second_.extents[axis] + Expr::axis(axis);
      shape.push_back(first_.value_of(second_.extents[axis]));
    }
    Nest loops = schedule_.placements[reduction].loops;
    std::erase_if(loops, [&](const Loop& loop) { return schedule_.reduces(reduction, loop); });

    const std::vector<DType> state = fuse::state_dtypes(merging);
    for (int part = 0; part < std::ssize(state); ++part) {
      const std::string name =
          formatted("partial_{}{}", graph::name_of(merging.op), state.size() > 1 ? std::to_string(part) : "");
      const fuse::Argument argument{
          name,
          state[part],
          {fuse::Storage::Kind::Temporary, static_cast<int>(temporaries_.size())},
          first_.value_of(second_.size_of(second_.all_axes())) * size_of(state[part])};
      temporaries_.push_back({name, state[part], shape});
      const int number = std::ssize(first_.arguments);
      first_.arguments.push_back(argument);
      second_.arguments.push_back(argument);

      const NodeId result = append(first_, {.kind = Kind::Result,
                                            .dtype = state[part],
                                            .operands = {reduction},
                                            .number = part,
                                            .axes = kept});
      append(first_, {.kind = Kind::Store,
                      .dtype = state[part],
                      .operands = {result},
                      .number = number,
                      .index = written,
                      .axes = kept});
      schedule_.placements.insert(schedule_.placements.end(), {Placement{}, Placement{true, loops}});
      merging.operands.push_back(append(second_, {.kind = Kind::Load,
                                                  .dtype = state[part],
                                                  .number = number,
                                                  .index = read,
                                                  .axes = second_.all_axes()}));
    }
    // The stores have all its outer loops.
    const auto unrolled = std::find_if(loops.begin(), loops.end(),
                                       [](const Loop& loop) { return loop.parallel == Parallel::Unroll; });
    schedule_.placements[reduction].position =
        std::min<int>(schedule_.first_reduced_loop(reduction), unrolled - loops.begin());
    return append(second_, std::move(merging));
  }

  /// Leaves them in place, so that nodes keep their numbers, but nothing uses them any more.
  void drop_late_nodes(const std::vector<NodeId>& split) {
    for (NodeId node = 0; node < std::ssize(late_); ++node) {
      if (!late_[node] || std::binary_search(split.begin(), split.end(), node)) continue;
      first_.nodes[node] = {};
      schedule_.placements[node] = {};
      std::erase_if(first_.tensors, [&](const fuse::Tensor& tensor) { return tensor.node == node; });
    }
  }

  Schedule& schedule_;
  Group& first_;
  std::vector<fuse::Intermediate>& temporaries_;
  Group second_;
  std::vector<bool> late_;  // by node: it needs a result that is complete only in the second kernel
  std::vector<bool> needed_late_;
  std::vector<AxisId> origins_;  // by axis of the second group: the same axis of the first, or -1
  int part_axis_ = 0;
  Expr part_in_first_;
};

}  // namespace

std::optional<Group> split_off_second_stage(Schedule& schedule,
                                            std::vector<fuse::Intermediate>& temporaries) {
  return StageSplitter(schedule, temporaries).run();
}

}  // namespace surefuse::schedule
