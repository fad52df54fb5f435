#include "sim/simulator.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "sim/decode/linker.h"
#include "sim/grid.h"
#include "sim/launch_limits.h"
#include "sim/ptx/parser.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

constexpr size_t kParameterBytes = 32764;

Kernel describe_kernel(const ptx::File& file, const ptx::Function& function) {
  Kernel kernel{
      function.name, {}, 0, function.required_block, function.largest_block, function.required_cluster};
  for (const std::string& name : function.parameters) {
    const ptx::Variable& variable = function.scopes[0].variables.at(name);
    const size_t offset = round_up(kernel.parameter_bytes, variable.alignment);
    const Type type = variable.type.value_or(Type::B8);
    const bool is_scalar = variable.size == bytes_of(type);
    kernel.parameters.push_back({name, offset, variable.size, variable.alignment, is_scalar && is_float(type),
                                 is_scalar && is_integer(type)});
    kernel.parameter_bytes = offset + variable.size;
  }
  if (kernel.parameter_bytes > kParameterBytes) {
    fail("{}:{}: the parameters of {} take more than {} bytes", file.name, function.line, kernel.name,
         kParameterBytes);
  }
  return kernel;
}

}  // namespace

struct Module::Contents {
  ptx::File file;
  std::vector<Kernel> kernels;
  std::mutex mutex;
  std::map<std::string, Program> programs;

  const Program& program_of(const Kernel& kernel) {
    const std::lock_guard lock(mutex);
    auto entry = programs.find(kernel.name);
    if (entry == programs.end())
      entry = programs.emplace(kernel.name, decode_kernel(file, kernel.name)).first;
    return entry->second;
  }
};

Module::Module(std::string_view ptx, std::string_view file_name) : contents_(std::make_shared<Contents>()) {
  const ptx::File& file = contents_->file = ptx::parse(ptx, file_name);
  for (const std::string& name : file.kernels)
    contents_->kernels.push_back(describe_kernel(file, file.functions.at(name)));
}

const std::vector<Kernel>& Module::kernels() const { return contents_->kernels; }

const Kernel& Module::kernel(std::string_view name) const {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name) return kernel;
  }
  const ptx::File& file = contents_->file;
  fail("{} has no kernel named {}; it has {}", file.name, name,
       file.kernels.empty() ? "none" : join(file.kernels, ", "));
}

Outcome Module::launch(std::string_view kernel_name, const Launch& launch) const {
  const Kernel& described = kernel(kernel_name);
  const Program& program = contents_->program_of(described);
  const ptx::File& file = contents_->file;
  const Gpu gpu = launch.gpu.value_or(Gpu{std::max(Gpu().capability, file.capability)});
  const Geometry geometry = validate_launch(file, described, program, launch, gpu);
  return run_grid(program, described, launch, geometry, gpu.capability);
}

}  // namespace surefuse::sim
