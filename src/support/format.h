// String formatting that costs each source file only fmt's small core header.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace surefuse {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

/// `fmt::format` for numbers and strings. The name avoids a clash with `std::format` under ADL.
template <class... Args>
std::string formatted(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

/// "1 kernel", "2 kernels"
inline std::string counted(long long count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// `spell(item)` for every item, with `separator` between.
template <class Range, class Spell>
std::string join(const Range& items, std::string_view separator, Spell spell) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += spell(item);
    first = false;
  }
  return text;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return formatted("{}", item); });
}

}  // namespace surefuse
