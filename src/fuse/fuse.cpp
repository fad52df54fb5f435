#include "fuse/fuse.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "fuse/aliasing.h"
#include "fuse/attention.h"
#include "fuse/build_group.h"
#include "fuse/product.h"
#include "fuse/realize.h"
#include "fuse/short_rows.h"
#include "fuse/sort.h"
#include "support/format.h"

namespace surefuse::fuse {
namespace {

using graph::Op;

bool has_tiles(const Group& group) { return has_product(group) || has_attention(group) || has_sort(group); }

/// For each value, how often it is an operand.
std::vector<int> count_operands(const graph::Program& program) {
  std::vector<int> counts(program.nodes.size());
  for (const graph::Node& node : program.nodes) {
    for (const ValueId operand : node.operands) ++counts[operand];
  }
  return counts;
}

/// Gives every stored value a place in memory, and builds the groups.
class Assembler {
 public:
  /// The `copied_on_alias` outputs go to temporaries first, and are copied out at the very end.
  Assembler(const Context& context, const Tasks& tasks, const std::set<int>& copied_on_alias)
      : context_(context), tasks_(tasks), copied_on_alias_(copied_on_alias) {}

  Fusion run(const std::vector<TaskGroup>& task_groups) {
    const std::set<ValueId> read_elsewhere = find_read_elsewhere(task_groups);
    const BufferAssignment stored_to = [&](ValueId value) {
      return assigned_buffers(value, read_elsewhere.contains(value));
    };
    for (const TaskGroup& task_group : task_groups) {
      Group group = build_group(context_, tasks_, task_group, read_from_, stored_to);
      for (const Member& member : task_group.members) {
        if (tasks_.list[member.task].is_scatter)
          copy_for_scatter(tasks_.list[member.task].value, task_group.gap);
      }
      std::vector<Group> pieces = pieces_of(task_group, group);
      if (pieces.empty()) add(std::move(group), task_group.gap);
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        add(std::move(pieces[i]), task_group.gap);
        fusion_.groups.back().is_further_piece = i > 0;
      }
    }
    for (const auto& [output, temporary] : final_copies_) {
      const graph::NamedValue& tensor = context_.program().outputs[output];
      Group copy = build_copy(context_, context_[tensor.value].shape, temporary, context_.output(output));
      copy.cut_reason = formatted("'{}' overlaps an input, which must be read to the end first", tensor.name);
      add(std::move(copy), static_cast<int>(context_.program().steps.size()));
    }
    return std::move(fusion_);
  }

 private:
  std::set<ValueId> find_read_elsewhere(const std::vector<TaskGroup>& task_groups) const {
    std::set<ValueId> found;
    for (const TaskGroup& task_group : task_groups) {
      std::set<int> own;
      for (const Member& member : task_group.members) own.insert(member.task);
      for (const int task : own) {
        for (const Read& read : tasks_.list[task].reads) {
          if (tasks_.of[read.value] >= 0 && !own.contains(tasks_.of[read.value])) found.insert(read.value);
        }
      }
    }
    return found;
  }

  std::vector<Group> pieces_of(const TaskGroup& task_group, const Group& whole) const {
    // One piece might overwrite what another has yet to read.
    const auto overwrites = [&](ValueId value) { return !context_.timeline().overwritten_by(value).empty(); };
    const auto must_stay_whole = [&](const Member& member) {
      const Task& task = tasks_.list[member.task];
      return task.is_scatter || task.is_product || task.is_attention || task.is_irregular() ||
             std::ranges::any_of(task.results, overwrites);
    };
    if (!context_.options().uses_sizes || std::ranges::any_of(task_group.members, must_stay_whole)) return {};
    const BufferAssignment stored_to = [&](ValueId value) { return buffers_.at(value); };
    const auto build = [&](const Piece& piece) {
      return build_group(context_, tasks_, task_group, read_from_, stored_to, piece);
    };
    if (std::optional<Group> unrolled = unroll_short_rows(context_, whole, build))
      return {std::move(*unrolled)};
    return cut_at_seams(context_, whole, build);
  }

  void add(Group group, int gap) {
    group = without_unused(group);
    // A slice can show a whole operand of a concatenation to be unused.
    if (group.nodes.empty()) return;
    if (context_.options().simplifies && !has_tiles(group))
      group = without_unused(coalesce(std::move(group)));
    group.gap = gap;
    fusion_.groups.push_back(std::move(group));
  }

  std::vector<Buffer> buffers_of(ValueId value) const {
    if (context_[value].op == Op::Input) return {context_.input(value)};
    return tasks_.of[value] < 0 ? std::vector<Buffer>() : buffers_.at(value);
  }

  /// The output that holds the value as one version of an input that is updated in place, or -1.
  int updated_output(ValueId value) const {
    const int output = context_.timeline().updated_output(value);
    return copied_on_alias_.contains(output) ? -1 : output;
  }

  /// A value that serves only as the start of a scatter is computed where that will be.
  bool starts_a_scatter(ValueId value) const {
    const Timeline& timeline = context_.timeline();
    const ValueId user = timeline.last_user(value);
    return uses_[value] == 1 && tasks_.of[value] >= 0 && context_[user].op == Op::Scatter &&
           context_[user].operands[0] == value && context_.outputs_of(value).empty() &&
           timeline.last_step_reading(value) < 0 && timeline.gap(value) == timeline.gap(user);
  }

  std::vector<Buffer> assigned_buffers(ValueId value, bool read_elsewhere) {
    if (const auto known = buffers_.find(value); known != buffers_.end() && context_[value].op == Op::Scatter)
      return known->second;
    const bool is_shared = updated_output(value) < 0 && starts_a_scatter(value);
    return buffers_[value] = is_shared ? assigned_buffers(context_.timeline().last_user(value), true)
                                       : assign_buffers(value, read_elsewhere);
  }

