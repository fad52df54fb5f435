#include "sim/simulator.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "sim/decode/linker.h"
#include "sim/decode/symbols.h"
#include "sim/grid.h"
#include "sim/launch_limits.h"
#include "sim/ptx/parser.h"
#include "sim/ptx/references.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

constexpr size_t kParameterBytes = 32764;

Kernel describe_kernel(const ptx::File& file, const ptx::Function& function) {
  Kernel kernel{function.name,
                {},
                0,
                function.required_block,
                function.largest_block,
                function.required_cluster,
                function.most_registers};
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

Gpu gpu_for(const ptx::File& file, const Launch& launch) {
  return launch.gpu.value_or(Gpu{std::max(Gpu().capability, file.capability)});
}

}  // namespace

struct Module::Contents {
  std::shared_ptr<const ptx::File> file;
  std::vector<Kernel> kernels;
  std::optional<VariableAddresses> addresses;
  std::mutex mutex;
  std::map<std::string, Program> programs;

  const Program& program_of(const Kernel& kernel) {
    const std::lock_guard lock(mutex);
    auto entry = programs.find(kernel.name);
    if (entry == programs.end())
      entry = programs.emplace(kernel.name, decode_kernel(*file, kernel.name, addresses)).first;
    return entry->second;
  }
};

Module::Module(std::string_view ptx, std::string_view file_name) : contents_(std::make_shared<Contents>()) {
  contents_->file = std::make_shared<ptx::File>(ptx::parse(ptx, file_name));
  const ptx::File& file = *contents_->file;
  for (const std::string& name : file.kernels)
    contents_->kernels.push_back(describe_kernel(file, file.functions.at(name)));
}

const std::vector<Kernel>& Module::kernels() const { return contents_->kernels; }

const Kernel& Module::kernel(std::string_view name) const {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name) return kernel;
  }
  const ptx::File& file = *contents_->file;
  fail("{} has no kernel named {}; it has {}", file.name, name,
       file.kernels.empty() ? "none" : join(file.kernels, ", "));
}

int Module::capability() const { return contents_->file->capability; }

Resources Module::resources(std::string_view kernel_name) const {
  const Program& program = contents_->program_of(kernel(kernel_name));
  Resources resources{program.static_shared_bytes};
  for (const LocalVariable& variable : program.locals) resources.local_bytes += variable.size;
  const auto first =
      std::ranges::find_if(program.locations, [](const Location& each) { return each.source_line != 0; });
  if (first != program.locations.end())
    resources.source = formatted("{}:{}", first->source_file, first->source_line);
  return resources;
}

std::string Module::why_refused(std::string_view kernel_name, const Launch& launch) const {
  const Kernel& described = kernel(kernel_name);
  const Program& program = contents_->program_of(described);
  try {
    validate_launch(*contents_->file, described, program, launch, gpu_for(*contents_->file, launch));
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<Variable> Module::variables() const {
  const auto is_address = [](const ptx::Initializer& each) {
    return each.value.kind == ptx::Operand::Kind::Name;
  };
  std::vector<Variable> variables;
  for (const auto& [name, variable] : contents_->file->variables) {
    const bool is_constant = variable.space == Space::Constant;
    if (variable.is_extern || !variable.type || (!is_constant && variable.space != Space::Global)) continue;
    variables.push_back({name, variable.size, is_constant, variable.is_managed,
                         std::ranges::any_of(variable.initializers, is_address)});
  }
  return variables;
}

std::vector<Variable> Module::variables_of(std::string_view kernel_name) const {
  const std::set<std::string> reached = ptx::reachable_from(*contents_->file, kernel(kernel_name).name);
  std::vector<Variable> named = variables();
  std::erase_if(named, [&](const Variable& variable) { return !reached.contains(variable.name); });
  return named;
}

Module Module::placed_at(VariableAddresses addresses) const {
  Module placed = *this;
  placed.contents_ = std::make_shared<Contents>();
  placed.contents_->file = contents_->file;
  placed.contents_->kernels = contents_->kernels;
  placed.contents_->addresses = std::move(addresses);
  return placed;
}

std::vector<std::byte> Module::first_bytes(const std::string& variable) const {
  const ptx::File& file = *contents_->file;
  const VariableAddresses addresses_if_unplaced;
  const VariableAddresses& addresses = contents_->addresses ? *contents_->addresses : addresses_if_unplaced;
  return initial_bytes(file.variables.at(variable), [&](const std::string& name) {
    if (const auto placed = addresses.find(name); placed != addresses.end()) return placed->second;
    const auto function = file.functions.find(name);
    if (function == file.functions.end())
      fail("{}: the address of {} cannot be a variable's first value", file.name, name);
    return function_address(function->second);
  });
}

Outcome Module::launch(std::string_view kernel_name, const Launch& launch) const {
  const Kernel& described = kernel(kernel_name);
  const Program& program = contents_->program_of(described);
  const ptx::File& file = *contents_->file;
  const Gpu gpu = gpu_for(file, launch);
  invariant(!contents_->addresses || launch.memory, "a placed module is launched on its memory");
  const Geometry geometry = validate_launch(file, described, program, launch, gpu);
  return run_grid(program, described, launch, geometry, gpu.capability);
}

}  // namespace surefuse::sim
