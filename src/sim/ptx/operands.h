// Parses the operands of instructions and the values of variables.
#pragma once

#include "sim/ptx/lexer.h"
#include "sim/ptx/syntax.h"

namespace surefuse::sim::ptx {

Operand parse_operand(Lexer& lexer);

/// An integer from 0 to `largest`.
uint64_t parse_count(Lexer& lexer, uint64_t largest);

/// What follows `=` in a declaration, with nested braces flattened.
std::vector<Initializer> parse_initializers(Lexer& lexer);

}  // namespace surefuse::sim::ptx
