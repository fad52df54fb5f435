#include "fuse/partition.h"

#include <algorithm>
#include <queue>

#include "fuse/epilogue.h"
#include "plan/cost.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::fuse {
namespace {

// Downstream compilers are worse than linear in the size of a kernel, but compile several kernels at once.
constexpr int kMostNodes = 2000;
// With their sizes and strides, this many pointers fit the 4 KB that every GPU allows for parameters.
constexpr std::size_t kMostArguments = 128;
// Column sums stay in registers while a block takes row after row, and the row itself needs about this many.
constexpr int kRegistersOfElement = 2;
constexpr int kLeastColumnSums = 2;
constexpr std::int64_t kMostElementsOfWarp = 2048;
constexpr std::int64_t kWarpsOnRows = 4;
// Of a tensor that one kernel transposes and another reduces.
constexpr double kReadsIfApart = 2;
// Across the rows of a result, a CPU stores a vector's lanes one at a time.
constexpr double kWasteOfCpuScatter = 8;
// The rows of a nested reduction stay in the shared memory of one cluster, two blocks to an SM.
constexpr std::int64_t kMostNestedRows = 64;
constexpr std::int64_t kBlocksInCluster = 8;
constexpr std::int64_t kMostElementsOfBlock = 49152;
constexpr int kMostDependenciesSearched = 256;
constexpr int kMostReadersTried = 3;
// A tensor with this many times fewer elements than a task's space adds little to its traffic or its memory.
constexpr std::int64_t kNegligible = 8;

/// How a task would fit into a group, or why it would not.
struct Fit {
  std::string obstacle;
  Space space;
  Embedding embedding;
  std::vector<Sweep> sweeps;
  Axes nested;
  bool late = false;
};

class Partitioner {
 public:
  Partitioner(const Context& context, const Tasks& tasks) : context_(context), tasks_(tasks) {}

  std::vector<TaskGroup> run() {
    for (int task = 0; task < std::ssize(tasks_.list); ++task) place(task);
    return in_launch_order();
  }

 private:
  int group_computing(ValueId value) const { return tasks_.of[value] < 0 ? -1 : group_of_[tasks_.of[value]]; }

  std::vector<int> candidates(const Task& task) {
    std::vector<int> found;
    const auto consider = [&](int group) {
      if (group >= 0 && std::find(found.begin(), found.end(), group) == found.end()) found.push_back(group);
    };
    for (const Read& read : task.reads) consider(group_computing(read.value));
    for (const Read& read : task.reads) {
      const std::vector<int>& readers = readers_[read.value];
      std::for_each_n(readers.rbegin(), std::min<int>(std::ssize(readers), kMostReadersTried), consider);
    }
    if (!groups_.empty() && spares_a_launch(task, groups_.back())) consider(std::ssize(groups_) - 1);
    return found;
  }

  /// A reduction that takes less time than a launch joins one of the same shape, whatever that reads.
  bool spares_a_launch(const Task& task, const TaskGroup& group) const {
    const Task& first = tasks_.list[group.members.front().task];
    return task.is_reduction && task.reduced == first.reduced && task.space == first.space &&
           group.phase == timeline_.phase(task.value) && !first.is_product && !task.is_product &&
           context_.options().uses_sizes &&
           context_.bytes(context_[task.value].operands[0]) <= plan::kBytesInLaunchTime;
  }

  void place(int number) {
    const Task& task = tasks_.list[number];
    std::string reason;
    for (const int group : candidates(task)) {
      Fit fit = try_fit(task, group);
      if (fit.obstacle.empty()) return join(number, group, std::move(fit));
      if (reason.empty()) reason = std::move(fit.obstacle);
    }
    if (reason.empty()) reason = "shares no data with an earlier kernel";
    groups_.push_back({.gap = timeline_.gap(task.value),
                       .phase = timeline_.phase(task.value),
                       .cut_reason = formatted("{} {}", context_.mention(task.value), reason)});
    needs_.emplace_back();
    is_needed_.push_back(false);

    Fit fit{.embedding = Embedding(task.space.size()), .late = task.is_split};
    for (const int dimension : task.dimensions)
      fit.embedding[dimension] = {fit.space.add_axis(task.space[dimension])};
    if (task.is_reduction) fit.sweeps = {sweep_of(task, fit)};
    join(number, std::ssize(groups_) - 1, std::move(fit));
  }

