// A faulty kernel and its corrected twin, written as one text that tests the constant FAULTY.
#pragma once

#include <ostream>

#include "harness.h"

namespace surefuse::sim {

/// The body sees `x` (an input of n floats), `y` (an output of n), `scratch` (n floats, unwritten), `flags`
/// (8 zeroed ints), `n` (the number of threads), `t` (the thread's index in its block) and `i` (that in the
/// grid).
struct Twins {
  const char* name;
  const char* kind;  ///< The only kind that the faulty one gets.
  uint32_t blocks;
  uint32_t threads;
  const char* body;
  uint32_t cluster = 1;
  const char* message = "";       ///< A part of what the faulty one is told.
  const char* prelude = nullptr;  ///< More functions for the body. With them it is compiled for sm_90a.
};

inline void PrintTo(const Twins& twins, std::ostream* stream) { *stream << twins.name; }

class Twin : public WithNvrtc, public ::testing::WithParamInterface<Twins> {};

}  // namespace surefuse::sim

#define SUREFUSE_TWINS(group, table) \
  INSTANTIATE_TEST_SUITE_P(group, Twin, ::testing::ValuesIn(table), ::testing::PrintToStringParamName())
