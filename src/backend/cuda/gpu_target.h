// What an NVIDIA GPU, or a partition of one, says that it can run.
#pragma once

#include "backend/cuda/context.h"
#include "plan/target.h"

namespace surefuse::backend::cuda {

/// The driver's handle. Throws an `Error` if there are not so many GPUs.
int find_gpu(const Driver& driver, int ordinal);
int attribute_of(const Driver& driver, int device, int which);
/// Such as "sm_90".
std::string architecture_of(const Driver& driver, int device);

/// The GPU need not be among the known targets.
plan::Target target_of(const Context& context);

}  // namespace surefuse::backend::cuda
