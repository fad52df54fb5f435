#include "fuse/fuse.h"

#include <algorithm>
#include <numeric>

#include "fuse/build_group.h"
#include "fuse/realize.h"
#include "support/format.h"

namespace surefuse::fuse {
namespace {

using Kind = Node::Kind;

/// Gives every stored value a place in memory, and builds the groups.
class Assembler {
 public:
  /// The `detoured` outputs go to temporaries first, and are copied out at the very end.
  Assembler(const Context& context, const Tasks& tasks, const std::set<int>& detoured)
      : context_(context), tasks_(tasks), detoured_(detoured) {}

  Fusion run(const std::vector<Bundle>& bundles) {
    std::set<ValueId> read_elsewhere;
    for (const Bundle& bundle : bundles) {
      std::set<int> own;
      for (const Member& member : bundle.members) own.insert(member.task);
      for (const int task : own) {
        for (const Read& read : tasks_.list[task].reads) {
          if (tasks_.of[read.value] >= 0 && !own.contains(tasks_.of[read.value]))
            read_elsewhere.insert(read.value);
        }
      }
    }
    const Homes stored_to = [&](ValueId value) {
      return homes_[value] = house(value, read_elsewhere.contains(value));
    };
    const Homes read_from = [&](ValueId value) {
      if (context_[value].op == graph::Op::Input) return std::vector{context_.input(value)};
      return tasks_.of[value] < 0 ? std::vector<Residence>() : homes_.at(value);
    };
    for (const Bundle& bundle : bundles) add(build_group(context_, tasks_, bundle, read_from, stored_to));
    for (const auto& [output, temporary] : detours_) {
      const graph::NamedValue& tensor = context_.program().outputs[output];
      Group copy = build_copy(context_, context_[tensor.value].shape, temporary, context_.output(output));
      copy.cut_reason = formatted("'{}' overlaps an input, which must be read to the end first", tensor.name);
      add(std::move(copy));
    }
    return std::move(fusion_);
  }

 private:
  void add(Group group) {
    group = without_unused(group);
    // A slice can show a whole operand of a concatenation to be unused.
    if (group.nodes.empty()) return;
    fusion_.groups.push_back(context_.hand_scheduled() ? std::move(group)
                                                       : without_unused(coalesce(std::move(group))));
  }

  std::vector<Residence> house(ValueId value, bool read_elsewhere) {
    std::vector<Residence> homes;
    for (const int output : context_.outputs_of(value)) {
      if (detoured_.contains(output)) detours_.emplace_back(output, temporary(value));
      homes.push_back(detoured_.contains(output) ? detours_.back().second : context_.output(output));
    }
    if (homes.empty() && read_elsewhere) homes.push_back(temporary(value));
    return homes;
  }

  Residence temporary(ValueId value) {
    const graph::Node& node = context_[value];
    std::vector<int> order(node.shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (tasks_.of[value] >= 0) order = tasks_.list[tasks_.of[value]].result_order(context_);

    const std::vector<std::string>& names = context_.names(value);
    const graph::Op op = node.op == graph::Op::Result ? context_[node.operands[0]].op : node.op;
    Intermediate tensor{names.empty() ? formatted("{}_result", graph::name_of(op)) : names.front(),
                        node.dtype};
    for (const int dimension : order) tensor.shape.push_back(context_.value_of(node.shape[dimension]));
    const Storage storage{Storage::Kind::Temporary, static_cast<int>(fusion_.temporaries.size())};
    fusion_.temporaries.push_back(tensor);
    return {{tensor.name, node.dtype, storage, context_.bytes(value)}, dense_strides(node.shape, order)};
  }

  const Context& context_;
  const Tasks& tasks_;
  const std::set<int>& detoured_;
  Fusion fusion_;
  std::map<ValueId, std::vector<Residence>> homes_;
  std::vector<std::pair<int, Residence>> detours_;
};

std::vector<NodeId> accesses(const Group& group, Kind kind, Storage storage) {
  std::vector<NodeId> found = group.nodes_of(kind);
  std::erase_if(found, [&](NodeId node) { return group.arguments[group[node].number].storage != storage; });
  return found;
}

/// Whether writing the output leaves every read of the input as it was. If they meet in one group, marks them
/// so.
bool allow_overlap(Fusion& fusion, const Overlap& overlap, bool hand_scheduled) {
  bool written = false;
  for (Group& group : fusion.groups) {
    const std::vector<NodeId> loads = accesses(group, Kind::Load, {Storage::Kind::Input, overlap.input});
    const std::vector<NodeId> stores = accesses(group, Kind::Store, {Storage::Kind::Output, overlap.output});
    if (written && !loads.empty()) return false;
    written = written || !stores.empty();
    if (loads.empty() || stores.empty()) continue;

    // Only in an elementwise kernel does one thread read an element and then write it, and no other touch it.
    if (!overlap.exact || hand_scheduled || !group.nodes_of(Kind::Reduce).empty()) return false;
    const Node& store = group[stores.front()];
    if (loads.size() > 1 || group[loads.front()].index != store.index) return false;
    group.arguments[group[loads.front()].number].aliased = true;
    group.arguments[store.number].aliased = true;
  }
  return true;
}

}  // namespace

Fusion fuse(const plan::Plan& plan, const Call& call) {
  const Context context(plan, call);
  const Tasks tasks = find_tasks(context, choose_realized(context));
  const std::vector<Bundle> bundles = partition(context, tasks);

  std::set<int> detoured;
  while (true) {
    Fusion fusion = Assembler(context, tasks, detoured).run(bundles);
    const std::size_t before = detoured.size();
    for (const Overlap& overlap : call.overlaps) {
      if (!allow_overlap(fusion, overlap, context.hand_scheduled())) detoured.insert(overlap.output);
    }
    if (detoured.size() == before) return fusion;
  }
}

}  // namespace surefuse::fuse
