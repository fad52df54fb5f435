#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "graph/program.h"
#include "surefuse/runtime.h"

namespace surefuse::python {

/// A dictionary from names to integers. The names in the result are the program's own strings.
std::vector<SymbolValue> symbol_values(const graph::Program& program, const nanobind::dict& symbols);

}  // namespace surefuse::python
