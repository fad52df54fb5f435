// The parts of the extension module `surefuse._native`, whose Python signatures are in _native.pyi.
#pragma once

#include <nanobind/nanobind.h>

namespace surefuse::python {

void bind_views(nanobind::module_& module);
void bind_programs(nanobind::module_& module);
void bind_executables(nanobind::module_& module);
void bind_graphs(nanobind::module_& module);
void bind_calls(nanobind::module_& module);
void bind_checker(nanobind::module_& module);
void bind_simulator(nanobind::module_& module);

}  // namespace surefuse::python
