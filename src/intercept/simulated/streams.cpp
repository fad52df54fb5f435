#include "intercept/simulated/streams.h"

#include <algorithm>

#include "support/format.h"

namespace surefuse::intercept {
namespace {

/// Of one stream's accesses to one allocation. Without a bound, a long run would take quadratic time.
constexpr std::size_t kMostRecords = 256;
constexpr std::size_t kMostDestroyed = 64;

void merge(Streams::Clock& clock, const Streams::Clock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

std::uint64_t time_of(const Streams::Clock& clock, Streams::Id stream) {
  return stream < clock.size() ? clock[stream] : 0;
}

std::optional<sim::AccessRange> first_conflict(const Streams::Access& a, const Streams::Access& b) {
  if ((!a.writes && !b.writes) || (a.is_strong && b.is_strong)) return std::nullopt;
  for (auto x = a.ranges.begin(), y = b.ranges.begin(); x != a.ranges.end() && y != b.ranges.end();) {
    const sim::AccessRange common{std::max(x->begin, y->begin), std::min(x->end, y->end)};
    if (common.begin < common.end) return common;
    ++(x->end < y->end ? x : y);
  }
  return std::nullopt;
}

}  // namespace

Streams::Id Streams::create(bool is_blocking) {
  // To keep clocks short, a new stream takes the place of an old one, and so counts as coming after it. That
  // hides no race if the host has waited for the old one.
  auto old = std::ranges::find_if(destroyed_, [&](Id id) { return time_of(host_, id) == time_of(all_, id); });
  if (old == destroyed_.end() && destroyed_.size() >= kMostDestroyed) old = destroyed_.begin();
  const Id stream = old == destroyed_.end() ? streams_.size() : *old;
  if (old != destroyed_.end()) destroyed_.erase(old);
  streams_.resize(std::max(streams_.size(), stream + 1));
  streams_[stream] = {{}, is_blocking, ++created_};
  return stream;
}

void Streams::destroy(Id stream) { destroyed_.push_back(stream); }

Streams::Clock Streams::reached(Id stream) {
  State& state = streams_[stream];
  merge(state.clock, host_);
  if (state.is_blocking) merge(state.clock, stream == kLegacy ? blocking_ : streams_[kLegacy].clock);
  return state.clock;
}

void Streams::begin_work(Id stream) {
  reached(stream);
  current_ = stream;
  State& state = streams_[stream];
  state.clock.resize(std::max(state.clock.size(), stream + 1));
  state.clock[stream] = ++now_;
  if (state.is_blocking) merge(blocking_, state.clock);
  merge(all_, state.clock);
}

void Streams::wait(Id stream, const Clock& event) {
  merge(streams_[stream].clock, event);
  if (streams_[stream].is_blocking) merge(blocking_, event);
}

void Streams::wait_on_host(const Clock& event) { merge(host_, event); }

std::string Streams::name_of(Id stream) const {
  return stream == kLegacy ? "the default stream" : formatted("stream {}", streams_[stream].number);
}

std::optional<sim::Finding> Streams::add(const sim::Allocation& allocation, Access access) {
  std::optional<sim::Finding> race;
  std::map<Id, std::deque<Record>>& history = histories_[&allocation];
  for (auto& [stream, records] : history) {
    while (!records.empty() && records.front().time <= time_of(host_, stream)) records.pop_front();
    const std::uint64_t finished = time_of(streams_[current_].clock, stream);
    for (auto record = records.rbegin(); !race && record != records.rend() && record->time > finished;
         ++record) {
      const Access& other = record->access;
      const std::optional<sim::AccessRange> bytes = first_conflict(access, other);
      if (!bytes) continue;
      race = {sim::FindingKind::Race,
              formatted("a {} at offset {} of {} in {} races with a {} by {} in {}: no event or "
                        "synchronization orders the two streams",
                        access.writes ? "write" : "read", bytes->begin, allocation.name, name_of(current_),
                        other.writes ? "write" : "read", other.work, record->stream),
              access.site ? access.site : other.site,
              access.site && other.site && other.site->source_line > 0 ? other.site : std::nullopt,
              allocation.name,
              {},
              bytes->begin,
              static_cast<std::uint64_t>(bytes->end - bytes->begin)};
    }
  }
  std::deque<Record>& own = history[current_];
  if (own.size() == kMostRecords) own.pop_front();
  own.push_back({now_, name_of(current_), std::move(access)});
  return race;
}

}  // namespace surefuse::intercept
