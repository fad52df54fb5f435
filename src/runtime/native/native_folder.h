// The folder that `SUREFUSE_NATIVE_DIR` names.
#pragma once

#include <optional>
#include <string>

#include "backend/backend.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

/// The path of the file that replaces this kernel on this device. Throws an `Error` if the folder is missing,
/// or if several files could. When the process ends, each file that was never found gets a warning.
std::optional<std::string> find_replacement(const std::string& folder, const GeneratedKernel& generated,
                                            const backend::Device& device);

}  // namespace surefuse::runtime
