#include "backend/sim/sim_device.h"

#include <algorithm>
#include <cstring>

#include "backend/cuda/cuda_device.h"
#include "backend/host_device.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::backend {
namespace {

/// Regions that the simulator must see as one buffer, since it lets only inputs overlap.
struct Group {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
  std::vector<const Region*> regions;

  bool is_written() const {
    return std::any_of(regions.begin(), regions.end(),
                       [](const Region* region) { return region->role != Region::Role::Input; });
  }
};

std::vector<Group> group_regions(std::span<const Region> regions) {
  std::vector<Group> groups;
  for (const Region& region : regions) {
    const Reach reach = reach_of(region.shape, region.strides);
    if (reach.begin == reach.end) continue;
    auto* data = static_cast<std::byte*>(region.data);
    Group group{
        data + reach.begin * region.element_bytes, data + reach.end * region.element_bytes, {&region}};
    const auto conflicts = [&](const Group& other) {
      return other.begin < group.end && group.begin < other.end && (group.is_written() || other.is_written());
    };
    for (auto other = groups.end();
         (other = std::find_if(groups.begin(), groups.end(), conflicts)) != groups.end();) {
      group.begin = std::min(group.begin, other->begin);
      group.end = std::max(group.end, other->end);
      group.regions.insert(group.regions.begin(), other->regions.begin(), other->regions.end());
      groups.erase(other);
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

sim::Role role_of(const Group& group) {
  const Region::Role role = group.regions[0]->role;
  for (const Region* region : group.regions) {
    if (region->role != role) return sim::Role::InOut;
  }
  switch (role) {
    case Region::Role::Input: return sim::Role::Input;
    case Region::Role::Output: return sim::Role::Output;
    case Region::Role::Scratch: return sim::Role::Scratch;
    case Region::Role::InOut: break;
  }
  return sim::Role::InOut;
}

/// The bytes that may be written; empty if that is all of them, or none.
std::vector<std::uint8_t> writable_bytes(const Group& group) {
  if (!group.is_written()) return {};
  std::vector<std::uint8_t> mask(group.end - group.begin);
  for (const Region* region : group.regions) {
    if (region->role == Region::Role::Input) continue;
    std::uint8_t* first = mask.data() + (static_cast<std::byte*>(region->data) - group.begin);
    const int size = region->element_bytes;
    for_each_offset(region->shape, region->strides,
                    [&](std::int64_t offset) { std::memset(first + offset * size, 1, size); });
  }
  if (std::find(mask.begin(), mask.end(), 0) == mask.end()) return {};
  return mask;
}

std::string describe(const sim::Site& site) {
  const std::string line =
      site.source_line > 0 ? formatted("{}:{}, ", site.source_file, site.source_line) : "";
  return formatted("{}PTX line {}, block {}, thread {}", line, site.ptx_line, site.block.x, site.thread.x);
}

std::string describe(const sim::Finding& finding) {
  std::string text = formatted("  {}: {}", sim::name_of(finding.kind), finding.message);
  if (finding.site) text += "\n    at " + describe(*finding.site);
  if (finding.other) text += "\n    and " + describe(*finding.other);
  return text;
}

class SimKernel final : public Kernel {
 public:
  SimKernel(const Entry& entry, const std::string& ptx, const plan::Target& target)
      : entry_(entry),
        module_(ptx, entry.name + ".ptx"),
        wave_size_(target.wave_size),
        gpu_(simulated_gpu(target)) {
    module_.kernel(entry.name);  // throws if there is none
  }

  void launch(const Launch& launch) const override {
    check_block_count(entry_, launch);
    sim::Launch simulated;
    const auto axes = [](std::uint32_t x, std::uint32_t y, std::uint32_t z) { return sim::Dim3{x, y, z}; };
    simulated.grid = axes(launch.blocks, launch.blocks_y, launch.blocks_z);
    simulated.block = axes(entry_.threads, entry_.threads_y, entry_.threads_z);
    simulated.dynamic_shared_bytes = entry_.shared_bytes;
    simulated.wave_size = wave_size_;
    simulated.gpu = gpu_;
    simulated.parameters.assign(launch.parameters.begin(), launch.parameters.end());

    const RegionBuffers memory(launch.regions);
    simulated.buffers = memory.buffers();
    judge(module_.launch(entry_.name, simulated));
  }

  std::optional<std::vector<std::size_t>> parameter_sizes() const override {
    std::vector<std::size_t> sizes;
    for (const sim::Parameter& parameter : module_.kernel(entry_.name).parameters)
      sizes.push_back(parameter.size);
    return sizes;
  }

 private:
  void judge(sim::Outcome outcome) const {
    if (outcome.clean()) return;
    if (outcome.trap) {
      std::erase_if(outcome.findings, [](const sim::Finding& found) {
        return found.kind == sim::FindingKind::UnwrittenOutput;
      });
      if (outcome.findings.empty()) fail_with(graph::Fault::Index, entry_.name);
    }
    fail("the simulator found faults in kernel {}:\n{}", entry_.name,
         join(outcome.findings, "\n", [](const sim::Finding& finding) { return describe(finding); }));
  }

  Entry entry_;
  sim::Module module_;
  int wave_size_;
  std::optional<sim::Gpu> gpu_;
};

class SimDevice final : public HostDevice {
 public:
  using HostDevice::HostDevice;

  std::string name() const override { return "sim"; }
  std::string description() const override { return "simulator of " + target().name; }
  std::int64_t cache_bytes() const override { return 0; }
  bool checks_regions() const override { return true; }
  Format format() const override { return Format::Ptx; }

  std::unique_ptr<Kernel> load(const Entry& entry, const std::string& code) override {
    if (entry.shared_bytes > target().shared_bytes) {
      fail("kernel {} needs {} bytes of shared memory, and {} has {}", entry.name, entry.shared_bytes,
           target().name, target().shared_bytes);
    }
    return std::make_unique<SimKernel>(entry, code, target());
  }

  EncodedTensorMap encode(const TensorMap& map) const override { return sim::encode(map); }

  /// The simulator sees one launch at a time. NaNs show when a later one reads what no earlier one wrote.
  void* allocate(std::size_t bytes, Stream stream) override {
    return std::memset(HostDevice::allocate(bytes, stream), 0xff, bytes);
  }
};

}  // namespace

RegionBuffers::RegionBuffers(std::span<const Region> regions) {
  for (const Group& group : group_regions(regions)) {
    buffers_.push_back(
        {.name = join(group.regions, " and ", [](const Region* region) { return region->name; }),
         .data = group.begin,
         .size = static_cast<std::size_t>(group.end - group.begin),
         .role = role_of(group),
         .element_mask = masks_.emplace_back(writable_bytes(group))});
  }
}

std::optional<sim::Gpu> simulated_gpu(const plan::Target& target) {
  if (target.kind != plan::Target::Kind::Cuda) return std::nullopt;
  return sim::Gpu{plan::capability_of(target.name), static_cast<std::size_t>(target.shared_bytes)};
}

std::shared_ptr<Device> open_sim_device(const plan::Target& target) {
  if (!target.is_gpu()) {
    fail("the simulator runs GPU kernels, so its target must be one such as sm_90, not '{}'", target.name);
  }
  plan::Target simulated = target;
  simulated.simulated = target.kind == plan::Target::Kind::Hip;
  return std::make_shared<SimDevice>(simulated);
}

}  // namespace surefuse::backend
