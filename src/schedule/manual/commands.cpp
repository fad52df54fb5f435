// Finds the tensors that each command names, checks it, and applies it to their loops.
#include <algorithm>
#include <map>
#include <set>

#include "schedule/manual/draft.h"
#include "support/format.h"

namespace surefuse::schedule {
namespace {

using Command = ScheduleCommand::Kind;
using Kind = fuse::Node::Kind;

constexpr std::int64_t kLargestFactor = 1 << 20;

/// A tensor as one of its names shows it.
struct View {
  NodeId node = 0;
  bool is_partial = false;  // the name that `rfactor` gave, which shows the loops that are reduced first too
};

/// Whether `consumer` is computed from `producer`, or from another result of the same operation.
bool feeds(const graph::Program& program, graph::ValueId producer, graph::ValueId consumer) {
  if (program[producer].op == graph::Op::Result) producer = program[producer].operands[0];
  std::vector<bool> reached(program.nodes.size());
  reached[producer] = true;
  for (graph::ValueId value = producer; value <= consumer; ++value) {
    for (const graph::ValueId operand : program[value].operands)
      reached[value] = reached[value] || reached[operand];
  }
  return reached[consumer];
}

class Interpreter {
 public:
  Interpreter(Draft& draft, const graph::Program& source)
      : draft_(draft), group_(draft.schedule.group), source_(source), has_name_(draft.size()) {
    for (const auto& [name, value] : source.names) values_[name] = value;
    for (const fuse::Tensor& tensor : group_.tensors)
      has_name_[tensor.node] = has_name_[tensor.node] || !tensor.name.empty();
    for (const fuse::Tensor& tensor : group_.tensors) {
      if (!tensor.name.empty()) add_name(tensor);
    }
    for (const NodeId reduction : group_.nodes_of(Kind::Reduce)) name_results(reduction);
  }

  bool run(const std::vector<ScheduleCommand>& commands) {
    bool touched = false;
    for (const ScheduleCommand& command : commands) {
      command_ = &command;
      if (command.kind == Command::Rfactor && values_.contains(command.tensor))
        values_[command.other] = values_[command.tensor];
      if (command.kind == Command::ComputeAt) {
        touched = compute_at() || touched;
        continue;
      }
      for (const View view : views_[command.tensor]) {
        touched = true;
        apply(view);
      }
    }
    return touched;
  }

 private:
  /// A mean is a quotient, but its name stands for the loops of the sum behind it.
  std::set<NodeId> reductions_behind(NodeId named) const {
    std::set<NodeId> found;
    std::set<NodeId> seen;
    for (std::vector<NodeId> pending{named}; !pending.empty();) {
      const fuse::Node& node = group_[pending.back()];
      pending.pop_back();
      for (const NodeId operand : node.operands) {
        const bool is_named_result = group_[operand].kind == Kind::Result && group_[operand].origin >= 0;
        if (has_name_[operand] || is_named_result || !seen.insert(operand).second) continue;
        if (group_[operand].kind != Kind::Reduce) {
          pending.push_back(operand);
        } else if (group_[operand].axes == draft_.roots(draft_.wishes[named].loops)) {
          found.insert(operand);
        }
      }
    }
    return found;
  }

  void add_view(const std::string& name, NodeId node) {
    std::vector<View>& views = views_[name];
    if (std::none_of(views.begin(), views.end(), [&](View view) { return view.node == node; }))
      views.push_back({node});
  }

  void add_name(const fuse::Tensor& tensor) {
    const std::set<NodeId> behind =
        group_[tensor.node].kind == Kind::Reduce ? std::set<NodeId>() : reductions_behind(tensor.node);
    if (behind.empty()) return add_view(tensor.name, tensor.node);
    draft_.wishes[tensor.node].is_tensor = false;
    for (const NodeId reduction : behind) add_view(tensor.name, reduction);
  }

  /// Results that nothing uses are not in the group, but their names still stand for the operation.
  void name_results(NodeId reduction) {
    if (!graph::has_several_results(group_[reduction].op)) return;
    for (const auto& [name, value] : source_.names) {
      if (source_[value].op == graph::Op::Result && source_[value].operands[0] == group_[reduction].origin)
        add_view(name, reduction);
    }
  }

