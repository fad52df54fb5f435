// NVRTC as the compiler of one CUDA target.
#pragma once

#include <memory>

#include "backend/compiler.h"

namespace surefuse::backend {

std::unique_ptr<Compiler> open_cuda_compiler(const plan::Target& target);

}  // namespace surefuse::backend
