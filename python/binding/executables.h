#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <string_view>
#include <vector>

#include "graph/program.h"
#include "surefuse/runtime.h"

namespace surefuse::python {

/// A dictionary from names to integers. The names in the result are the program's own strings.
std::vector<SymbolValue> symbol_values(const graph::Program& program, const nanobind::dict& symbols);

/// Numbers and `View`s.
std::vector<Argument> to_arguments(nanobind::handle objects);

/// Runs work that may compile, without the GIL. As a system call does, it starts again if Ctrl-C raises
/// nothing: in another thread than the main one, or under the program's own handler. Speculative work gives
/// up instead.
void compile_unlocked(const std::function<void()>& work, bool is_speculative = false);

/// Lets a table with keys of `std::string` be searched for a view.
struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};

}  // namespace surefuse::python
