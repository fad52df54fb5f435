#include "sim/checks/access_log.h"

#include <algorithm>
#include <tuple>

namespace surefuse::sim {
namespace {

/// Extends the last range, if `range` starts in it or at its end.
void append(std::vector<AccessRange>& ranges, const AccessRange& range) {
  AccessRange* last = ranges.empty() ? nullptr : &ranges.back();
  if (last && last->invalid == range.invalid && last->begin <= range.begin && range.begin <= last->end) {
    last->end = std::max(last->end, range.end);
  } else {
    ranges.push_back(range);
  }
}

}  // namespace

void AccessLog::Ranges::add(const AccessRange& range) {
  append(items, range);
  if (items.size() > 2 * merged_size + 1024) merge();
}

void AccessLog::Ranges::merge() {
  std::sort(items.begin(), items.end(), [](const AccessRange& a, const AccessRange& b) {
    return std::tie(a.invalid, a.begin) < std::tie(b.invalid, b.begin);
  });
  std::vector<AccessRange> merged;
  for (const AccessRange& range : items) append(merged, range);
  std::stable_sort(merged.begin(), merged.end(),
                   [](const auto& a, const auto& b) { return a.begin < b.begin; });
  items = std::move(merged);
  merged_size = items.size();
}

void AccessLog::add(size_t buffer, Action action, const AccessRange& range) {
  Traffic& traffic = buffers_[buffer];
  if (action != Action::Write) traffic.reads.add(range);
  if (action != Action::Read) traffic.writes.add(range);
}

void AccessLog::move_to(std::vector<BlockAccesses>& accesses, Dim3 block) {
  for (auto& [buffer, traffic] : buffers_) {
    traffic.reads.merge();
    traffic.writes.merge();
    accesses.push_back({block, buffer, std::move(traffic.reads.items), std::move(traffic.writes.items)});
  }
  buffers_.clear();
}

}  // namespace surefuse::sim
