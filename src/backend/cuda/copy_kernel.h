// The copy that benchmarks measure against. In a graph, the driver's own copy may go to a copy engine, which
// is slower than a kernel and would flatter them.
#pragma once

#include <cstddef>

#include "backend/backend.h"

namespace surefuse::backend {

/// Compiles the kernel for a GPU or the simulator, and loads it.
std::unique_ptr<Kernel> load_copy_kernel(Device& device);

/// Both addresses are multiples of 16, and there is at least one byte.
void launch_copy_kernel(const Kernel& kernel, void* to, const void* from, std::size_t bytes, Stream stream);

}  // namespace surefuse::backend
