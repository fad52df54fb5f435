// Reads the values of options. A failure is an `Error` that names the option.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::cli {

std::int64_t whole_number(std::string_view option, std::string_view text, std::int64_t least,
                          std::int64_t most = std::numeric_limits<std::int64_t>::max());

/// The place of `text` among the choices.
int choice(std::string_view option, std::string_view text, const std::vector<std::string>& choices);

/// The pieces between commas, without the spaces around them; none for an empty text.
std::vector<std::string> comma_separated(std::string_view text);

}  // namespace surefuse::cli