  std::vector<Buffer> assign_buffers(ValueId value, bool read_elsewhere) {
    std::vector<Buffer> buffers;
    const int updated = updated_output(value);
    if (updated >= 0 && context_[value].op == Op::Scatter) {
      buffers.push_back(context_.output(updated));
      fusion_.updated.insert(updated);
    }
    const bool is_operand = context_.timeline().last_step_reading(value) >= 0;
    for (const int output : context_.outputs_of(value)) {
      if (output == updated) continue;
      if (copied_on_alias_.contains(output)) final_copies_.emplace_back(output, temporary(value));
      buffers.push_back(copied_on_alias_.contains(output) ? final_copies_.back().second
                                                          : context_.output(output));
      fusion_.hides_operand |=
          is_operand && copied_on_alias_.contains(output) && context_[value].op != Op::Input;
    }
    if (buffers.empty() && (read_elsewhere || context_[value].op == Op::Scatter)) {
      buffers.push_back(temporary(value));
      fusion_.hides_operand |= is_operand;
    }
    return buffers;
  }

  /// A scatter stores only what it changes, so each of its buffers must hold the rest already.
  void copy_for_scatter(ValueId scatter, int gap) {
    const Storage in_place{Storage::Kind::Output, updated_output(scatter)};
    const ValueId old = context_[scatter].operands[0];
    if (updated_output(old) < 0 && starts_a_scatter(old)) return;
    for (const Buffer& buffer : buffers_.at(scatter)) {
      if (buffer.argument.storage == in_place) continue;
      Group copy = build_copy(context_, context_[old].shape, buffers_of(old).front(), buffer);
      copy.cut_reason = formatted("{} cannot be updated in place", context_.mention(old));
      add(std::move(copy), gap);
    }
  }

  Buffer temporary(ValueId value) {
    const graph::Node& node = context_[value];
    std::vector<int> order(node.shape.size());
    std::iota(order.begin(), order.end(), 0);
    graph::Shape shape = node.shape;
    if (tasks_.of[value] >= 0) {
      order = tasks_.list[tasks_.of[value]].result_order(context_, value);
      shape = tasks_.list[tasks_.of[value]].stored_shape(context_, value);
    }

    const std::vector<std::string>& names = context_.names(value);
    const Op op = node.op == Op::Result ? context_[node.operands[0]].op : node.op;
    Intermediate tensor{names.empty() ? formatted("{}_result", graph::name_of(op)) : names.front(),
                        node.dtype};
    for (const int dimension : order) tensor.shape.push_back(context_.value_of(shape[dimension]));
    const Storage storage{Storage::Kind::Temporary, static_cast<int>(fusion_.temporaries.size())};
    fusion_.temporaries.push_back(tensor);
    Argument argument{tensor.name, node.dtype, storage, context_.bytes(value)};
    argument.fills_vectors = argument.bytes % kVectorBytes == 0;
    argument.is_anonymous = context_.program().is_machine_made();
    return {std::move(argument), dense_strides(shape, order)};
  }

  const Context& context_;
  const Tasks& tasks_;
  const std::set<int>& copied_on_alias_;
  const std::vector<int> uses_ = count_operands(context_.program());
  const BufferAssignment read_from_ = [this](ValueId value) { return buffers_of(value); };
  Fusion fusion_;
  std::map<ValueId, std::vector<Buffer>> buffers_;
  std::vector<std::pair<int, Buffer>> final_copies_;
};

/// Across a step no kernels overlap, so what comes from before it is as good as an input, and what is read
/// only after it as good as an output.
void assign_roles(Fusion& fusion) {
  std::map<Storage, int> written_in;
  std::set<Storage> read_at_once;
  int gap = -1;
  for (Group& group : fusion.groups) {
    // A kernel of tiles overlaps with the caller's last kernel too, which may be writing any of its inputs.
    const bool follows_caller = std::exchange(gap, group.gap) != group.gap && has_tiles(group);
    for (const NodeId load : group.nodes_of(Node::Kind::Load)) {
      Argument& argument = group.arguments[group[load].number];
      const auto writer = written_in.find(argument.storage);
      if (writer != written_in.end() && writer->second == group.gap) {
        read_at_once.insert(argument.storage);
      } else {
        argument.acts_as = follows_caller ? Storage::Kind::Temporary : Storage::Kind::Input;
      }
    }
    for (const NodeId store : group.nodes_of(Node::Kind::Store))
      written_in[group.arguments[group[store].number].storage] = group.gap;
  }
  for (Group& group : fusion.groups) {
    for (const NodeId store : group.nodes_of(Node::Kind::Store)) {
      Argument& argument = group.arguments[group[store].number];
      if (!read_at_once.contains(argument.storage)) argument.acts_as = Storage::Kind::Output;
    }
  }
}

}  // namespace

Fusion fuse(const plan::Plan& plan, const Call& call, const Options& options) {
  const Context context(plan, call, options);
  const Tasks tasks = find_tasks(context, choose_realized(context));
  const std::vector<TaskGroup> task_groups = partition(context, tasks);

  std::set<int> copied_on_alias;
  while (true) {
    Fusion fusion = Assembler(context, tasks, copied_on_alias).run(task_groups);
    const std::size_t before = copied_on_alias.size();
    for (const int output : allow_overlaps(context, call, fusion)) copied_on_alias.insert(output);
    if (copied_on_alias.size() != before) continue;
    reuse_donated_inputs(context, call, fusion);
    assign_roles(fusion);
    return fusion;
  }
}

}  // namespace surefuse::fuse
