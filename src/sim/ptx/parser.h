// PTX text becomes a syntax tree.
#pragma once

#include <string_view>

#include "sim/ptx/syntax.h"

namespace surefuse::sim::ptx {

/// Throws an `Error` that starts with the file's name and a line.
File parse(std::string_view text, std::string_view file_name);

}  // namespace surefuse::sim::ptx
