#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "surefuse/dtype.h"

namespace surefuse {

namespace graph {
struct Program;
struct Access;
}  // namespace graph

/// An input or an output of a program.
struct Parameter {
  std::string name;
  DType dtype = DType::F32;
  std::vector<std::string> shape;  ///< Each extent as a `.fuse` file writes it: "128", "N", "2 * N".
  bool by_value = false;           ///< Whether it is a `scalar` input.
};

/// A tensor program. It never changes, is cheap to copy, and may be used from many threads.
class Program {
 public:
  /// Reads the `.fuse` language. `name` stands for the text in messages.
  static Program parse(std::string_view text, std::string name = "<text>");
  static Program load(const std::string& path);

  /// The program in the `.fuse` language. Parsing it gives the same program.
  std::string text() const;

  std::vector<Parameter> inputs() const;
  std::vector<Parameter> outputs() const;
  /// The symbolic extents, in order of first use.
  std::vector<std::string> symbols() const;

 private:
  friend struct graph::Access;
  explicit Program(std::shared_ptr<const graph::Program> graph) : graph_(std::move(graph)) {}

  std::shared_ptr<const graph::Program> graph_;
};

}  // namespace surefuse
