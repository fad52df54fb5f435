// Runs one launch in the simulator, as the checker has it run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "check/report.h"
#include "check/request.h"

namespace surefuse::check {

/// Throws an `Error` for any other target.
void require_nvidia(const plan::Target& target);

/// Takes the extents and the waivers from the report, and gives it the outcome.
void simulate(const sim::Module& module, const std::string& kernel, sim::Launch launch, Report& report);

/// A launch by someone else's program, on that program's own memory.
struct HostLaunch {
  std::string target;
  Dim3 grid;
  Dim3 block;
  std::optional<Dim3> cluster;
  std::int64_t shared_bytes = 0;
  std::vector<std::byte> parameters;
  /// The kernel may read and write each. Those of `Role::Scratch` hold nothing yet wherever an element
  /// consists of `kUnwrittenMark`.
  std::vector<backend::Region> tensors;
  std::vector<Waiver> waivers;
};

/// Repeated, it is a NaN as any float of 16 bits or more.
inline constexpr std::uint16_t kUnwrittenMark = 0xfff5;

/// Runs the module's only kernel, whose PTX is `source`, and judges its accesses.
Report simulate_host_launch(const Source& source, const sim::Module& module, HostLaunch launch);

}  // namespace surefuse::check
