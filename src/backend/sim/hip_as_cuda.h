// Lets the simulator run HIP kernels: their text, unchanged, is compiled to PTX with stand-ins for AMD's
// built-ins.
#pragma once

#include "backend/compiler.h"

namespace surefuse::backend {

/// Needs NVRTC, and no part of ROCm.
std::unique_ptr<Compiler> open_hip_as_cuda_compiler();

}  // namespace surefuse::backend