  Sweep sweep_of(const Task& task, const Fit& fit) const {
    return {fit.space.leaves(fit.embedding, task.reduced), context_.plan().orders[task.value], task.is_inner,
            task.is_scan, task.is_split};
  }

  Fit try_fit(const Task& task, int number) const {
    const TaskGroup& group = groups_[number];
    if (group.code_size + task.code_size > kMostNodes ||
        group.arguments.size() + task.reads.size() + task.scalars.size() >= kMostArguments) {
      return {"would make the kernel too large"};
    }
    if (std::string obstacle = product_obstacle(context_, tasks_, group, task); !obstacle.empty())
      return {std::move(obstacle)};
    if (group.phase < timeline_.phase(task.value) &&
        !(can_move_ahead(task, group.gap) && (task.is_product || gains_by_moving(task, number))))
      return {group.gap < timeline_.gap(task.value) ? "comes after an opaque step" : "comes after a product"};
    if (const std::optional<ValueId> old = still_needed(task, number))
      return {formatted("overwrites {}, which must be read first", context_.mention(*old))};
    for (const Read& read : task.reads) {
      const int source = group_computing(read.value);
      if (source == number && !(read.dimensions && has_own_coordinates(read.value))) {
        return {formatted("does not read {} element for element", context_.mention(read.value))};
      }
      if (source >= 0 && source != number && may_depend(source, number)) {
        return {formatted("needs {}, which comes from a later kernel", context_.mention(read.value))};
      }
    }

    if (tasks_.list[group.members.front().task].is_attention)
      return {"", group.space, Embedding(task.space.size())};
    if (task.is_product) return {"", group.space, group.members.front().embedding};

    // The largest tensor that both have settles how the task's dimensions lie over the group's axes.
    const auto anchor = [&](bool computed_here) {
      const auto read = std::find_if(task.reads.begin(), task.reads.end(), [&](const Read& candidate) {
        return candidate.dimensions && group.layouts.contains(candidate.value) &&
               (!computed_here || group_computing(candidate.value) == number);
      });
      return read == task.reads.end() ? nullptr : &*read;
    };
    if (anchor(true) == nullptr && !shares_much(task, group) && !spares_a_launch(task, group))
      return {"shares little data with an earlier kernel"};
    Fit fit = try_anchor(task, number, anchor(false));
    const bool has_other_anchor = anchor(true) != nullptr && anchor(true) != anchor(false);
    return fit.obstacle.empty() || !has_other_anchor ? fit : try_anchor(task, number, anchor(true));
  }

  /// Whether the coordinates of its task are those of the value.
  bool has_own_coordinates(ValueId value) const {
    const Task& task = tasks_.list[tasks_.of[value]];
    return !task.is_scatter && !task.reversed;
  }

  bool can_move_ahead(const Task& task, int gap) const {
    return std::ranges::all_of(task.reads, [&](const Read& read) {
      const int source = group_computing(read.value);
      return (source < 0 ? timeline_.ready_gap(read.value) : groups_[source].gap) <= gap;
    });
  }

  /// A result that is made early takes memory for longer, unless it is small or spares storing an operand.
  bool gains_by_moving(const Task& task, int number) const {
    const std::int64_t results = context_.elements(task.value);
    if (results * kNegligible <= context_.value_of(graph::product(task.space))) return true;
    return std::ranges::any_of(task.reads, [&](const Read& read) {
      return group_computing(read.value) == number &&
             (task.is_scatter || context_.elements(read.value) * kNegligible > results);
    });
  }

