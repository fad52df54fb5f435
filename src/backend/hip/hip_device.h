// Runs kernels on an AMD GPU through the HIP runtime.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/hip/runtime.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_hip_device(const hip::Runtime& runtime, int ordinal);

}  // namespace surefuse::backend
