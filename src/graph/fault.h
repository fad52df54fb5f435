// The bad values that stop a kernel.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace surefuse::graph {

/// A CPU kernel returns this number, or 0 if all went well.
enum class Fault : std::uint8_t { Index = 1, Divisor, Class, Probability, Value };

struct FaultName {
  std::string_view word;  // in the language
  std::string_view message;
};

constexpr std::array<FaultName, 5> kFaultNames{{{"index", "an index is out of range"},
                                                {"divisor", "an integer is divided by zero"},
                                                {"class", "a class is out of range"},
                                                {"probability", "a probability is not between 0 and 1"},
                                                {"value", "a value does not meet a requirement"}}};

/// A hand-written kernel may return any number, which then counts as a bad index.
inline const FaultName& name_of(Fault fault) {
  const std::size_t position = static_cast<std::size_t>(fault) - 1;
  return kFaultNames[position < kFaultNames.size() ? position : 0];
}

}  // namespace surefuse::graph
