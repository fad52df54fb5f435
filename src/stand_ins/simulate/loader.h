// The code that a simulated program has registered or loaded, and its kernels and variables.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "intercept/simulated/invalid_call.h"
#include "intercept/simulated/module.h"

namespace surefuse::intercept {

class Loader {
 public:
  struct Function {
    Kernel kernel;
    sim::Resources resources;
    std::array<int, abi::kFunctionAttributes> attributes{};

    int largest_cluster() const { return attributes[abi::kAllowsLargeClusters] != 0 ? 16 : 8; }
    void set_attribute(int which, int value);
    /// Completes the launch from the attributes. Throws an `InvalidCall` if a GPU would refuse it.
    void validate(Launch& launch) const;
  };

  explicit Loader(Memory& memory) : memory_(memory) {}

  /// Returns the handle of a module, or a library.
  void* load(const void* image);
  void* load_file(const char* path);
  void unload(void* module) { libraries_.erase(module); }

  /// The runtime knows a kernel or a variable by the address of its twin on the host.
  void name_twin(void* module, const void* twin, const char* name) {
    twins_[twin] = {libraries_.at(module), name};
  }
  /// For `__managed__`: the host's pointer is set when the module is initialized.
  void name_pointer(void* module, Address* pointer, const char* name);
  void initialize(void* module);

  /// Returns a handle, which `function` takes as it does a twin.
  void* find_function(void* module, const char* name);
  Function& function(const void* handle);
  void* module_of_function(const void* handle);
  Range find_variable(void* module, const char* name);
  Range variable(const void* twin);

  void reset_variables();

 private:
  struct Library {
    Library(Memory& memory, std::function<Code()> unpack) : module(memory, std::move(unpack)) {}

    SimulatedModule module;
    void* handle = nullptr;
    std::map<std::string, Function> functions;
    std::map<std::string, void*> handles;
    std::vector<std::pair<Address*, std::string>> managed_pointers;
  };
  struct Twin {
    Library* library;
    std::string name;
  };

  void* add(std::function<Code()> unpack);
  static Function* look_up(Library& library, const std::string& name);

  Memory& memory_;
  std::deque<Library> all_;  // a graph may still run one that was unloaded
  Handles<Library*> libraries_{"module"};
  std::map<const void*, Twin> twins_;
};

}  // namespace surefuse::intercept
