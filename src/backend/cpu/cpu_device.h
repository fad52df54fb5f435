// Runs kernels from shared objects, with their blocks spread over OpenMP's threads.
#pragma once

#include <memory>

#include "backend/backend.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_cpu_device();

}  // namespace surefuse::backend
