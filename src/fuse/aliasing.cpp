#include "fuse/aliasing.h"

#include <algorithm>
#include <map>

namespace surefuse::fuse {
namespace {

using Kind = Node::Kind;

struct Access {
  int group = 0;
  NodeId node = 0;
};

/// For each tensor, in the order in which they run.
using Accesses = std::map<Storage, std::vector<Access>>;

Accesses find_accesses(const Fusion& fusion, Kind kind) {
  Accesses found;
  for (int number = 0; number < std::ssize(fusion.groups); ++number) {
    const Group& group = fusion.groups[number];
    for (const NodeId node : group.nodes_of(kind))
      found[group.arguments[group[node].number].storage].push_back({number, node});
  }
  return found;
}

/// Whether only elementwise steps lie between the load and the store, and nothing else depends on the load.
bool only_feeds(const Group& group, NodeId load, NodeId store) {
  std::vector<bool> depends(group.nodes.size());
  depends[load] = true;
  for (NodeId id = load + 1; id < std::ssize(depends); ++id) {
    depends[id] = std::ranges::any_of(group[id].operands, [&](NodeId operand) { return depends[operand]; });
    if (depends[id] && id != store && group[id].kind != Kind::Apply) return false;
  }
  return true;
}

/// Whether one thread reads each element and then writes it, and no other touches it. Beside a reduction that
/// holds only for one number a row, such as a running mean: threads may take a row's elements in turns.
bool can_alias(const Group& group, NodeId load, NodeId store) {
  if (group[load].index != group[store].index || !group[store].guards.empty() || group[store].accumulates())
    return false;
  if (group.nodes_of(Kind::Reduce).empty()) return true;
  return group[store].axes != group.all_axes() && only_feeds(group, load, store);
}

/// The last load of a tensor, if its group has no other.
std::optional<Access> lone_last(const std::vector<Access>& loads) {
  if (loads.size() > 1 && loads.end()[-2].group == loads.back().group) return std::nullopt;
  return loads.back();
}

void mark_aliased(Group& group, NodeId load, NodeId store) {
  group.arguments[group[load].number].aliased = group.arguments[group[store].number].aliased = true;
}

}  // namespace

std::vector<int> allow_overlaps(const Context& context, const Call& call, Fusion& fusion) {
  if (call.overlaps.empty()) return {};
  Accesses all_loads = find_accesses(fusion, Kind::Load);
  Accesses all_stores = find_accesses(fusion, Kind::Store);
  const auto allow = [&](const Overlap& overlap) {
    const std::vector<Access>& loads = all_loads[{Storage::Kind::Input, overlap.input}];
    const std::vector<Access>& stores = all_stores[{Storage::Kind::Output, overlap.output}];
    if (stores.empty()) return true;
    const Access store = stores.front();
    Group& group = fusion.groups[store.group];
    const ValueId input = context.program().inputs[overlap.input].value;
    if (context.timeline().last_step_reading(input) >= group.gap) return false;
    if (loads.empty() || loads.back().group < store.group) return true;

    const std::optional<Access> load = lone_last(loads);
    const bool is_update =
        overlap.exact && context.options().constrains_loops && load && load->group == store.group;
    if (!is_update || !can_alias(group, load->node, store.node)) return false;
    mark_aliased(group, load->node, store.node);
    return true;
  };
  std::vector<int> refused;
  for (const Overlap& overlap : call.overlaps) {
    if (!allow(overlap)) refused.push_back(overlap.output);
  }
  return refused;
}

void reuse_donated_inputs(const Context& context, const Call& call, Fusion& fusion) {
  if (call.donated.empty() || !context.options().constrains_loops) return;
  Accesses all_loads = find_accesses(fusion, Kind::Load);
  Accesses all_stores = find_accesses(fusion, Kind::Store);
  for (const Overlap& overlap : call.overlaps) {
    all_loads.erase({Storage::Kind::Input, overlap.input});
    all_stores.erase({Storage::Kind::Output, overlap.output});
  }
  for (const int input : call.donated) {
    const std::vector<Access>& loads = all_loads[{Storage::Kind::Input, input}];
    const std::optional<Access> load = loads.empty() ? std::nullopt : lone_last(loads);
    if (!load) continue;
    Group& group = fusion.groups[load->group];
    const Node& read = group[load->node];
    const Argument& donor = group.arguments[read.number];
    const bool is_read_later =
        context.timeline().last_step_reading(context.program().inputs[input].value) >= group.gap;
    if (is_read_later || !donor.aligned || !read.guards.empty()) continue;

    for (const NodeId store : group.nodes_of(Kind::Store)) {
      const Argument& result = group.arguments[group[store].number];
      const bool fits = result.dtype == donor.dtype && result.bytes == donor.bytes;
      if (!fits || result.aliased || all_stores[result.storage].size() != 1) continue;
      if (!can_alias(group, load->node, store)) continue;
      mark_aliased(group, load->node, store);
      fusion.donations.push_back({input, result.storage});
      break;
    }
  }
}

}  // namespace surefuse::fuse
