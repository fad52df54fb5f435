// PTX that a simulated program has loaded, with its variables in the program's memory.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "intercept/gpu.h"
#include "intercept/simulated/memory.h"

namespace surefuse::intercept {

/// It is read when it is first needed, since a program may hold much code that it never runs.
class SimulatedModule final : public Module {
 public:
  SimulatedModule(Memory& memory, std::function<Code()> unpack)
      : Module(std::move(unpack)), memory_(memory) {}

  /// Throws an `Error` that says how to build the program, if it has no PTX.
  const sim::Module& placed();
  bool has_kernel(const std::string& name);

  Kernel kernel(const std::string& name) override;
  std::optional<Range> variable(const std::string& name) override;

  /// Gives the variables their first values again.
  void reset();

 private:
  Memory& memory_;
  std::optional<sim::Module> placed_;
  std::map<std::string, Allocation*> variables_;
};

/// A kernel of the simulated GPU has such a module.
inline SimulatedModule& module_of(const Kernel& kernel) {
  return static_cast<SimulatedModule&>(*kernel.module);
}

}  // namespace surefuse::intercept
