#include "backend/compiler.h"

#include "backend/cpu/host_compiler.h"
#include "backend/cuda/cuda_compiler.h"
#include "backend/hip/hip_compiler.h"
#include "backend/sim/hip_as_cuda.h"
#include "emit/emit.h"
#include "support/error.h"

namespace surefuse::backend {

std::string_view file_extension(const plan::Target& target, Format format) {
  if (format == Format::Source) return emit::file_extension(target).substr(1);
  if (target.kind == plan::Target::Kind::Cuda || target.simulated)
    return format == Format::Ptx ? "ptx" : "cubin";
  if (format == Format::Ptx)
    fail("there is no PTX for the target '{}'; choose one such as sm_90", target.name);
  return target.kind == plan::Target::Kind::Hip ? "hsaco" : "so";
}

std::unique_ptr<Compiler> open_compiler(const plan::Target& target) {
  if (target.kind == plan::Target::Kind::Cpu) return open_host_compiler();
  if (target.kind == plan::Target::Kind::Cuda) return open_cuda_compiler(target);
  return target.simulated ? open_hip_as_cuda_compiler() : open_hip_compiler(target);
}

}  // namespace surefuse::backend
