// All that differs between the languages in the kernel's own text. The rest is in their helpers.
#pragma once

#include <string_view>

#include "emit/helpers.h"
#include "plan/target.h"

namespace surefuse::emit {

struct Dialect {
  std::string_view extension;
  std::string_view flags;  // what a compiler must be told, to keep every bit
  std::string_view block_index;
  std::string_view unroll;            // the pragma, which a count follows
  std::string_view in_place;          // keeps a parameter that is indexed from being copied first
  bool traps = false;                 // on a fault; otherwise the kernel returns it
  bool contracts_by_default = false;  // so a product of floats is spelled as a call that prevents it
  bool addresses_registers = false;   // an array of them is in memory, and can be read with any width
  HelperLibrary helpers;
};

const Dialect& dialect_of(const plan::Target& target);

}  // namespace surefuse::emit
