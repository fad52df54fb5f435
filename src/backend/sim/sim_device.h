// Runs the CUDA kernels' PTX in the simulator with every check on. A finding is an `Error`.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "sim/simulator.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_sim_device(const plan::Target& target);

/// Nothing for an AMD target, whose kernels run as CUDA on the default GPU.
std::optional<sim::Gpu> simulated_gpu(const plan::Target& target);

}  // namespace surefuse::backend
