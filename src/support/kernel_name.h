// The form of a generated kernel's name, such as "sum_rsqrt_y_ccb9499f86": a readable stem and a hash.
#pragma once

#include <string>
#include <string_view>

namespace surefuse {

std::string with_hash(std::string_view stem, std::string_view identity);

/// The stem, or empty for what is no such name.
std::string_view without_hash(std::string_view name);

}  // namespace surefuse
