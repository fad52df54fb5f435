#include "fuse/build_group.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "fuse/attention.h"
#include "fuse/inliner.h"
#include "fuse/product.h"
#include "fuse/short_rows.h"
#include "fuse/sort.h"

namespace surefuse::fuse {
namespace {

using graph::Op;
using Kind = Node::Kind;

class GroupBuilder {
 public:
  GroupBuilder(const Context& context, const Tasks& tasks, const TaskGroup& task_group,
               const BufferAssignment& read_from)
      : context_(context),
        tasks_(tasks),
        task_group_(task_group),
        read_from_(read_from),
        group_{.symbols = context.symbols(), .cut_reason = task_group.cut_reason},
        inliner_(context, group_, [this](ValueId value, const Index& index, const Guards& guards) {
          return resolve(value, index, guards);
        }) {}

  Group run(const BufferAssignment& stored_to, const std::optional<Piece>& piece) {
    if (tasks_.list[task_group_.members.front().task].is_attention) return build_attention(stored_to);
    const Task& leader = tasks_.list[task_group_.members.front().task];
    const bool has_fixed_axes = leader.is_product || leader.is_sort;
    has_fixed_axes ? number_fixed_axes(leader.is_product ? 2 : 1) : number_axes(piece);
    if (piece && piece->is_unrolled) {
      add_unrolled(stored_to, context_.value_of(piece->extent));
      return std::move(group_);
    }
    for (const Member& member : task_group_.members) add_member(member, stored_to, has_fixed_axes);
    if (piece) add_twins_and_border(stored_to, *piece);
    return std::move(group_);
  }

 private:
  void add_member(const Member& member, const BufferAssignment& stored_to, bool has_fixed_axes = false) {
    const Task& task = tasks_.list[member.task];
    const Index index = coordinates(member);
    const AxisSet axes = has_fixed_axes ? group_.all_axes() >> 1 : axes_of_results(member);
    if (task.is_scatter) {
      inliner_.scatter(task.value, task.own_index(index), stored_to(task.value), axes);
      return;
    }
    if (task.is_reduction) {
      add_reduction(member, index, axes);
    } else if (task.is_product) {
      add_product(task.value, index);
    } else if (task.is_sort) {
      add_sort(task, index);
    } else {
      computed_[task.value] = inliner_.compute(task.value, task.own_index(index));
    }
    store_results(task, index, axes, stored_to);
    // An input that is an output too is copied, and its other readers still read the input.
    if (tasks_.of[task.value] < 0) computed_.erase(task.value);
  }

  AxisSet axes_of_results(const Member& member) const {
    return axis_set(numbered(member, tasks_.list[member.task].result_dimensions()));
  }

  void store_results(const Task& task, const Index& index, AxisSet axes, const BufferAssignment& stored_to) {
    for (const ValueId result : task.results) {
      for (const Buffer& buffer : stored_to(result))
        inliner_.store(buffer, task.result_index(context_, index), computed_.at(result), axes);
    }
  }

  /// A member is added at every coordinate before the next one, which may reduce them all.
  void add_unrolled(const BufferAssignment& stored_to, std::int64_t length) {
    std::vector<std::map<ValueId, NodeId>> computed_at(length);
    const auto at_each_coordinate = [&](const auto& action) {
      for (std::int64_t coordinate = 0; coordinate < length; ++coordinate) {
        coordinates_[cut_leaf_] = coordinate;
        computed_.swap(computed_at[coordinate]);
        action();
        computed_.swap(computed_at[coordinate]);
      }
    };
    for (const Member& member : task_group_.members) {
      const Task& task = tasks_.list[member.task];
      if (!task.is_reduction) {
        at_each_coordinate([&] { add_member(member, stored_to); });
        continue;
      }
      std::vector<NodeId> terms;
      at_each_coordinate([&] { terms.push_back(term_of(member, coordinates(member))); });
      const std::vector<NodeId> state = reduce_unrolled(inliner_, context_[task.value], std::move(terms));
      for (const ValueId result : task.results) {
        const int part = result == task.value ? 0 : context_[result].axes[0];
        computed_[result] = cast(state[part], context_[result].dtype);
        for (auto& computed : computed_at) computed[result] = computed_[result];
        inliner_.name(result, computed_[result], coordinates(member));
      }
      store_results(task, coordinates(member), axes_of_results(member), stored_to);
    }
  }