  template <class... Args>
  [[noreturn]] void cannot(const char* verb, fmt::format_string<Args...> reason, Args&&... arguments) const {
    refuse(*command_, formatted("cannot {} '{}': {}", verb, command_->tensor,
                                format_erased(reason, fmt::make_format_args(arguments...))));
  }

  Nest visible_loops(View view) const {
    const Wish& wish = draft_.wishes[view.node];
    Nest loops = wish.loops;
    if (!wish.factored || view.is_partial) return loops;
    std::erase_if(loops, [&](const Loop& loop) {
      return draft_.is_reduced(view.node, loop) && loop.role == Role::Step;
    });
    return loops;
  }

  /// The loop of this number, which the command is about to change.
  Loop take(View view, std::int64_t number, const char* verb) {
    const Nest loops = visible_loops(view);
    if (number < -std::ssize(loops) || number >= std::ssize(loops))
      cannot(verb, "it has no loop {}; its loops are [{}]", number, spelled(view));
    const Loop loop = loops[number < 0 ? number + std::ssize(loops) : number];
    const bool is_scanned = group_[view.node].is_scan() && draft_.is_reduced(view.node, loop);
    if (is_scanned && command_->kind != Command::Reorder) cannot(verb, "loop {} is scanned in order", number);
    const bool reshapes = command_->kind == Command::Split || command_->kind == Command::Merge;
    if (reshapes && loop.parallel != Parallel::Serial)
      cannot(verb, "loop {} is already marked {}", number, name_of(loop.parallel));
    draft_.wishes[view.node].transformed |= draft_.roots(loop);
    draft_.wishes[view.node].has_loops = true;
    return loop;
  }

  std::string spelled(View view) const {
    return join(visible_loops(view), ", ",
                [&](const Loop& loop) { return draft_.schedule.describe(view.node, loop); });
  }

  void apply(View view) {
    Wish& wish = draft_.wishes[view.node];
    NestEditor editor(draft_.schedule.tree, wish.loops);
    const std::vector<std::int64_t>& numbers = command_->numbers;
    switch (command_->kind) {
      case Command::Split:
        if (numbers[1] < 1 || numbers[1] > kLargestFactor)
          cannot("split", "the factor must be from 1 to {}, but is {}", kLargestFactor, numbers[1]);
        editor.split(take(view, numbers[0], "split").axis, numbers[1]);
        return;
      case Command::Merge: return merge(view, editor);
      case Command::Reorder: return reorder(view, editor);
      case Command::Parallelize: return parallelize(view, editor);
      case Command::Rfactor: return rfactor(view, editor);
      case Command::Cache: wish.cache = command_; return;
      case Command::ComputeAt: return;
    }
  }

  void merge(View view, NestEditor& editor) {
    const std::int64_t number = command_->numbers[0];
    const Loop outer = take(view, number, "merge");
    if (outer.axis == visible_loops(view).back().axis) cannot("merge", "loop {} is its last", number);
    const Loop inner = take(view, number + 1, "merge");
    const bool both_have_axes = draft_.roots(outer) != 0 && draft_.roots(inner) != 0;
    if (both_have_axes && draft_.is_reduced(view.node, outer) != draft_.is_reduced(view.node, inner))
      cannot("merge", "one of loops {} and {} is reduced, and the other is not", number, number + 1);
    editor.merge({outer.axis, inner.axis});
  }

  void reorder(View view, NestEditor& editor) {
    std::vector<AxisId> axes;
    for (const std::int64_t number : command_->numbers) axes.push_back(take(view, number, "reorder").axis);
    if (std::set(axes.begin(), axes.end()).size() != axes.size() || axes.size() != visible_loops(view).size())
      cannot("reorder", "the list must name each of its loops once; they are [{}]", spelled(view));
    editor.reorder(axes);
  }

  void parallelize(View view, NestEditor& editor) {
    const Loop loop = take(view, command_->numbers[0], "parallelize");
    const Parallel parallel = command_->parallel;
    const std::int64_t most = most_iterations(parallel);
    if (draft_.schedule.tree[loop.axis].limit > most) {
      cannot("parallelize",
             "a loop marked {} has at most {} iterations, but loop {} can have {}; split it first",
             name_of(parallel), most, command_->numbers[0], draft_.schedule.tree[loop.axis].limit);
    }
    editor.parallelize(loop.axis, parallel);
    if (parallel == Parallel::Vectorize) draft_.wishes[view.node].vectorize = command_;
  }

