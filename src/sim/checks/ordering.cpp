#include "sim/checks/ordering.h"

#include "sim/machine.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

int level_of(Scope scope) { return static_cast<int>(scope); }

/// Calls `visit(view, group)` for each group of lanes that share a view.
template <class Visit>
void for_each_view(const Warp& warp, Mask lanes, Visit visit) {
  const View empty;
  while (lanes != 0) {
    const std::shared_ptr<const View> view = warp.order.views[first_lane(lanes)];
    Mask group = 0;
    for (int lane : Lanes{lanes}) group |= warp.order.views[lane] == view ? bit(lane) : 0;
    lanes &= ~group;
    visit(view ? *view : empty, group);
  }
}

void set_views(Warp& warp, Mask lanes, const std::shared_ptr<const View>& view) {
  for (int lane : Lanes{lanes}) warp.order.views[lane] = view;
}

template <class Change>
void change_views(Warp& warp, Mask lanes, Change change) {
  for_each_view(warp, lanes, [&](const View& old_view, Mask group) {
    View view = old_view;
    change(view);
    if (view == old_view) return;
    set_views(warp, group, std::make_shared<const View>(std::move(view)));
    warp.order.views_changed = warp.block.order.views_changed = true;
  });
}

Clock seen_through_barriers(const Warp& warp) {
  Clock clock = Clock::of_block(warp.block.id, warp.block.order.synced_at);
  clock.join(Clock::of_lanes(warp.id, kAllLanes, warp.order.synced_at));
  return clock;
}

/// The lanes' views as other threads can take them over.
View gather_views(const Warp& warp, Mask lanes) {
  View gathered;
  for_each_view(warp, lanes, [&](const View& view, Mask group) {
    gathered.join(view);
    for (int level = 0; level < kScopes; ++level) {
      gathered.fenced[level].join(Clock::of_lanes(warp.id, group, view.fenced_at[level]));
    }
  });
  return gathered;
}

bool has_fenced(const Warp& warp, int lane) {
  const View* view = warp.order.views[lane].get();
  return view && (view->fenced_at[0] != 0 || !view->fenced[0].empty());
}

uint32_t domain_of(const Warp& warp, int level) {
  return warp.grid.geometry.domain(warp.block.id, static_cast<Scope>(level));
}

/// The widest scope at which a read acquires with no fence after it, or -1. CUDA's own recipe for "the last
/// block finishes" fences only before its atomic, so an atomic acquires as widely as its thread has fenced.
int acquired_level(const Access& access, const View& view) {
  int level = acquires(access.order) ? level_of(access.scope) : -1;
  while (access.action == Action::Update && level + 1 < kScopes && view.fenced_at[level + 1] != 0) ++level;
  return level;
}

}  // namespace

void View::join(const View& other) {
  seen.join(other.seen);
  for (int level = 0; level < kScopes; ++level) {
    fenced[level].join(other.fenced[level]);
    observed[level].join(other.observed[level]);
  }
}

Time tick(Grid& grid) {
  if (grid.now == UINT32_MAX)
    fail("the simulator cannot follow more than {} synchronizations in a launch", grid.now);
  return ++grid.now;
}

View publish(Warp& warp, Mask lanes) {
  View view = gather_views(warp, lanes);
  view.seen.join(seen_through_barriers(warp));
  view.seen.join(Clock::of_lanes(warp.id, lanes, tick(warp.grid)));
  return view;
}

View publish_fenced(Warp& warp, Mask lanes, Scope scope) {
  return {gather_views(warp, lanes).fenced[level_of(scope)]};
}

void acquire(Warp& warp, Mask lanes, const View& view) {
  change_views(warp, lanes, [&](View& own) { own.join(view); });
}

void order_lanes(Warp& warp, Mask lanes) {
  if (lanes != warp.live) return acquire(warp, lanes, publish(warp, lanes));
  warp.order.synced_at = tick(warp.grid);
  if (warp.order.views_changed) acquire(warp, kAllLanes, gather_views(warp, kAllLanes));
  warp.order.views_changed = false;
}

void share_acquired(Warp& warp, Mask lanes) {
  if (!warp.order.views_changed) return;
  View acquired;
  for_each_view(warp, lanes, [&](const View& view, Mask) { acquired.seen.join(view.seen); });
  acquire(warp, lanes, acquired);
}

void order_block(Block& block) {
  block.order.synced_at = tick(block.cluster.grid);
  if (!block.order.views_changed) return;
  View all;
  for (const Warp& warp : block.warps) all.join(gather_views(warp, kAllLanes));
  for (Warp& warp : block.warps) {
    acquire(warp, kAllLanes, all);
    warp.order.views_changed = false;
  }
  block.order.views_changed = false;
}

void fence(Warp& warp, Mask lanes, Order order, Scope scope) {
  const Time now = tick(warp.grid);
  const Clock through_barriers = seen_through_barriers(warp);
  change_views(warp, lanes, [&](View& view) {
    for (int level = 0; acquires(order) && level <= level_of(scope); ++level)
      view.seen.join(view.observed[level]);
    for (int level = 0; releases(order) && level <= level_of(scope); ++level) {
      view.fenced[level].join(view.seen);
      view.fenced[level].join(through_barriers);
      view.fenced_at[level] = now;
    }
  });
}

void fence_proxy(Warp& warp, Mask lanes, Channel from, Channel to) {
  Clock own = seen_through_barriers(warp);
  own.join(Clock::of_lanes(warp.id, lanes, tick(warp.grid)));
  own = own.moved(from, to);
  change_views(warp, lanes, [&](View& view) {
    view.seen.join(view.seen.moved(from, to));
    view.seen.join(own);
  });
}

bool is_strong(const Access& access, int lane) {
  if (access.order == Order::Volatile && access.action == Action::Write) return has_fenced(access.warp, lane);
  return access.order != Order::Weak;
}

void order_after_read(const Access& access, int lane, Place place) {
  const auto entry = place.object->released.find(place.offset);
  if (entry == place.object->released.end()) return;
  const Released& released = entry->second;
  change_views(access.warp, bit(lane), [&](View& view) {
    const int acquired = acquired_level(access, view);
    for (int level = 0; level < kScopes; ++level) {
      if (released.domains[level] != domain_of(access.warp, level)) continue;
      (level <= acquired ? view.seen : view.observed[level]).join(released.clocks[level]);
    }
  });
}

void order_after_write(const Access& access, int lane, Place place) {
  Warp& warp = access.warp;
  auto& locations = place.object->released;
  // An update continues the release sequence; any other write ends it.
  if (access.action == Action::Write && !locations.empty()) locations.erase(place.offset);
  if (access.order == Order::Weak || (!releases(access.order) && !has_fenced(warp, lane))) return;
  const View view = releases(access.order) ? publish(warp, bit(lane)) : gather_views(warp, bit(lane));
  Released& released = locations[place.offset];
  for (int level = 0; level < kScopes; ++level) {
    const Clock& clock =
        releases(access.order) && level <= level_of(access.scope) ? view.seen : view.fenced[level];
    if (clock.empty()) continue;
    if (released.domains[level] != domain_of(warp, level)) released.clocks[level] = {};
    released.domains[level] = domain_of(warp, level);
    released.clocks[level].join(clock);
  }
}

}  // namespace surefuse::sim