  std::vector<ValueId> overwritten_by(const Task& task) const {
    std::vector<ValueId> found;
    for (const ValueId result : task.results) {
      const std::vector<ValueId>& values = timeline_.overwritten_by(result);
      found.insert(found.end(), values.begin(), values.end());
    }
    return found;
  }

  /// A value that the task overwrites, and that something would read after the group has run.
  std::optional<ValueId> still_needed(const Task& task, int number) const {
    if (!context_.options().constrains_loops) return std::nullopt;
    const int gap = groups_[number].gap;
    for (const ValueId old : overwritten_by(task)) {
      const bool is_read_later =
          last_reader_[old] > std::ssize(group_of_) && groups_[number].phase < timeline_.phase(task.value);
      if (is_read_later || timeline_.last_step_reading(old) >= gap) return old;
      for (const int reader : readers_[old]) {
        if (reader == number ? task.is_scatter : groups_[reader].gap > gap || may_depend(reader, number))
          return old;
      }
    }
    return std::nullopt;
  }

  bool shares_much(const Task& task, const TaskGroup& group) const {
    const std::int64_t elements = context_.value_of(graph::product(task.space));
    return std::any_of(task.reads.begin(), task.reads.end(), [&](const Read& read) {
      return context_.elements(read.value) >= elements && group.arguments.contains(read.value);
    });
  }

  Fit try_anchor(const Task& task, int number, const Read* anchor) const {
    const TaskGroup& group = groups_[number];
    Fit fit{"", group.space, Embedding(task.space.size()), group.sweeps, group.nested};
    const char* const other_shape = "has a shape that does not match the earlier kernel's loops";
    std::vector<int> rest = task.dimensions;
    Axes taken;
    if (anchor != nullptr) {
      taken = group.layouts.at(anchor->value);
      if (!fit.space.embed(context_, task.space, *anchor->dimensions, taken, fit.embedding))
        return {other_shape};
      for (const int dimension : *anchor->dimensions) std::erase(rest, dimension);
    }
    if (!rest.empty() &&
        !fit.space.embed(context_, task.space, rest, fit.space.other_leaves(taken), fit.embedding)) {
      return {other_shape};
    }

    std::optional<ValueId> late_read;
    for (const Read& read : task.reads) {
      if (group_computing(read.value) != number) continue;
      if (fit.space.leaves(fit.embedding, *read.dimensions) !=
          fit.space.leaves(group.layouts.at(read.value))) {
        return {formatted("reads {} in another order than it is computed in", context_.mention(read.value))};
      }
      if (group.late.contains(read.value)) late_read = read.value;
    }
    fit.late = late_read.has_value();

    const Axes left_out = fit.space.other_leaves(fit.space.leaves(fit.embedding, task.dimensions));
    if (!left_out.empty()) {
      if (!task.is_reduction) return follows_a_sweep(fit, left_out) ? fit : Fit{other_shape};
      return try_nesting(task, left_out, fit) ? fit
                                              : Fit{"reduces over other axes than the earlier kernel does"};
    }
    if (late_read)
      return {formatted("needs {}, which is reduced across blocks", context_.mention(*late_read))};
    if (task.is_reduction) add_sweep(task, fit);
    if (fit.obstacle.empty() && is_slower_than_apart(task, group, fit))
      return {"is stored across the rows of a reduction, which a kernel of its own does faster"};
    if (fit.obstacle.empty() && task.is_reduction && group.sweeps.empty() && spoils_a_transpose(group, fit))
      return {"has rows too long to load across, as the earlier kernel does in tiles"};
    return fit;
  }