  static std::int64_t most_iterations(Parallel parallel) {
    if (parallel == Parallel::Vectorize) return kMostLanes;
    return parallel == Parallel::Serial || parallel == Parallel::Block ? kUnbounded : 1024;
  }

  void rfactor(View view, NestEditor& editor) {
    if (group_[view.node].kind != Kind::Reduce) cannot("rfactor", "it is not a reduction");
    if (view.is_partial) cannot("rfactor", "it is itself the result of an rfactor");
    std::set<AxisId> first;
    for (const std::int64_t number : command_->numbers) {
      const Loop loop = take(view, number, "rfactor");
      if (!draft_.is_reduced(view.node, loop)) cannot("rfactor", "loop {} is not reduced", number);
      first.insert(loop.axis);
    }
    for (const Loop& loop : visible_loops(view)) {
      if (draft_.is_reduced(view.node, loop))
        editor.rfactor(loop.axis, first.contains(loop.axis) ? Role::Step : Role::Lane);
    }
    draft_.wishes[view.node].factored = true;
    views_[command_->other].push_back({view.node, true});
  }

  bool compute_at() {
    const auto producer = values_.find(command_->tensor);
    const auto consumer = values_.find(command_->other);
    if (producer != values_.end() && consumer != values_.end() &&
        !feeds(source_, producer->second, consumer->second))
      cannot("place", "'{}' is not computed from it", command_->other);
    std::vector<bool> downstream(draft_.size());
    for (const View view : views_[command_->tensor]) downstream[view.node] = true;
    for (NodeId node = 0; node < draft_.size(); ++node) {
      for (const NodeId operand : group_[node].operands)
        downstream[node] = downstream[node] || downstream[operand];
    }
    bool touched = false;
    for (const View view : views_[command_->other]) {
      if (!downstream[view.node]) continue;
      hand_down_loops(view.node, request_for(view), downstream);
      touched = true;
    }
    return touched;
  }

  Request request_for(View consumer) const {
    const Nest visible = visible_loops(consumer);
    const Nest& loops = draft_.wishes[consumer.node].loops;
    const std::int64_t given = command_->numbers[0];
    if (command_->inlining == Inlining::MostInlined) return {command_};
    if (given < -std::ssize(visible) - 1 || given > std::ssize(visible)) {
      cannot("place", "'{}' has no position {}; its loops are [{}]", command_->other, given,
             spelled(consumer));
    }
    const std::int64_t count = given < 0 ? given + std::ssize(visible) + 1 : given;
    const auto last = std::find_if(loops.rbegin(), loops.rend(), [&](const Loop& loop) {
      return count > 0 && loop.axis == visible[count - 1].axis;
    });
    const int position = static_cast<int>(loops.rend() - last);
    return {command_, given == kAllLoops ? kAllLoops : position,
            command_->inlining == Inlining::Strict ? position : 0};
  }

  /// Each tensor on the way takes its loops from the user that has the most axes.
  void hand_down_loops(NodeId consumer, const Request& request, const std::vector<bool>& downstream) {
    draft_.wishes[consumer].has_loops = true;
    std::vector<NodeId> models(draft_.size(), -1);
    const auto axes_of = [&](NodeId model) {
      return model < 0 ? -1 : std::ssize(axes_in(draft_.roots(draft_.wishes[model].loops)));
    };
    models[consumer] = consumer;
    for (NodeId node = consumer; node >= 0; --node) {
      if (models[node] < 0 || !downstream[node]) continue;
      if (node != consumer && draft_.wishes[node].is_tensor) {
        replay(draft_, node, models[node], request.position);
        draft_.wishes[node].request = request;
        models[node] = node;
      }
      for (const NodeId operand : group_[node].operands) {
        if (axes_of(models[node]) >= axes_of(models[operand])) models[operand] = models[node];
      }
    }
  }

  Draft& draft_;
  const Group& group_;
  const graph::Program& source_;
  std::vector<bool> has_name_;
  std::map<std::string, graph::ValueId> values_;
  std::map<std::string, std::vector<View>> views_;
  const ScheduleCommand* command_ = nullptr;
};

}  // namespace

bool apply_commands(Draft& draft, const std::vector<ScheduleCommand>& commands,
                    const graph::Program& source) {
  return Interpreter(draft, source).run(commands);
}

}  // namespace surefuse::schedule
