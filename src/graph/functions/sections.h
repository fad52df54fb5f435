// The sections of the table of functions, one to a file. To add a function, add a row to one of them.
#pragma once

#include "graph/functions.h"

namespace surefuse::graph {

std::vector<Function> elementwise_functions();
std::vector<Function> activation_functions();
std::vector<Function> reduction_functions();
std::vector<Function> attention_functions();
std::vector<Function> view_functions();
std::vector<Function> indexing_functions();
std::vector<Function> sorting_functions();
std::vector<Function> creation_functions();

/// Arithmetic on literals and sizes, which gives a literal or a size as it would in Python, and adds no node.
std::optional<Argument> fold_numbers(Builder& builder, std::string_view function,
                                     std::span<const Argument> arguments);

}  // namespace surefuse::graph
