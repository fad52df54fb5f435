#include "check/simulation.h"

#include <algorithm>
#include <cstring>

#include "backend/sim/sim_device.h"
#include "check/source_lines.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::check {
namespace {

using backend::Region;

/// Marks the elements of the tensor that lie in the buffer and hold nothing yet.
void mark_unwritten(const Region& tensor, const sim::Buffer& buffer, std::vector<std::uint8_t>& mask) {
  const auto* data = static_cast<const std::byte*>(buffer.data);
  const std::uintptr_t start =
      reinterpret_cast<std::uintptr_t>(tensor.data) - reinterpret_cast<std::uintptr_t>(buffer.data);
  if (start >= buffer.size) return;
  const std::vector<std::uint16_t> mark(tensor.element_bytes, kUnwrittenMark);
  for_each_offset(tensor.shape, tensor.strides, [&](std::int64_t element) {
    const std::size_t offset = start + element * tensor.element_bytes;
    if (std::memcmp(data + offset, mark.data(), tensor.element_bytes) != 0) return;
    mask.resize(buffer.size);
    std::fill_n(&mask[offset], tensor.element_bytes, 1);
  });
}

}  // namespace

void require_nvidia(const plan::Target& target) {
  if (target.kind != plan::Target::Kind::Cuda)
    fail("a kernel is checked for an NVIDIA target such as sm_90, and not for {}", target.name);
}

void simulate(const sim::Module& module, const std::string& kernel, sim::Launch launch, Report& report) {
  launch.grid = report.grid;
  launch.block = report.block;
  launch.cluster = report.cluster;
  launch.dynamic_shared_bytes = report.shared_bytes;
  launch.excuses_harmless_races = true;
  launch.follows_unassigned_registers = true;
  // Those that are allowed must not crowd out one that is not.
  if (!report.waivers.empty()) launch.max_findings_per_kind = SIZE_MAX;
  const sim::Outcome& outcome = report.outcome = module.launch(kernel, launch);
  report.accesses_checked = true;
  if (outcome.ending == sim::Ending::Stuck) report.stopped = "the kernel never finishes";
  if (outcome.trap) report.stopped = outcome.trap->message;
}

Report simulate_host_launch(const Source& source, const sim::Module& module, HostLaunch launch) {
  const std::string& kernel = module.kernels().at(0).name;
  Report report{source.name,        kernel, "", "sim", launch.grid, launch.block, launch.cluster,
                launch.shared_bytes};
  report.waivers = std::move(launch.waivers);

  const backend::RegionBuffers memory(launch.tensors);
  sim::Launch simulated{.parameters = std::move(launch.parameters), .buffers = memory.buffers()};
  simulated.gpu = backend::simulated_gpu(plan::find_target(launch.target));
  std::vector<std::vector<std::uint8_t>> masks(simulated.buffers.size());
  for (std::size_t i = 0; i < masks.size(); ++i) {
    sim::Buffer& buffer = simulated.buffers[i];
    for (const Region& tensor : launch.tensors) {
      if (tensor.role == Region::Role::Scratch) mark_unwritten(tensor, buffer, masks[i]);
    }
    buffer.role = sim::Role::InOut;
    buffer.unwritten = masks[i];
  }
  simulate(module, kernel, std::move(simulated), report);
  quote_source_lines(source, report);
  return report;
}

}  // namespace surefuse::check
