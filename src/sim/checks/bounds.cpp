#include "sim/checks/bounds.h"

#include <algorithm>

#include "support/format.h"

namespace surefuse::sim {
namespace {

bool writes_gap(const Access& access, Place place) {
  const std::span<const uint8_t> mask = place.object->element_mask;
  if (mask.empty() || access.action == Action::Read) return false;
  const auto begin = mask.begin() + place.offset;
  return std::find(begin, begin + access.size, 0) != begin + access.size;
}

}  // namespace

bool check_bounds(const Access& access, int lane, Place place, uint64_t address) {
  const Object* object = place.object;
  const bool inside = is_inside(access, place);
  if (inside && !writes_gap(access, place)) return true;
  access.warp.grid.findings.report(fault_at(FindingKind::OutOfBounds, access, lane, place), [&] {
    if (inside) return formatted("{} falls between its elements", describe_access(access, place));
    if (object && object->label->allocation && object->label->allocation->is_freed)
      return formatted("{}, which has been freed", describe_access(access, place));
    if (object) return formatted("{}, which has {} bytes", describe_access(access, place), object->size);
    const bool is_global = access.space == Space::Global || access.space == Space::Generic;
    return formatted("the {} of {} at address {:#x} is near no {}", name_of(access.action),
                     counted(access.size, "byte"), address,
                     is_global && access.warp.grid.launch.memory
                         ? "allocation; a null pointer or the host's, perhaps"
                         : "object of that state space");
  });
  return false;
}

bool check_alignment(const Access& access, int lane, Place place, uint64_t address) {
  if ((address & (access.alignment - 1)) == 0) return true;
  access.warp.grid.findings.report(fault_at(FindingKind::Misaligned, access, lane, place), [&] {
    return formatted("{} needs an address that is a multiple of {}, and is {} past one",
                     describe_access(access, place), access.alignment, address % access.alignment);
  });
  return false;
}

bool check_writable(const Access& access, int lane, Place place) {
  const Label& label = *place.object->label;
  if (access.action == Action::Read || label.writable) return true;
  access.warp.grid.findings.report(fault_at(FindingKind::InputModified, access, lane, place), [&] {
    return formatted("{}, which is {}", describe_access(access, place),
                     label.buffer ? "an input" : "constant");
  });
  return false;
}

}  // namespace surefuse::sim
