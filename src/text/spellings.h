// The operators and the words of schedules, for the parser and the printer alike.
#pragma once

#include <array>
#include <string_view>

namespace surefuse::text {

struct Operator {
  std::string_view symbol;
  std::string_view function;
  int precedence;  // as in Python; a higher one binds tighter
};

constexpr int kComparisonPrecedence = 1;
constexpr int kUnaryPrecedence = 8;

// clang-format off
constexpr std::array<Operator, 19> kBinaryOperators{{
    {"==", "equal", 1}, {"!=", "not_equal", 1}, {"<", "less", 1}, {"<=", "less_equal", 1},
    {">", "greater", 1}, {">=", "greater_equal", 1},
    {"|", "or", 2},
    {"^", "xor", 3},
    {"&", "and", 4},
    {"<<", "shift_left", 5}, {">>", "shift_right", 5},
    {"+", "add", 6}, {"-", "sub", 6},
    {"*", "mul", 7}, {"/", "div", 7}, {"//", "floor_divide", 7}, {"%", "remainder", 7}, {"@", "matmul", 7},
    {"**", "pow", 9}}};
// clang-format on

constexpr std::array<Operator, 2> kUnaryOperators{
    {{"-", "neg", kUnaryPrecedence}, {"~", "not", kUnaryPrecedence}}};

// Each in the order of its enumeration: `ScheduleCommand::Kind`, `Parallel`, `Memory` and `Inlining`.
constexpr std::array<std::string_view, 7> kCommandWords{"split",   "merge", "reorder",   "parallelize",
                                                        "rfactor", "cache", "compute_at"};
constexpr std::array<std::string_view, 6> kParallelWords{"serial", "block",     "cluster",
                                                         "thread", "vectorize", "unroll"};
constexpr std::array<std::string_view, 2> kMemoryWords{"registers", "shared"};
constexpr std::array<std::string_view, 3> kInliningWords{"strict", "best_effort", "most_inlined"};

}  // namespace surefuse::text
