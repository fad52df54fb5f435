// From a program's symbols to the sizes of one call, and other questions that a finished program answers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/program.h"

namespace surefuse::graph {

/// Gathers what is known about a call's sizes, and works out the value of every symbol.
class SymbolBinder {
 public:
  explicit SymbolBinder(const Program& program);

  /// Gives a symbol outright, as `--dim M=4096` does.
  void set(std::string_view symbol, std::int64_t value);

  /// Gives the shape of one of the program's inputs or outputs.
  void match(const NamedValue& tensor, std::span<const std::int64_t> extents);

  /// The values, in the order of `Program::symbols`. Throws an `Error` if one is not determined, if what was
  /// given disagrees, or if `check_requirements` fails.
  std::vector<std::int64_t> solve() const;

 private:
  struct Observation {
    NamedValue tensor;
    std::vector<std::int64_t> extents;
  };

  const Program& program_;
  std::vector<std::optional<std::int64_t>> given_;
  std::vector<Observation> observations_;
};

/// Throws an `Error` that names the first of the program's requirements that these values break.
void check_requirements(const Program& program, std::span<const std::int64_t> symbols);

std::vector<std::int64_t> concrete_shape(const Shape& shape, std::span<const std::int64_t> symbols);

/// "2 * N", with the program's names for the symbols.
std::string spell(const Program& program, const Expr& size);
/// "[M, N]"
std::string spell(const Program& program, const Shape& shape);
/// "f32[M, N]"
std::string spell_type(const Program& program, ValueId value);

/// For each node, whether an output or a step depends on it.
std::vector<bool> live_nodes(const Program& program, std::span<const ValueId> other_roots = {});

}  // namespace surefuse::graph