  /// Whether a task without these axes has one element for each result of some reduction.
  static bool follows_a_sweep(const Fit& fit, const Axes& left_out) {
    return std::ranges::any_of(fit.sweeps, [&](const Sweep& sweep) {
      Axes with_nested = sweep.axes;
      with_nested.insert(with_nested.end(), fit.nested.begin(), fit.nested.end());
      return !sweep.is_scan && sweep.is_split == fit.late &&
             (fit.space.same_set(sweep.axes, left_out) || fit.space.same_set(with_nested, left_out));
    });
  }

  std::int64_t length_of(const Space& space, const Axes& axes) const {
    Expr length = 1;
    for (const int axis : axes) length = length * space.extent(axis);
    return context_.value_of(length);
  }

  /// For a reduction over the results of a few rows, which then have to stay on chip together.
  bool try_nesting(const Task& task, const Axes& left_out, Fit& fit) const {
    if (fit.sweeps.size() != 1 || task.is_scan || !context_.options().constrains_loops ||
        context_.plan().directions[task.value] != plan::Direction::AlongRows)
      return false;
    const Sweep& rows = fit.sweeps.front();
    if (!rows.is_inner || rows.is_split || !rows.order.is_fixed() ||
        rows.order.kind != plan::Order::Kind::Rows || !fit.space.same_set(rows.axes, left_out))
      return false;
    // A CPU would compute its functions one at a time, and in a kernel of their own it takes vectors.
    if (context_.plan().is_for_cpu && task.has_functions()) return false;
    const Axes axes = fit.space.leaves(fit.embedding, task.reduced);
    if (!fit.nested.empty()) return fit.space.leaves(fit.nested) == axes;
    const std::int64_t count = length_of(fit.space, axes);
    if (count > kMostNestedRows ||
        context_.elements(task.value) * kBlocksInCluster < plan::kMultiprocessors ||
        ceil_quotient(count, kBlocksInCluster) * length_of(fit.space, rows.axes) > kMostElementsOfBlock)
      return false;
    fit.nested = axes;
    return true;
  }

  /// How many times its own bytes a store costs, if it is contiguous across a reduction's vectors.
  double crosswise_waste(const Space& space, const Sweep& sweep, int element_bytes) const {
    if (context_.plan().is_for_cpu) return kWasteOfCpuScatter;
    if (!sweep.is_inner) return 1;  // the threads along a column share the result's runs
    // A warp holds only a few whole rows, so the runs are short.
    const double rows_of_warp =
        std::max(1.0 * kMostElementsOfWarp / length_of(space, space.leaves(sweep.axes)), 1.0);
    return plan::sector_waste(rows_of_warp * element_bytes);
  }

  /// Apart, such a result would be stored in tiles, at the cost of reading its operands again.
  bool is_slower_than_apart(const Task& task, const TaskGroup& group, const Fit& fit) const {
    const auto rows = std::ranges::find_if(fit.sweeps, [&](const Sweep& each) {
      return context_.plan().is_for_cpu || ((each.is_inner || !each.is_scan) && each.order.is_fixed());
    });
    if (rows == fit.sweeps.end() || !context_.options().uses_sizes) return false;
    const Axes row_axes = fit.space.leaves(rows->axes);
    const auto wasted_bytes = [&](const Task& stored, const Embedding& embedding) {
      const bool is_full_size =
          fit.space.other_leaves(fit.space.leaves(embedding, stored.dimensions)).empty();
      if (stored.is_reduction || !is_full_size || context_.outputs_of(stored.value).empty()) return 0.0;
      const Axes in_memory = fit.space.leaves(embedding, stored.memory_order);
      if (in_memory.empty() || (std::ranges::count(row_axes, in_memory.back()) > 0) == rows->is_inner)
        return 0.0;
      return (crosswise_waste(fit.space, *rows, size_of(context_[stored.value].dtype)) - 1) *
             context_.bytes(stored.value);
    };
    double wasted = wasted_bytes(task, fit.embedding);
    if (group.sweeps.empty()) {
      for (const Member& member : group.members)
        wasted += wasted_bytes(tasks_.list[member.task], member.embedding);
    }
    double read_again = 0;
    for (const Read& read : task.reads) read_again += static_cast<double>(context_.bytes(read.value));
    return wasted > read_again;
  }

