#include "fuse/epilogue.h"

#include <algorithm>

#include "support/format.h"

namespace surefuse::fuse {
namespace {

// As for the queries, keys and values of attention. They divide one tile's accumulators between them.
constexpr int kMostProducts = 3;
// A few warps run the epilogue, with a part of the registers.
constexpr int kMostEpilogueNodes = 300;
constexpr std::size_t kMostEpilogueArguments = 16;

bool can_share_tiles(const Context& context, const Task& first, const Task& second) {
  const graph::Node& a = context[first.value];
  const graph::Node& b = context[second.value];
  const auto is_equal = [&](const Expr& x, const Expr& y) { return context.equal(x, y); };
  return a.operands[0] == b.operands[0] && a.axes == b.axes &&
         std::ranges::equal(a.shape, b.shape, is_equal) &&
         first.right_is_column_major == second.right_is_column_major;
}

/// Whether the task's elements lie side by side in memory as those of the value do.
bool keeps_fastest_dimension(const Task& task, const Read& read) {
  const auto fastest = std::find_first_of(task.memory_order.rbegin(), task.memory_order.rend(),
                                          task.dimensions.begin(), task.dimensions.end());
  return read.dimensions && (read.dimensions->empty() || read.dimensions->back() == *fastest);
}

bool follows_attention(const Context& context, const Tasks& tasks, const TaskGroup& group, const Task& task) {
  if (task.is_reduction || task.is_product || task.is_scatter || task.reads.size() != 1 ||
      task.node_count > kMostEpilogueNodes)
    return false;
  const Read& read = task.reads.front();
  return tasks.of[read.value] == group.members.front().task && keeps_fastest_dimension(task, read) &&
         context.elements(task.value) == context.elements(read.value);
}

}  // namespace

std::string product_obstacle(const Context& context, const Tasks& tasks, const TaskGroup& group,
                             const Task& task) {
  const Task& leader = tasks.list[group.members.front().task];
  if (task.is_attention) return "is attention";
  if (task.is_irregular()) return "sorts, searches or scatters, and so leads a kernel";
  if (leader.is_attention)
    return follows_attention(context, tasks, group, task) ? ""
                                                          : "does more than go over a result of attention";
  if (!leader.is_product && task.is_product) return "is a matrix product";
  if (!leader.is_product && !leader.is_irregular()) return "";
  if (leader.accumulates || (leader.is_sort && task.is_scatter)) return "cannot follow a scatter or a sort";
  if (task.is_reduction) return "is a reduction, which an epilogue does not take";
  if (group.node_count + task.node_count > kMostEpilogueNodes ||
      group.arguments.size() + task.reads.size() > kMostEpilogueArguments) {
    return "would make the epilogue too large";
  }
  if (task.is_product) {
    const auto is_product = [&](const Member& member) { return tasks.list[member.task].is_product; };
    const bool fits = std::ranges::count_if(group.members, is_product) < kMostProducts;
    return fits && can_share_tiles(context, leader, task) ? "" : "is a product with other tiles";
  }
  const auto continues = [&](const Read& read) {
    const auto computes = [&](const Member& member) { return member.task == tasks.of[read.value]; };
    return std::ranges::any_of(group.members, computes) && keeps_fastest_dimension(task, read);
  };
  return std::ranges::any_of(task.reads, continues)
             ? ""
             : formatted("does not take the {} in their order",
                         leader.is_product ? "product's elements" : "results");
}

}  // namespace surefuse::fuse
