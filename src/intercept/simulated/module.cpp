#include "intercept/simulated/module.h"

#include <algorithm>

#include "check/launch.h"
#include "support/error.h"

namespace surefuse::intercept {

const sim::Module& SimulatedModule::placed() {
  if (placed_) return *placed_;
  if (code().ptx.empty()) {
    fail(
        "the program's device code holds no PTX, which the simulator runs. Build it with -arch=sm_90, or add "
        "-gencode arch=compute_90,code=compute_90, and without -dlto");
  }
  sim::VariableAddresses addresses;
  for (const sim::Variable& variable : parsed_ptx().variables()) {
    Allocation& allocation =
        memory_.allocate(variable.is_managed ? Memory::Kind::Managed : Memory::Kind::Variable, variable.size,
                         check::plain_name(variable.name));
    allocation.is_constant = variable.is_constant;
    addresses[variable.name] = allocation.address;
    variables_[variable.name] = &allocation;
  }
  placed_ = parsed_ptx().placed_at(std::move(addresses));
  reset();
  return *placed_;
}

void SimulatedModule::reset() {
  for (const auto& [name, allocation] : variables_) {
    std::ranges::fill(allocation->bytes, std::byte{0});
    std::ranges::fill(allocation->states, sim::ByteState::Given);
    std::ranges::copy(placed().first_bytes(name), allocation->bytes.begin());
  }
}

bool SimulatedModule::has_kernel(const std::string& name) {
  return std::ranges::count(placed().kernels(), name, &sim::Kernel::name) != 0;
}

Kernel SimulatedModule::kernel(const std::string& name) {
  Kernel kernel{this, name};
  for (const sim::Parameter& parameter : placed().kernel(name).parameters)
    kernel.parameters.push_back({parameter.offset, parameter.size});
  return kernel;
}

std::optional<Range> SimulatedModule::variable(const std::string& name) {
  placed();
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return Range{found->second->address, found->second->bytes.size()};
}

}  // namespace surefuse::intercept
