// Writes a program in the `.fuse` language.
#pragma once

#include <string>

#include "graph/program.h"

namespace surefuse::text {

/// One primitive operation to a line. Parsing the text gives the same program, to the last bit of a constant.
std::string print(const graph::Program& program);

}  // namespace surefuse::text
