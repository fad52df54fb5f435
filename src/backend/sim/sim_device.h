// Runs the CUDA kernels' PTX in the simulator with every check on. A finding is an `Error`.
#pragma once

#include <memory>

#include "backend/backend.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_sim_device(const plan::Target& target);

}  // namespace surefuse::backend
