// The difference between two texts, line by line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace surefuse::diff {

/// Each with its newline, which the last may lack.
std::vector<std::string_view> split_lines(std::string_view text);

/// In the unified format that `patch` reads, with three lines of context; empty if the texts are equal.
std::string unified_diff(std::string_view a, std::string_view b, std::string_view label_a,
                         std::string_view label_b);

}  // namespace surefuse::diff
