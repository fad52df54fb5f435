#include "sim/checks/findings.h"

#include <algorithm>

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {

std::string_view name_of(FindingKind kind) {
  constexpr std::string_view kNames[] = {
      "out-of-bounds", "misaligned",  "race",        "uninitialized",   "unwritten-output", "input-modified",
      "barrier",       "no-progress", "invalid-map", "invalid-texture", "invalid-call"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view name_of(Action action) {
  return action == Action::Read ? "read" : action == Action::Write ? "write" : "atomic update";
}

std::string describe(Dim3 index) { return formatted("({}, {}, {})", index.x, index.y, index.z); }

std::string describe_bytes(const Label& label, int64_t offset, uint64_t size) {
  return formatted("{} at offset {} of {}", counted(static_cast<long long>(size), "byte"), offset,
                   label.name);
}

std::string describe_access(const Access& access, Place place) {
  return formatted("{} {} of {}", access.action == Action::Update ? "an" : "a", name_of(access.action),
                   describe_bytes(*place.object->label, place.offset, access.size));
}

Spot spot_of(const Access& access, int lane) { return {access.warp.id, lane, access.pc}; }

Fault fault_at(FindingKind kind, const Access& access, int lane, Place place) {
  return {kind, spot_of(access, lane), place.object ? place.object->label : nullptr, place.offset,
          access.size};
}

Site Findings::site_of(Spot spot) const {
  const Location& location = program_.locations[spot.pc];
  return {geometry_.block_index(block_of(spot.warp)), geometry_.thread_index(spot.warp, spot.lane),
          location.ptx_line, std::string(location.source_file), location.source_line};
}

std::string Findings::describe_line(Pc pc) const {
  const Location& location = program_.locations[pc];
  if (location.source_line == 0) return formatted("PTX line {}", location.ptx_line);
  const std::string_view path = location.source_file;
  return formatted("line {} of {}", location.source_line, path.substr(path.rfind('/') + 1));
}

std::string Findings::describe_thread(Spot spot) const {
  const Site site = site_of(spot);
  return formatted("thread {} of block {}", describe(site.thread), describe(site.block));
}

// The copies that unrolling makes of one source line count as one.
int64_t Findings::line_key(Pc pc) const {
  const Location& location = program_.locations[pc];
  return location.source_line != 0 ? -location.source_line : int64_t{pc};
}

Finding* Findings::add(const Fault& fault) {
  const int64_t line = fault.spot ? line_key(fault.spot->pc) : 0;
  const int64_t other_line = fault.other ? line_key(fault.other->pc) : line;
  const Key key{fault.kind, std::min(line, other_line), std::max(line, other_line),
                fault.label ? fault.label->id : 0, fault.unless_guess};
  const auto [entry, is_new] = indices_.try_emplace(key, findings_.size());
  if (!is_new) {
    findings_[entry->second].second.count += fault.count;
    return nullptr;
  }
  Finding& finding = findings_.emplace_back(key, Finding{fault.kind}).second;
  if (fault.spot) finding.site = site_of(*fault.spot);
  if (fault.other) finding.other = site_of(*fault.other);
  if (fault.label) {
    finding.object = fault.label->name;
    finding.buffer = fault.label->buffer;
    finding.offset = fault.offset;
  }
  finding.size = fault.size;
  finding.count = fault.count;
  finding.skipped = fault.skipped;
  return &finding;
}

void Findings::move_to(Outcome& outcome, size_t most_per_kind) {
  std::map<FindingKind, size_t> kept;
  for (auto& [key, finding] : findings_) {
    const auto& [kind, line, other_line, object, unless_guess] = key;
    if (kind == FindingKind::Uninitialized && raced_reads_.contains({line, object})) continue;
    if (unless_guess && (guesses_.contains({line, object}) || guesses_.contains({other_line, object})))
      continue;
    if (++kept[kind] <= most_per_kind) {
      outcome.findings.push_back(std::move(finding));
    } else {
      ++outcome.omitted_findings;
    }
  }
}

}  // namespace surefuse::sim
