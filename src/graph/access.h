// The library's own way between the public `Program` and the graph inside it.
#pragma once

#include <memory>

#include "graph/program.h"
#include "surefuse/program.h"

namespace surefuse::graph {

struct Access {
  static const Program& graph_of(const surefuse::Program& program) { return *program.graph_; }

  static surefuse::Program wrap(Program graph) {
    return surefuse::Program(std::make_shared<const Program>(std::move(graph)));
  }
};

}  // namespace surefuse::graph