  void add_twins_and_border(const BufferAssignment& stored_to, const Piece& piece) {
    const auto add_again_at = [&](const Expr& coordinate) {
      coordinates_[cut_leaf_] = coordinate;
      computed_.clear();
      for (const Member& member : task_group_.members) add_member(member, stored_to);
    };
    const Expr position = coordinates_.at(cut_leaf_) - piece.start;
    for (const Expr& start : piece.twins) add_again_at(start + position);
    axis_numbers_.erase(cut_leaf_);
    std::ranges::for_each(piece.border, add_again_at);
  }

  /// The other tasks each go over one result, and take their coordinates from its.
  Group build_attention(const BufferAssignment& stored_to) {
    const Task& leader = tasks_.list[task_group_.members.front().task];
    group_.extents = leader.space;
    const NodeId attention = add_attention(context_, inliner_, leader.value);
    for (const ValueId result : leader.results) {
      const std::vector<int> axes = result_axes(pass_of(context_[leader.value]), context_[result].axes[0]);
      const Index index = index_on(context_, result, axes);
      computed_[result] = inliner_.add({.kind = Kind::Result,
                                        .dtype = context_[result].dtype,
                                        .operands = {attention},
                                        .number = context_[result].axes[0],
                                        .axes = axis_set(axes)});
      for (const Buffer& buffer : stored_to(result))
        inliner_.store(buffer, index, computed_[result], axis_set(axes));
      for (const Member& member : std::span(task_group_.members).subspan(1)) {
        const Task& task = tasks_.list[member.task];
        if (task.reads.front().value != result) continue;
        const Index own = task.own_index(index_from(task, context_[result].shape, index));
        const NodeId value = inliner_.compute(task.value, own);
        for (const Buffer& buffer : stored_to(task.value)) inliner_.store(buffer, own, value, axis_set(axes));
      }
    }
    return std::move(group_);
  }

  /// Where a task reads that element of its only operand.
  Index index_from(const Task& task, const graph::Shape& shape, const Index& index) const {
    const std::vector<int> dimensions = task.reads.front().dimensions.value_or(std::vector<int>());
    graph::Shape in_order;
    for (const int dimension : dimensions) in_order.push_back(task.space[dimension]);
    const Index digits = inliner_.reshape_index(shape, in_order, index);
    Index own(task.space.size());
    for (std::size_t i = 0; i < digits.size(); ++i) own[dimensions[i]] = digits[i];
    return own;
  }

  void number_axes(const std::optional<Piece>& piece) {
    const Member& leader = leading_member();
    int position = 0;
    for (const int leaf : task_group_.space.leaves(leader.embedding, loop_order(leader))) {
      const bool is_cut = piece && piece->axis == position++;
      if (is_cut) cut_leaf_ = leaf;
      coordinates_[leaf] = is_cut ? piece->start : 0;
      if (is_cut && (piece->is_unrolled || context_.equal(piece->extent, 1))) continue;
      axis_numbers_[leaf] = group_.rank();
      coordinates_[leaf] = coordinates_[leaf] + Expr::axis(group_.rank());
      group_.extents.push_back(is_cut ? piece->extent : task_group_.space.extent(leaf));
    }
  }

  /// However the epilogue divides the batch, the rows and the columns, each is one axis, and its parts are
  /// digits. A sort has its rows in the place of the batch, and one more axis where a product has two.
  void number_fixed_axes(int after_batch) {
    const Member& leader = task_group_.members.front();
    const graph::Node& product = context_[tasks_.list[leader.task].value];
    const int rank = static_cast<int>(product.shape.size());
    std::vector<std::vector<int>> axes{std::vector<int>(rank - after_batch)};
    std::iota(axes.front().begin(), axes.front().end(), 0);
    for (int dimension = rank - after_batch; dimension < rank; ++dimension) axes.push_back({dimension});
    for (const std::vector<int>& dimensions : axes) {
      const Axes leaves = task_group_.space.leaves(leader.embedding, dimensions);
      Expr rest = Expr::axis(group_.rank());
      for (auto leaf = leaves.rbegin(); leaf != leaves.rend(); ++leaf) {
        const Expr outer =
            leaf + 1 == leaves.rend() ? 0 : graph::floor_div(rest, task_group_.space.extent(*leaf));
        coordinates_[*leaf] = rest - outer * task_group_.space.extent(*leaf);
        rest = outer;
      }
      Expr extent = 1;
      for (const int dimension : dimensions) extent = extent * product.shape[dimension];
      group_.extents.push_back(leaves.empty() ? 1 : extent);
    }
    group_.extents.push_back(context_[product.operands[0]].shape.back());
  }

