#include "fuse/task.h"

#include <algorithm>
#include <numeric>

#include "fuse/attention.h"
#include "fuse/inliner.h"
#include "fuse/pieces.h"
#include "fuse/product.h"
#include "fuse/repetition.h"
#include "plan/tiles.h"

namespace surefuse::fuse {
namespace {

using graph::Op;
using graph::Variable;

// A block takes 64 columns, so from here on the columns alone give each SM several blocks.
constexpr std::int64_t kEnoughColumns = 1 << 15;
// Below these, a second launch costs more than idle SMs do.
constexpr std::int64_t kShortColumn = 256;
constexpr std::int64_t kSmallReduction = 1 << 17;

constexpr int kMostSplitRank = 16;

bool has(const std::vector<int>& list, int item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

std::optional<Expr> coefficient(const Expr& expr, int axis) {
  return linear_coefficient(expr, Variable{Variable::Kind::Axis, axis});
}

/// The dimensions that give `flat` when flattened, if that is all that it is, and it spans `elements`.
std::optional<std::vector<int>> as_dimensions(const Context& context, const Task& task, Expr flat,
                                              const Expr& elements) {
  std::vector<int> found;
  Expr stride = 1;
  while (flat != 0) {
    const auto next = std::find_if(task.dimensions.begin(), task.dimensions.end(), [&](int dimension) {
      const std::optional<Expr> step = coefficient(flat, dimension);
      return step && is_size(*step) && context.equal(*step, stride);
    });
    if (next == task.dimensions.end()) return std::nullopt;
    flat = flat - *coefficient(flat, *next) * Expr::axis(*next);
    stride = stride * task.space[*next];
    found.insert(found.begin(), *next);
  }
  return context.equal(stride, elements) ? std::optional(found) : std::nullopt;
}

/// How far `offset` moves over the first few steps along a dimension, scaled to that many. A window or an
/// upsampling has no one stride, but still lies somewhere in memory.
std::int64_t rough_stride(const Context& context, const graph::Shape& space, const Expr& offset,
                          int dimension) {
  constexpr std::int64_t kSteps = 8;
  if (const std::optional<Expr> stride = coefficient(offset, dimension))
    return is_size(*stride) ? saturating_mul(std::abs(context.value_of(*stride)), kSteps) : 0;
  const std::int64_t steps = std::min(kSteps, context.value_of(space[dimension]) - 1);
  const auto offset_at = [&](std::int64_t coordinate) {
    return context.value_of(graph::substitute(offset, [&](Variable variable) {
      if (variable.kind == Variable::Kind::Symbol) return Expr(variable);
      return Expr(variable == Variable{Variable::Kind::Axis, dimension} ? coordinate : 0);
    }));
  };
  return steps < 1 ? 0 : saturating_mul(std::abs(offset_at(steps) - offset_at(0)), kSteps) / steps;
}

/// Sorts the dimensions by their strides in `offset`. Those that have none keep their places.
std::vector<int> order_in_memory(const Context& context, const graph::Shape& space, const Expr& offset) {
  std::vector<int> order(space.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> places;
  std::vector<std::pair<std::int64_t, int>> strided;
  for (int dimension = 0; dimension < std::ssize(space); ++dimension) {
    const std::int64_t stride = rough_stride(context, space, offset, dimension);
    if (stride == 0) continue;
    places.push_back(dimension);
    strided.emplace_back(-stride, dimension);
  }
  std::sort(strided.begin(), strided.end());
  for (std::size_t i = 0; i < places.size(); ++i) order[places[i]] = strided[i].second;
  return order;
}

class TaskFinder {
 public:
  TaskFinder(const Context& context, const std::vector<bool>& realized)
      : context_(context), realized_(realized) {
    tasks_.of.assign(realized.size(), -1);
  }

  Tasks run() {
    for (ValueId value = 0; value < std::ssize(realized_); ++value) {
      const graph::Node& node = context_[value];
      if (node.op == Op::Operand && !realized_[value]) realized_[value] = needs_packing(value);
      if (context_.elements(value) == 0 || !(realized_[value] || !context_.outputs_of(value).empty()))
        continue;
      if (node.op != Op::Result) tasks_.list.push_back(describe_task(value));
      const int task = node.op == Op::Result ? tasks_.of[node.operands[0]] : std::ssize(tasks_.list) - 1;
      if (!graph::has_several_results(node.op)) tasks_.list[task].results.push_back(value);
      if (realized_[value]) tasks_.of[value] = task;
    }
    return std::move(tasks_);
  }

 private:
  Task describe_task(ValueId value) {
    const graph::Node& node = context_[value];
    Task task{.value = value,
              .is_reduction = graph::is_reduction(node.op),
              .is_scan = graph::is_scan(node.op),
              .is_scatter = node.op == Op::Scatter,
              .is_product = node.op == Op::Matmul,
              .is_attention = node.op == Op::Attention,
              .is_sort = node.op == Op::SortPass,
              .is_loop = node.op == Op::Search || node.op == Op::SegmentReduce,
              .accumulates = node.op == Op::Scatter && !node.axes.empty(),
              .is_packed = node.op == Op::Operand};
    task.space = task.is_reduction ? context_[node.operands[0]].shape : node.shape;
    if (task.is_scatter) task.space = context_[node.operands[graph::kScatterSource]].shape;
    if (task.is_attention) task.space = attention_extents(context_, value);
    task.owners.resize(task.space.size());
    std::iota(task.owners.begin(), task.owners.end(), 0);
    Index index;
    Expr leading_offset;
    do {
      index = task.own_index(number_dimensions(task));
      leading_offset = find_reads(task, index);
    } while (split_for_reads(task) || reverse_for_scan(task));
    task.memory_order = task.read_order = order_in_memory(context_, task.space, leading_offset);
    if (task.is_scatter) {
      task.reads.push_back({node.operands[0], std::nullopt});
    } else if (!task.is_reduction && !context_.outputs_of(value).empty()) {
      const Buffer& output = context_.output(context_.outputs_of(value).front());
      task.memory_order = order_in_memory(context_, task.space, output.offset(index));
    }
    if (task.is_sort) std::ranges::sort(task.memory_order);
    // A scan in tiles has its threads along the row, however that is stored.
    if (task.is_scan && context_.plan().orders[value].is_fixed())
      std::stable_partition(task.memory_order.begin(), task.memory_order.end(),
                            [&](int each) { return !has(task.reduced, each); });
    if (task.is_reduction) classify_reduction(task);
    if (task.is_packed || task.is_product) order_as_matrices(task);
    if (task.is_product) {
      if (const std::optional<MatrixAccess> right = matrix_access(node.operands[1]))
        task.right_is_column_major = !right->second_is_inner;
    }
    return task;
  }

  /// How the last two dimensions of a value lie in memory, if it is a view of a stored one that suits a
  /// product.
  std::optional<MatrixAccess> matrix_access(ValueId value) const {
    Task task{.space = context_[value].shape};
    Group scratch{context_.symbols(), task.space};
    Inliner inliner(context_, scratch, [&](ValueId stored, const Index& at, const Guards& guards) {
      return is_stored(stored) ? std::optional(inliner.load(likely_residence(stored), at, guards))
                               : std::nullopt;
    });
    const Index index = number_dimensions(task);
    const auto axis = [&](int dimension) { return index[dimension] == 0 ? -1 : dimension; };
    const NodeId element = inliner.pull(value, index);
    return as_matrix_access(scratch, element, axis(scratch.rank() - 2), axis(scratch.rank() - 1));
  }

  bool is_stored(ValueId value) const { return realized_[value] || context_[value].op == Op::Input; }

  plan::OperandForm form_of(ValueId operand) const {
    return static_cast<plan::OperandForm>(context_[operand].axes[0]);
  }

  bool needs_packing(ValueId operand) const {
    if (form_of(operand) == plan::OperandForm::Prologue) return false;
    const std::optional<MatrixAccess> access = matrix_access(operand);
    return !access || (form_of(operand) == plan::OperandForm::RowMajor && !access->second_is_inner);
  }

  /// The batch comes first. Only a packed operand may have its columns contiguous, as its source has.
  void order_as_matrices(Task& task) const {
    std::vector<int>& order = task.memory_order;
    const int rows = static_cast<int>(order.size()) - 2;
    const bool keeps_columns =
        task.is_packed && form_of(task.value) == plan::OperandForm::Matrix && order.back() == rows;
    std::iota(order.begin(), order.end(), 0);
    if (keeps_columns) std::swap(order[rows], order[rows + 1]);
  }

  Index number_dimensions(Task& task) const {
    Index index(task.space.size());
    task.dimensions.clear();
    for (int dimension = 0; dimension < std::ssize(index); ++dimension) {
      if (context_.equal(task.space[dimension], 1)) continue;
      index[dimension] = Expr::axis(dimension);
      task.dimensions.push_back(dimension);
      if (task.is_reduction && has(context_[task.value].axes, dimension)) task.reduced.push_back(dimension);
    }
    return index;
  }

  bool may_choose_space(const Task& task) const {
    return context_.options().uses_sizes && !task.reversed && !task.is_reduction && !task.is_product &&
           !task.is_attention && !task.is_packed && !task.is_irregular();
  }

  /// A scan from the end, as in the gradient of one from the start, is read backwards. With that dimension
  /// reversed the read is one for one, and the task can join the scan's kernel.
  bool reverse_for_scan(Task& task) const {
    if (!may_choose_space(task) || task.is_scatter) return false;
    for (const auto& [value, position] : irregular_reads_) {
      if (!graph::is_scan(context_[value].op)) continue;
      for (const int dimension : task.dimensions) {
        const Expr forwards = graph::substitute(position, [&](Variable variable) {
          return Expr(variable) == Expr::axis(dimension) ? task.space[dimension] - 1 - Expr(variable)
                                                         : Expr(variable);
        });
        if (!as_dimensions(context_, task, forwards, graph::product(context_[value].shape))) continue;
        task.reversed = dimension;
        return true;
      }
    }
    return false;
  }

  /// After a group norm, channel c reads the mean of group c / G. With c split in two that is one for one,
  /// and the task can join the kernel that computes the mean.
  bool split_for_reads(Task& task) const {
    if (!may_choose_space(task) || std::ssize(task.space) >= kMostSplitRank) return false;
    for (const auto& [value, position] : irregular_reads_) {
      for (const graph::Term& term : position.terms()) {
        for (const graph::Atom& atom : term.factors) {
          if (atom.compound && atom.compound->kind == graph::Compound::Kind::FloorDiv &&
              split(task, *atom.compound))
            return true;
        }
      }
    }
    return false;
  }

  bool split(Task& task, const graph::Compound& quotient) const {
    const std::optional<Variable> axis = quotient.left.variable();
    if (!axis || axis->kind != Variable::Kind::Axis || !is_size(quotient.right)) return false;
    const std::optional<Expr> outer = context_.quotient(task.space[axis->id], quotient.right);
    if (!outer || context_.equal(*outer, 1) || context_.equal(quotient.right, 1)) return false;
    task.space[axis->id] = quotient.right;
    task.space.insert(task.space.begin() + axis->id, *outer);
    task.owners.insert(task.owners.begin() + axis->id, int{task.owners[axis->id]});
    return true;
  }

  /// Builds the task alone, to see what it reads. Returns the offset of the read that moves the most bytes,
  /// or of attention's queries.
  Expr find_reads(Task& task, const Index& index) {
    Group scratch{context_.symbols(), task.space};
    Expr leading_offset;
    std::int64_t leading_bytes = 0;
    task.reads.clear();
    irregular_reads_.clear();
    Inliner inliner(context_, scratch, [&](ValueId value, const Index& at, const Guards& guards) {
      if (context_[value].op == Op::Scalar && !has(task.scalars, value)) task.scalars.push_back(value);
      if (!is_stored(value)) return std::optional<NodeId>();
      const graph::Shape& shape = context_[value].shape;
      const Expr flat = flatten(at, shape);
      task.reads.push_back({value, as_dimensions(context_, task, flat, graph::product(shape))});
      if (task.is_product || task.is_attention || task.is_sort ||
          (task.is_reduction && has_many_parts(context_[value])))
        task.reads.back().dimensions.reset();
      if (realized_[value] && !task.reads.back().dimensions) irregular_reads_.emplace_back(value, flat);
      const Buffer residence = likely_residence(value);
      const NodeId load = inliner.load(residence, at, guards);
      const std::int64_t bytes =
          context_.value_of(scratch.size_of(scratch[load].axes)) * size_of(scratch[load].dtype);
      if (task.is_attention ? task.reads.size() == 1 : bytes > leading_bytes)
        std::tie(leading_bytes, leading_offset) = std::pair(bytes, residence.offset(at));
      return std::optional(load);
    });
    if (task.is_reduction) {
      inliner.pull(context_[task.value].operands[0], index);
    } else if (task.is_attention) {
      add_attention(context_, inliner, task.value);
    } else if (task.is_product) {
      const std::vector<ValueId>& operands = context_[task.value].operands;
      scratch.extents.push_back(context_[operands[0]].shape.back());
      for (const int side : {0, 1})
        inliner.pull(operands[side],
                     operand_index(context_, task.value, side, index, Expr::axis(scratch.rank() - 1)));
    } else if (task.is_sort) {
      const std::vector<ValueId>& keys = context_[task.value].operands;
      Index element = index;
      element.back() = Expr::axis(scratch.rank());
      scratch.extents.push_back(context_[keys.front()].shape.back());
      for (const ValueId part : keys) inliner.pull(part, element);
    } else if (task.is_scatter) {
      inliner.scatter(task.value, index, {}, 0);
    } else if (realized_[task.value]) {
      inliner.compute(task.value, index);
    } else {
      inliner.pull(task.value, index);
    }
    task.node_count = std::ssize(scratch.nodes) + 1;
    task.code_size = 1;
    for (const Node& node : scratch.nodes) task.code_size += code_size_of(node.op);
    std::stable_sort(task.reads.begin(), task.reads.end(), [&](const Read& a, const Read& b) {
      return context_.elements(a.value) > context_.elements(b.value);
    });
    return leading_offset;
  }

  Buffer likely_residence(ValueId value) const {
    if (context_[value].op == Op::Input) return context_.input(value);
    if (!context_.outputs_of(value).empty()) return context_.output(context_.outputs_of(value).front());
    const Task& task = tasks_.list[tasks_.of[value]];
    return {{.dtype = context_[value].dtype, .storage = {Storage::Kind::Temporary, value}},
            dense_strides(task.stored_shape(context_, value), task.result_order(context_, value))};
  }

  void classify_reduction(Task& task) const {
    const auto fastest = std::find_if(task.memory_order.rbegin(), task.memory_order.rend(),
                                      [&](int dimension) { return has(task.dimensions, dimension); });
    task.is_inner = fastest == task.memory_order.rend() || has(task.reduced, *fastest);
    if (task.is_scan || !context_.options().uses_sizes) return;
    const graph::Node& node = context_[task.value];
    const std::int64_t results = context_.elements(task.value);
    const std::int64_t length = context_.elements(node.operands[0]) / results;
    const plan::Order& order = context_.plan().orders[task.value];
    if (order.kind == plan::Order::Kind::Columns) {
      task.is_split = order.chunk != 0;
    } else if (task.is_inner || context_.plan().directions[task.value] == plan::Direction::AlongRows ||
               order.is_fixed()) {
      task.is_split = length > plan::kLongestRow;
    } else {
      task.is_split =
          length > kShortColumn && results < kEnoughColumns && length * results >= kSmallReduction;
    }
  }

  const Context& context_;
  std::vector<bool> realized_;
  Tasks tasks_;
  // The computed values that the latest task does not read one for one, and the positions that it reads.
  std::vector<std::pair<ValueId, Expr>> irregular_reads_;
};

/// For each dimension of a reduction's result, the dimension of its space.
std::vector<int> result_to_space(const Context& context, const Task& task) {
  const graph::Node& node = context[task.value];
  std::vector<int> dimensions(task.space.size());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  if (node.shape.size() < task.space.size())
    std::erase_if(dimensions, [&](int d) { return has(node.axes, d); });
  return dimensions;
}

}  // namespace

std::vector<int> Task::result_dimensions() const {
  std::vector<int> kept = dimensions;
  if (!is_scan) std::erase_if(kept, [&](int dimension) { return has(reduced, dimension); });
  return kept;
}

Index Task::own_index(const Index& index) const {
  Index whole(owners.empty() ? 0 : owners.back() + 1);
  for (int i = 0; i < std::ssize(index); ++i)
    whole[owners[i]] = whole[owners[i]] * space[i] + (reversed == i ? space[i] - 1 - index[i] : index[i]);
  return whole;
}

Index Task::result_index(const Context& context, const Index& index) const {
  if (!is_reduction) return own_index(index);
  Index result;
  for (const int dimension : result_to_space(context, *this)) {
    result.push_back(!is_scan && has(reduced, dimension) ? 0 : index[dimension]);
  }
  return result;
}

std::vector<int> Task::result_order(const Context& context, ValueId result) const {
  std::vector<int> order;
  if (is_scatter || is_attention) {
    order.resize(context[result].shape.size());
    std::iota(order.begin(), order.end(), 0);
    // If the queries have their heads inside their tokens, the next projection wants the result that way too.
    if (is_attention && graph::is_narrow_float(context[result].dtype))
      std::ranges::copy_if(memory_order, order.begin(), [](int axis) { return axis <= kQueryAxis; });
    return order;
  }
  for (const int dimension : memory_order) {
    if (!is_reduction && !has(order, owners[dimension])) order.push_back(owners[dimension]);
  }
  if (!is_reduction) return order;
  const std::vector<int> in_space = result_to_space(context, *this);
  for (const int dimension : memory_order) {
    const auto place = std::find(in_space.begin(), in_space.end(), dimension);
    if (place != in_space.end()) order.push_back(place - in_space.begin());
  }
  return order;
}

graph::Shape Task::stored_shape(const Context& context, ValueId result) const {
  graph::Shape shape = context[result].shape;
  if (!is_packed) return shape;
  // A long row starts at a line of the cache, and a short one at a sector.
  constexpr int kLineBytes = 128;
  const int element_bytes = size_of(context[result].dtype);
  Expr& row = shape[memory_order.back()];
  const int multiple =
      (context.value_of(row) * element_bytes >= 8 * kLineBytes ? kLineBytes : plan::kStepBytes) /
      element_bytes;
  if (context.value_of(row) % multiple != 0) row = multiple * graph::ceil_div(row, multiple);
  return shape;
}

Tasks find_tasks(const Context& context, const std::vector<bool>& realized) {
  return TaskFinder(context, realized).run();
}

}  // namespace surefuse::fuse
