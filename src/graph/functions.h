// The one table of the language's functions. The parser, the C++ API and the bindings all build through it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/argument.h"

namespace surefuse::graph {

class Call;

struct Function {
  struct Parameter {
    std::string name;
    std::optional<Argument> fallback;
    bool takes_word = false;
  };
  using Body = Argument (*)(const Call&);

  /// `signature` lists the parameters between spaces: "x" is required, "eps=1e-5" has a default, "dtype:f32"
  /// takes a word and has a default, and "dtype:" takes a word. `op` is for a body that serves several.
  Function(std::string_view name, std::string_view signature, Body body, Op op = Op::Copy);

  std::string name;
  std::vector<Parameter> parameters;
  Body body;
  Op op;
};

/// Sorted by name.
const std::vector<Function>& functions();

// These throw an `Error`, with a suggestion, if there is none of that name.
const Function& find_function(std::string_view name);
std::size_t find_parameter(const Function& function, std::string_view name);

struct Keyword {
  std::string name;
  Argument value;
};

/// Adds the function's nodes to the program. Several results come as a list. A call that throws an `Error`
/// leaves the builder as it was.
Argument call(Builder& builder, std::string_view function, std::span<const Argument> positional,
              std::span<const Keyword> keywords = {});

/// A tensor as it is, and a literal or a size as a 0-d bool, i64 or f32.
Value to_tensor(Builder& builder, const Argument& argument);

}  // namespace surefuse::graph
