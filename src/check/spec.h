// What a kernel is given, and what it should compute. It comes from a program or from a Python function.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/program.h"
#include "reference/host_tensor.h"
#include "reference/random_inputs.h"

namespace surefuse::check {

using Tensors = std::vector<reference::HostTensor>;

struct Operand {
  std::string name;
  reference::HostTensor values;  // of an output, only the dtype and the shape count
  bool is_scalar = false;        // passed by value
  bool is_random = false;        // so other kinds of values may take its place
  bool is_constant = false;      // an output that no input affects, so even a NaN in it is meant
};

struct Spec {
  std::string name;
  std::vector<std::pair<std::string, std::int64_t>> symbols;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::uint64_t seed = 0;
  /// The outputs for these inputs. It throws an `Error` for inputs that it does not take. Without it, only
  /// the accesses are judged, and the kernel may write to the inputs.
  std::function<Tensors(const Tensors&)> evaluate;

  std::vector<std::string> symbol_names() const;
  std::optional<std::int64_t> symbol(std::string_view symbol_name) const;
};

/// The ranges of the first kind of input.
inline constexpr reference::RandomOptions kRandomInputs{.float_limit = 0.5, .integer_limit = 100'000};

/// `given` is empty or has an entry for each input. The inputs that it lacks are random.
Spec spec_of(const graph::Program& program, std::span<const std::int64_t> symbols,
             std::vector<std::optional<reference::HostTensor>> given, std::uint64_t seed);

}  // namespace surefuse::check
