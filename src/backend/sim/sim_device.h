// Runs the CUDA kernels' PTX in the simulator with every check on. A finding is an `Error`.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "sim/simulator.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_sim_device(const plan::Target& target);

/// Regions as the simulator's buffers. Those that overlap become one, unless they are only read.
class RegionBuffers {
 public:
  explicit RegionBuffers(std::span<const Region> regions);
  RegionBuffers(const RegionBuffers&) = delete;
  RegionBuffers& operator=(const RegionBuffers&) = delete;

  const std::vector<sim::Buffer>& buffers() const { return buffers_; }

 private:
  std::vector<std::vector<std::uint8_t>> masks_;
  std::vector<sim::Buffer> buffers_;
};

/// Nothing for an AMD target, whose kernels run as CUDA on the default GPU.
std::optional<sim::Gpu> simulated_gpu(const plan::Target& target);

}  // namespace surefuse::backend
