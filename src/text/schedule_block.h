// Reads a `schedule { }` block. It checks the syntax and that names exist; `schedule/` checks the meaning.
#pragma once

#include "text/expressions.h"

namespace surefuse::text {

/// Starts at the opening brace, and ends after the closing one.
void read_schedule_block(Lexer& lexer, const Scope& scope, ExpressionReader& expressions,
                         graph::Builder& builder);

}  // namespace surefuse::text
