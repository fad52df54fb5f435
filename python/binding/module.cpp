#include "module.h"

#include <nanobind/stl/string_view.h>

#include "support/version.h"
#include "surefuse/error.h"

NB_MODULE(_native, module) {
  namespace nb = nanobind;
  using namespace surefuse::python;

  // PyTorch keeps compiled graphs, and so our objects, until the process ends.
  nb::set_leak_warnings(false);
  for (const nb::handle type :
       {nb::exception<surefuse::Error>(module, "Error", PyExc_RuntimeError).release(),
        nb::exception<surefuse::InternalError>(module, "InternalError", PyExc_RuntimeError).release()}) {
    type.attr("__module__") = "surefuse";
  }
  // Ctrl-C also ends a compiler that is running. Its failure must not hide the `KeyboardInterrupt`.
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const surefuse::Error&) {
      if (PyErr_CheckSignals() == 0) throw;
    }
  });
  module.attr("version") = surefuse::version();

  bind_views(module);
  bind_programs(module);
  bind_executables(module);
  bind_calls(module);
  bind_graphs(module);
  bind_checker(module);
  bind_simulator(module);
}
