// Apart from run_kernel.cpp, so that a test which loads only source need not link the compiler.
#include "emit/emit.h"
#include "lower/peephole.h"
#include "testing/run_kernel.h"

namespace surefuse::test {

LoadedKernel::LoadedKernel(backend::Device& device, const ir::Kernel& kernel)
    : LoadedKernel(device, {kernel.name, kernel.threads, kernel.shared_bytes},
                   emit::source(lower::run_peepholes(kernel, device.target()), device.target())) {}

}  // namespace surefuse::test
