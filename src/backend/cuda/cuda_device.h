// Runs kernels on an NVIDIA GPU through the driver API.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/driver.h"

namespace surefuse::backend {

std::shared_ptr<Device> open_cuda_device(const cuda::Driver& driver, int ordinal);

/// Throws an `Error` if a CUDA grid cannot hold the launch's blocks.
void check_block_count(const Entry& entry, const Launch& launch);

}  // namespace surefuse::backend
