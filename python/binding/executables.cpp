// Devices, and programs on them.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "executables.h"
#include "graph/access.h"
#include "module.h"
#include "plan/tiled.h"
#include "runtime/executable.h"
#include "support/error.h"
#include "support/process.h"
#include "views.h"

namespace surefuse::python {
namespace {

using runtime::Executable;

/// Programs on one `Device` compile an equal kernel once.
struct Device {
  std::shared_ptr<runtime::KernelStore> kernels;
};

/// Memory for the results of a library that lends us no allocator.
struct Allocation {
  Allocation(const Device& device, std::size_t bytes)
      : device(device), memory(device.kernels->device(), bytes) {}

  Device device;
  backend::Memory memory;
};

auto output_types(const Executable& executable, nb::handle inputs, const nb::dict& symbols) {
  const graph::Program& program = executable.program();
  const std::vector<std::int64_t> values =
      runtime::bind_inputs(program, to_arguments(inputs), symbol_values(program, symbols));
  std::vector<std::pair<std::string_view, std::vector<std::int64_t>>> types;
  for (TensorType& type : runtime::output_types(program, values)) {
    types.emplace_back(name_of(type.dtype), std::move(type.shape));
  }
  return types;
}

}  // namespace

std::vector<Argument> to_arguments(nb::handle objects) {
  std::vector<Argument> arguments;
  for (const nb::handle object : objects) {
    std::optional<Argument> number = try_number(object);
    arguments.push_back(number ? std::move(*number) : nb::cast<const View&>(object).buffer);
  }
  return arguments;
}

void compile_unlocked(const std::function<void()>& work, bool is_speculative) {
  constexpr int kMostInterruptions = 3;
  for (int interruptions = 1;; ++interruptions) {
    try {
      const nb::gil_scoped_release unlocked;
      return work();
    } catch (const Interrupted&) {
      if (PyErr_CheckSignals() != 0) nb::raise_python_error();
      if (is_speculative || interruptions == kMostInterruptions) throw;
    }
  }
}

std::vector<SymbolValue> symbol_values(const graph::Program& program, const nb::dict& symbols) {
  std::vector<SymbolValue> values;
  for (const auto item : symbols) {
    const auto name = nb::cast<std::string_view>(item.first);
    const auto found = std::find(program.symbols.begin(), program.symbols.end(), name);
    if (found == program.symbols.end()) fail("{} has no symbol '{}'", program.source_name, name);
    values.push_back({*found, nb::cast<std::int64_t>(item.second)});
  }
  return values;
}

void bind_executables(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Device>(module, "Device")
      .def("__init__",
           [](Device* self, const std::string& name) {
             new (self) Device{std::make_shared<runtime::KernelStore>(backend::open_device(name))};
           })
      .def(
          "synchronize", [](const Device& device) { device.kernels->device().synchronize(nullptr); },
          unlocked)
      .def("has_tiled_products",
           [](const Device& device, std::string_view dtype, bool portable, bool fma) {
             return plan::has_tiled_products(dtype_named(dtype), device.kernels->device().target(),
                                             runtime::with_environment({portable, fma}));
           })
      .def("largest_tiled_head", [](const Device& device, std::string_view dtype, bool has_gradients,
                                    bool portable, bool fma) {
        return plan::largest_tiled_head(dtype_named(dtype), has_gradients, device.kernels->device().target(),
                                        runtime::with_environment({portable, fma}));
      });

  nb::class_<Allocation>(module, "Allocation")
      .def(nb::init<const Device&, std::size_t>())
      .def_prop_ro("address", [](const Allocation& allocation) {
        return reinterpret_cast<std::uintptr_t>(allocation.memory.data());
      });

  nb::class_<Executable>(module, "Executable")
      .def("__init__",
           [](Executable* self, const Program& program, const Device& device, bool portable, bool fma) {
             new (self) Executable(graph::Access::graph_of(program), device.kernels,
                                   {.portable = portable, .fma = fma});
           })
      .def("output_types", output_types);
}

}  // namespace surefuse::python