  /// Whether a block would hold so few rows that it used little of each sector that it loads across them.
  bool spoils_a_transpose(const TaskGroup& group, const Fit& fit) const {
    const Sweep& rows = fit.sweeps.front();
    if (!rows.is_inner || context_.plan().is_for_cpu || !context_.options().uses_sizes) return false;
    const Axes row_axes = fit.space.leaves(rows.axes);
    const double rows_of_block =
        std::max(1.0 * kWarpsOnRows * kMostElementsOfWarp / length_of(fit.space, row_axes), 1.0);
    return std::ranges::any_of(group.members, [&](const Member& member) {
      const Task& earlier = tasks_.list[member.task];
      if (earlier.read_order == earlier.memory_order) return false;
      const int contiguous = fit.space.leaves(member.embedding, earlier.read_order).back();
      return std::ranges::count(row_axes, contiguous) == 0 &&
             plan::sector_waste(rows_of_block * size_of(context_[earlier.value].dtype)) > kReadsIfApart;
    });
  }

  void add_sweep(const Task& task, Fit& fit) const {
    Sweep added = sweep_of(task, fit);
    if (fit.sweeps.empty()) {
      fit.late = added.is_split;
      return fit.sweeps.push_back(std::move(added));
    }
    if (added.is_scan || fit.sweeps.front().is_scan) {
      fit.obstacle = "is a second scan or reduction in a kernel with a scan";
      return;
    }
    for (Sweep& sweep : fit.sweeps) {
      if (!fit.space.same_set(sweep.axes, added.axes)) continue;
      if (added.order.is_fixed()) {
        const bool differs = sweep.order.is_fixed()
                                 ? sweep.order != added.order || fit.space.leaves(sweep.axes) != added.axes
                                 : sweep.is_split != added.is_split;
        if (differs || (fit.sweeps.size() > 1 && sweep.is_split)) {
          fit.obstacle = "must add up its elements in another order than the earlier kernel does";
          return;
        }
        std::tie(sweep.axes, sweep.order) = std::pair(added.axes, added.order);
      }
      ++sweep.count;
      if (fit.sweeps.size() > 1 && !can_cross(fit.space, fit.sweeps.front(), fit.sweeps.back()))
        fit.obstacle = "would need more registers for column sums than a block has";
      fit.late = sweep.is_split;
      return;
    }
    if (fit.sweeps.size() == 1 && fit.nested.empty() && context_.options().constrains_loops) {
      if (!added.is_inner) added.is_split = true;
      const Sweep& first = fit.sweeps.front();
      if (can_cross(fit.space, first, added)) {
        fit.late = added.is_split;
        return fit.sweeps.push_back(std::move(added));
      }
    }
    fit.obstacle = "reduces over other axes than the earlier kernel does";
  }

  /// Whether one walk over the rows can serve both: a norm's backward pass.
  bool can_cross(const Space& space, const Sweep& first, const Sweep& second) const {
    const Sweep& rows = first.is_inner ? first : second;
    const Sweep& columns = first.is_inner ? second : first;
    const std::int64_t registers =
        length_of(space, rows.axes) * (kRegistersOfElement + std::max(columns.count, kLeastColumnSums));
    return rows.is_inner && !rows.is_split && registers <= plan::kRegistersOfMultiprocessor &&
           !columns.is_inner && columns.is_split && !columns.order.is_fixed() &&
           space.same_set(columns.axes, space.other_leaves(rows.axes));
  }

  /// Errs towards yes when the search grows long.
  bool may_depend(int group, int on) const {
    if (!is_needed_[on]) return false;
    std::set<int> seen{group};
    for (std::vector<int> pending{group}; !pending.empty();) {
      const int next = pending.back();
      pending.pop_back();
      for (const int need : needs_[next]) {
        if (need == on || std::ssize(seen) > kMostDependenciesSearched) return true;
        if (seen.insert(need).second) pending.push_back(need);
      }
    }
    return false;
  }

