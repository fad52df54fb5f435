// Gives a kernel its tensor maps. They are made at each launch from its other parameters, so that plans,
// dumps and replacements deal only in addresses and numbers.
#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

/// Loads code whose parameters are those of `generated`, and then its maps. The device must outlive the
/// result.
std::unique_ptr<backend::Kernel> load_with_maps(backend::Device& device, backend::Entry entry,
                                                const std::string& code, const GeneratedKernel& generated);

/// A replacement may leave the maps out.
bool takes_tensor_maps(const backend::Kernel& replacement, const GeneratedKernel& generated);

}  // namespace surefuse::runtime
