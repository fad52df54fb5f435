// NVRTC as the compiler of one CUDA target.
#pragma once

#include <memory>

#include "backend/compiler.h"

namespace surefuse::backend {

std::unique_ptr<Compiler> open_cuda_compiler(const plan::Target& target);

/// A binary, or else PTX for the driver to compile, if NVRTC is too old to make one that the GPU runs.
Format format_for_driver(const plan::Target& target);

}  // namespace surefuse::backend
