// Works out from a request which kernel to launch, and on what grid.
#pragma once

#include <string>
#include <vector>

#include "check/request.h"
#include "check/spec.h"

namespace surefuse::check {

/// `ns::add<4>` for its mangled name; any other name as it is.
std::string plain_name(const std::string& kernel);

/// Those that the name may mean; without one, all of the file's own.
std::vector<const sim::Kernel*> find_kernels(const sim::Module& module, const std::string& name);
const sim::Kernel& choose_kernel(const sim::Module& module, const std::string& file, const std::string& name);

Dim3 choose_grid(const Request& request, const Spec& spec);
Dim3 choose_block(const Request& request, const sim::Kernel& kernel);

}  // namespace surefuse::check
