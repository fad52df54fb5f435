// Help with a misspelt name.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace surefuse {

/// "; did you mean 'NAME'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, std::span<const std::string> candidates);

}  // namespace surefuse