  void add_product(ValueId value, const Index& index) {
    Node node{.kind = Kind::Product,
              .op = Op::Matmul,
              .number = graph::allows_tf32(context_[value]) ? 1 : 0,
              .axes = kResultAxes,
              .reduced = {kDepthAxis},
              .origin = context_.plan().origins[value]};
    for (const int side : {0, 1}) {
      const Index element = operand_index(context_, value, side, index, Expr::axis(kDepthAxis));
      node.operands.push_back(
          without_repeated_checks(group_, inliner_.pull(context_[value].operands[side], element)));
    }
    computed_[value] = inliner_.add(std::move(node));
    inliner_.name(value, computed_[value], index);
  }

  void add_sort(const Task& task, Index index) {
    const graph::Node& source = context_[task.value];
    Node node{.kind = Kind::Sort,
              .dtype = source.dtype,
              .op = Op::SortPass,
              .number = source.axes[0],
              .index = source.steps[0],
              .axes = axis_bit(kSortedRowAxis) | axis_bit(kRankAxis),
              .reduced = {kElementAxis}};
    index.back() = Expr::axis(kElementAxis);
    for (const ValueId part : source.operands) node.operands.push_back(inliner_.pull(part, index));
    const NodeId sort = inliner_.add(std::move(node));
    for (const ValueId result : task.results) {
      computed_[result] = inliner_.add({.kind = Kind::Result,
                                        .dtype = context_[result].dtype,
                                        .operands = {sort},
                                        .number = context_[result].axes[0]});
    }
  }

  std::optional<NodeId> resolve(ValueId value, const Index& index, const Guards& guards) {
    // The partition has made sure that the index is the one that the value was computed at.
    if (const auto here = computed_.find(value); here != computed_.end()) return here->second;
    const std::vector<Buffer> buffers = read_from_(value);
    if (buffers.empty()) return std::nullopt;
    const NodeId load = inliner_.load(buffers.front(), index, guards);
    if (tasks_.of[value] < 0 && named_.emplace(value, load).second) inliner_.name(value, load, index);
    return load;
  }

  /// The task whose order in memory the loops follow: a reduction, or else the first output with the fastest
  /// axis that most of the stored bytes have.
  const Member& leading_member() const {
    std::vector<const Member*> outputs;
    std::map<int, std::int64_t> stored_bytes;
    for (const Member& member : task_group_.members) {
      const Task& task = tasks_.list[member.task];
      if (task.is_reduction) return member;
      if (context_.outputs_of(task.value).empty()) continue;
      outputs.push_back(&member);
      if (context_.options().simplifies) stored_bytes[fastest_leaf(member)] += context_.bytes(task.value);
    }
    if (outputs.empty()) return task_group_.members.front();
    return *std::ranges::max(outputs, {},
                             [&](const Member* each) { return stored_bytes[fastest_leaf(*each)]; });
  }

  int fastest_leaf(const Member& member) const {
    const Axes leaves = task_group_.space.leaves(member.embedding, loop_order(member));
    return leaves.empty() ? -1 : leaves.back();
  }

  std::vector<int> loop_order(const Member& leader) const {
    const Task& task = tasks_.list[leader.task];
    return context_.options().simplifies ? task.memory_order : task.dimensions;
  }

  std::vector<int> numbered(const Member& member, const std::vector<int>& dimensions) const {
    std::vector<int> axes = task_group_.space.leaves(member.embedding, dimensions);
    std::erase_if(axes, [&](int leaf) { return !axis_numbers_.contains(leaf); });
    for (int& axis : axes) axis = axis_numbers_.at(axis);
    return axes;
  }

  Expr flat_coordinate(const std::vector<int>& axes) const {
    Expr flat;
    for (const int axis : axes) flat = flat * group_.extents[axis] + Expr::axis(axis);
    return flat;
  }

  Index coordinates(const Member& member) const {
    Index index;
    for (int dimension = 0; dimension < std::ssize(member.embedding); ++dimension) {
      Expr& flat = index.emplace_back();
      for (const int leaf : task_group_.space.leaves(member.embedding, {dimension}))
        flat = flat * task_group_.space.extent(leaf) + coordinates_.at(leaf);
    }
    return index;
  }

