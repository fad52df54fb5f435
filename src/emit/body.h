// Prints what one thread of one block does: the kernel but for its signature and helpers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "emit/dialect.h"
#include "lower/kernel.h"

namespace surefuse::emit {

struct Body {
  struct Parameter {
    std::string type;
    std::string name;
    bool is_restricted = false;
  };

  std::vector<Parameter> parameters;
  std::string statements;                // indented once
  std::vector<std::string> extensions;   // lines that must come between the helpers and the kernel
  std::vector<std::string_view> dtypes;  // of the values
};

Body print_body(const ir::Kernel& kernel, const Dialect& dialect);

}  // namespace surefuse::emit
