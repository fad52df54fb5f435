#include "sim/allocations.h"

#include <algorithm>
#include <utility>

#include "sim/objects.h"

namespace surefuse::sim {
namespace {

constexpr uint64_t kPageBytes = 4096;

template <class T>
std::vector<T> copy_of_page(std::span<T> items, uint64_t start) {
  if (items.empty()) return {};
  return {items.begin() + start, items.begin() + std::min<uint64_t>(start + kPageBytes, items.size())};
}

}  // namespace

void UndoLog::save(Allocation& allocation, uint64_t offset, uint32_t size) {
  for (uint64_t start = offset / kPageBytes * kPageBytes; start < offset + size; start += kPageBytes) {
    const Key key{&allocation, start};
    if (std::exchange(latest_, key) == key) continue;
    const auto [entry, is_new] = pages_.try_emplace(key);
    if (!is_new) continue;
    entry->second = {copy_of_page(allocation.bytes, start), copy_of_page(allocation.states, start)};
    taints_.try_emplace(&allocation, allocation.taint);
  }
}

void UndoLog::restore() {
  for (const auto& [key, page] : pages_) {
    const auto& [allocation, start] = key;
    std::ranges::copy(page.bytes, allocation->bytes.begin() + start);
    if (!page.states.empty()) std::ranges::copy(page.states, allocation->states.begin() + start);
  }
  for (const auto& [allocation, taint] : taints_) allocation->taint = taint;
}

Object* Allocations::find(Grid& grid, uint64_t address) {
  if (latest_object_ && address - latest_object_->base < latest_object_->size) return latest_object_;
  Allocation* allocation = grid.launch.memory->find(address);
  if (!allocation) return nullptr;
  std::unique_ptr<Object>& object = objects_[allocation];
  if (!object) {
    object = std::make_unique<Object>(object_for(grid, *allocation));
    touched_bytes_ += object->size;
  }
  return latest_object_ = object.get();
}

void Allocations::add_to_footprint(const Access& access, int lane, Place place) {
  const Key key{access.pc, access.action, place.object};
  if (latest_trace_.first != key) {
    const auto [entry, is_new] = trace_indices_.try_emplace(key, traces_.size());
    latest_trace_ = *entry;
    if (is_new) {
      traces_.push_back(
          {{place.object->label->allocation, access.warp.grid.findings.site_of(spot_of(access, lane)),
            access.action != Action::Read, access.order != Order::Weak}});
    }
  }
  Trace& trace = traces_[latest_trace_.second];
  ++trace.footprint.count;
  trace.ranges.add({place.offset, place.offset + access.size});
}

std::vector<Footprint> Allocations::take_footprints() {
  std::vector<Footprint> footprints;
  for (Trace& trace : traces_) {
    trace.ranges.merge();
    footprints.emplace_back(std::move(trace.footprint)).ranges = std::move(trace.ranges.items);
  }
  return footprints;
}

}  // namespace surefuse::sim
