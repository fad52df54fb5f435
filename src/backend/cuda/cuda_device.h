// Runs kernels on an NVIDIA GPU through the driver API.
#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/driver.h"

namespace surefuse::backend {

/// Throws an `Error` if there is no such GPU, or it is no target of ours. It makes no context.
plan::Target target_of_gpu(const cuda::Driver& driver, int ordinal);

std::shared_ptr<Device> open_cuda_device(const cuda::Driver& driver, int ordinal);

/// Throws an `Error` if a CUDA grid cannot hold the launch's blocks.
void check_block_count(const Entry& entry, const Launch& launch);

}  // namespace surefuse::backend
