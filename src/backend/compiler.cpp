#include "backend/compiler.h"

#include "backend/cpu/host_compiler.h"
#include "backend/cuda/cuda_compiler.h"
#include "emit/emit.h"
#include "support/error.h"

namespace surefuse::backend {

std::string_view file_extension(const plan::Target& target, Format format) {
  if (format == Format::Source) return emit::file_extension(target).substr(1);
  if (target.kind == plan::Target::Kind::Cuda) return format == Format::Ptx ? "ptx" : "cubin";
  if (format == Format::Ptx)
    fail("there is no PTX for the target '{}'; choose one such as sm_90", target.name);
  return "so";
}

std::unique_ptr<Compiler> open_compiler(const plan::Target& target) {
  switch (target.kind) {
    case plan::Target::Kind::Cpu: return open_host_compiler();
    case plan::Target::Kind::Cuda: return open_cuda_compiler(target);
    case plan::Target::Kind::Hip: break;
  }
  fail("there is no compiler for the target '{}'", target.name);
}

}  // namespace surefuse::backend
