// Where ROCm's libraries may be.
#pragma once

#include "backend/library.h"

namespace surefuse::backend::hip {

/// PyTorch's wheels hold copies whose names have no version.
inline LibraryPlaces rocm_places(const char* title, const char* variable, std::vector<const char*> names) {
  return {title, variable, std::move(names), {"ROCM_PATH", "HIP_PATH"}, "/opt/rocm", {"torch/lib"}};
}

}  // namespace surefuse::backend::hip