  /// A scan that looks back keeps its elements in shared memory, and widens them as it adds.
  DType dtype_of_terms(ValueId reduction) const {
    const bool looks_back = context_.plan().orders[reduction].kind == plan::Order::Kind::LookBack;
    return looks_back ? context_[reduction].dtype : plan::accumulator_dtype(context_[reduction]);
  }

  NodeId term_of(const Member& reduction, const Index& index) {
    const ValueId value = tasks_.list[reduction.task].value;
    return cast(inliner_.pull(context_[value].operands[0], index), dtype_of_terms(value));
  }

  void add_reduction(const Member& member, const Index& index, AxisSet axes) {
    const Task& task = tasks_.list[member.task];
    const graph::Node& source = context_[task.value];
    Node node{.kind = Kind::Reduce,
              .dtype = dtype_of_terms(task.value),
              .operands = {term_of(member, index)},
              .op = source.op,
              .accuracy = context_.plan().accuracies[task.value],
              .axes = axes,
              .reduced = numbered(member, task.reduced),
              .order = context_.plan().orders[task.value],
              .is_split = member.is_split,
              .origin = context_.plan().origins[task.value]};
    const Expr length = group_.size_of(axis_set(node.reduced));
    if (source.op == Op::ArgMax || source.op == Op::ArgMin) {
      const DType position =
          context_.value_of(length) < std::numeric_limits<std::int32_t>::max() ? DType::I32 : DType::I64;
      node.number = size_of(position);
      node.operands.push_back(
          inliner_.add({.kind = Kind::Index, .dtype = position, .index = flat_coordinate(node.reduced)}));
    }
    const NodeId reduction = inliner_.add(std::move(node));
    for (const ValueId result : task.results) {
      computed_[result] =
          result == task.value ? cast(reduction, source.dtype) : add_result(reduction, result, length);
      inliner_.name(result, reduction, index);
    }
    if (!context_.options().simplifies) group_.tensors.push_back(unnamed_tensor(member, reduction));
  }

  /// Records a reduction's dimensions, for a schedule that reaches it through a value computed from it.
  Tensor unnamed_tensor(const Member& member, NodeId reduction) const {
    Tensor tensor{"", reduction};
    for (int dimension = 0; dimension < std::ssize(member.embedding); ++dimension) {
      tensor.dimensions.push_back(numbered(member, {dimension}));
    }
    return tensor;
  }

  NodeId add_result(NodeId reduction, ValueId result, const Expr& length) {
    const int part = context_[result].axes[0];
    const NodeId state = inliner_.add({.kind = Kind::Result,
                                       .dtype = state_dtypes(group_[reduction])[part],
                                       .operands = {reduction},
                                       .number = part,
                                       .origin = context_.names(result).empty() ? -1 : result});
    if (group_[reduction].op == Op::Welford && part == 2) {
      // The state counts in floating point, which is not exact for a long reduction.
      const NodeId count = inliner_.add({.kind = Kind::Index, .dtype = DType::I64, .index = length});
      return inliner_.add({Kind::After, DType::I64, {count, state}});
    }
    return cast(state, context_[result].dtype);
  }

  NodeId cast(NodeId node, DType dtype) {
    return group_[node].dtype == dtype ? node : inliner_.apply(Op::Cast, dtype, {node});
  }

  const Context& context_;
  const Tasks& tasks_;
  const TaskGroup& task_group_;
  const BufferAssignment& read_from_;
  Group group_;
  Inliner inliner_;
  // By leaf of the group's space.
  std::map<int, int> axis_numbers_;
  std::map<int, Expr> coordinates_;
  int cut_leaf_ = -1;
  std::map<ValueId, NodeId> computed_;
  std::set<std::pair<ValueId, NodeId>> named_;
};

}  // namespace

Group build_group(const Context& context, const Tasks& tasks, const TaskGroup& task_group,
                  const BufferAssignment& read_from, const BufferAssignment& stored_to,
                  const std::optional<Piece>& piece) {
  return GroupBuilder(context, tasks, task_group, read_from).run(stored_to, piece);
}

Group build_copy(const Context& context, const graph::Shape& shape, const Buffer& from, const Buffer& to) {
  Group group{.symbols = context.symbols()};
  Index index;
  for (const Expr& extent : shape) {
    index.push_back(context.equal(extent, 1) ? 0 : Expr::axis(group.rank()));
    if (index.back() != 0) group.extents.push_back(extent);
  }
  Inliner inliner(context, group, nullptr);
  inliner.store(to, index, inliner.load(from, index), group.all_axes());
  return group;
}

}  // namespace surefuse::fuse