  void join(int task_number, int number, Fit fit) {
    const Task& task = tasks_.list[task_number];
    TaskGroup& group = groups_[number];
    group.space = std::move(fit.space);
    group.sweeps = std::move(fit.sweeps);
    group.nested = std::move(fit.nested);
    group.node_count += task.node_count;
    group.code_size += task.code_size;
    group.arguments.insert(task.scalars.begin(), task.scalars.end());
    for (const Read& read : task.reads) {
      const int source = group_computing(read.value);
      if (source == number) continue;
      if (group.arguments.insert(read.value).second) readers_[read.value].push_back(number);
      if (read.dimensions)
        group.layouts.emplace(read.value, group.space.leaves(fit.embedding, *read.dimensions));
      if (source >= 0) put_before(source, number);
    }
    for (const ValueId old :
         context_.options().constrains_loops ? overwritten_by(task) : std::vector<ValueId>()) {
      for (const int reader : readers_[old]) {
        if (reader != number) put_before(reader, number);
      }
    }
    for (const ValueId result : task.results) {
      group.layouts.emplace(result, group.space.leaves(fit.embedding, task.result_dimensions()));
      if (fit.late) group.late.insert(result);
      if (tasks_.of[result] < 0 || !context_.outputs_of(result).empty() ||
          has_later_user(result, task_number)) {
        group.arguments.insert(result);
      }
    }
    group.members.push_back({task_number, std::move(fit.embedding), fit.late});
    group_of_.push_back(number);
  }

  void put_before(int first, int second) {
    needs_[second].insert(first);
    is_needed_[first] = true;
  }

  /// Whether any task but the next reads the value, which makes it likely enough to be stored.
  bool has_later_user(ValueId value, int task) const { return last_reader_.at(value) > task + 1; }

  std::vector<TaskGroup> in_launch_order() {
    std::vector<std::vector<int>> needed_by(groups_.size());
    using Turn = std::pair<int, int>;  // a gap and a group
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> ready;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (const int need : needs_[group]) needed_by[need].push_back(group);
      if (needs_[group].empty()) ready.emplace(groups_[group].gap, group);
    }
    std::vector<TaskGroup> ordered;
    while (!ready.empty()) {
      const int next = ready.top().second;
      ready.pop();
      ordered.push_back(std::move(groups_[next]));
      for (const int user : needed_by[next]) {
        needs_[user].erase(next);
        if (needs_[user].empty()) ready.emplace(groups_[user].gap, user);
      }
    }
    invariant(ordered.size() == groups_.size(), "kernels do not depend on each other in a circle");
    if (!ordered.empty()) ordered.front().cut_reason.clear();
    return ordered;
  }

  static std::vector<int> find_last_readers(const Tasks& tasks) {
    std::vector<int> last(tasks.of.size(), -1);
    for (int task = 0; task < std::ssize(tasks.list); ++task) {
      for (const Read& read : tasks.list[task].reads) last[read.value] = task;
    }
    return last;
  }

  const Context& context_;
  const Timeline& timeline_ = context_.timeline();
  const Tasks& tasks_;
  const std::vector<int> last_reader_ = find_last_readers(tasks_);
  std::vector<TaskGroup> groups_;
  std::vector<std::set<int>> needs_;  // by group: those that must run before it
  std::vector<bool> is_needed_;
  std::vector<int> group_of_;                                // by task
  std::vector<std::vector<int>> readers_{tasks_.of.size()};  // by value: the groups that load it
};

}  // namespace

std::vector<TaskGroup> partition(const Context& context, const Tasks& tasks) {
  return Partitioner(context, tasks).run();
}

}  // namespace surefuse::fuse
