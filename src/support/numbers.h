// Numbers as users type them.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace surefuse {

/// Nothing, unless the whole text is one decimal number that fits. It does not depend on the locale.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace surefuse
