// A hand-written kernel that runs in place of a generated one.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "runtime/code_maker.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

/// Whether the file's extension is that of code which the device can run.
bool can_load(const backend::Device& device, const std::string& path);

/// Loads source, PTX or a compiled object, and the JSON file of the same stem if there is one. The result is
/// launched just as `kernel` would be, and must not outlive the device. It is never cached: a hand-written
/// file may include others. Throws an `Error` if it does not compile, or its parameters do not fit.
std::unique_ptr<backend::Kernel> load_replacement(const std::string& path, const GeneratedKernel& kernel,
                                                  backend::Device& device, CodeMaker& maker);

}  // namespace surefuse::runtime
