// Checks a program against the rules of ops.h, independently of the code that builds one.
#pragma once

#include "graph/program.h"

namespace surefuse::graph {

/// Throws an `InternalError` that names the first node to break a rule.
void verify(const Program& program);

}  // namespace surefuse::graph
