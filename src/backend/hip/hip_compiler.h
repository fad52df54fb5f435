// Compiles HIP to a code object with hipRTC, which needs no GPU.
#pragma once

#include "backend/compiler.h"

namespace surefuse::backend {

/// Takes the library that `SUREFUSE_HIPRTC` names, or else the first that is already in the process, on the
/// loader's path, in ROCm or in a Python environment.
std::unique_ptr<Compiler> open_hip_compiler(const plan::Target& target);

}  // namespace surefuse::backend
