#include "sim/checks/visitors.h"

#include <algorithm>

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

void report(const Block& host, const Visitor& visitor, std::string_view danger) {
  Grid& grid = host.cluster.grid;
  grid.findings.report({FindingKind::Race, visitor.spot, visitor.label, visitor.offset, visitor.size}, [&] {
    return formatted("an access to {} in block {}, which {}: no cluster barrier lies between the two",
                     describe_bytes(*visitor.label, visitor.offset, visitor.size),
                     describe(grid.geometry.block_index(host.id)), danger);
  });
}

Visitor visitor_of(const Access& access, int lane, Place place) {
  const Warp& warp = access.warp;
  return {spot_of(access, lane), warp.grid.now, warp.cluster_arrivals,
          place.object->label,   place.offset,  access.size};
}

}  // namespace

void check_visit(const Access& access, int lane, Place place) {
  const Warp& warp = access.warp;
  const Block& host = *place.object->owner;
  const Visitor visitor = visitor_of(access, lane, place);
  if (warp.block.cluster_waits == 0) {
    report(host, visitor, "may not have started");
  } else if (host.live_warps == 0) {
    report(host, visitor, "may have exited");
  } else if (access.order == Order::Weak && access.channel == Channel::Thread) {
    remember_visit(access, lane, place);
  }
}

void remember_visit(const Access& access, int lane, Place place) {
  place.object->owner->visitors[access.warp.id] = visitor_of(access, lane, place);
}

void check_visitors_left(Block& block) {
  if (block.visitors.empty()) return;
  Clock seen;
  for (Warp& warp : block.warps) seen.join(publish(warp, kAllLanes).seen);
  for (const auto& [warp, visitor] : block.visitors) {
    // Even a relaxed arrival shows that the visitor has got past its access.
    const bool left = block.cluster_waits > visitor.cluster_arrivals;
    if (!left && !has(seen.covered(warp, visitor.time), visitor.spot.lane))
      report(block, visitor, "may have exited");
  }
}

}  // namespace surefuse::sim
