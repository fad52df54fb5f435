// For headers, which should not pay for the whole library.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace surefuse::files {

/// An object keeps its members in the order in which they were added.
using Json = nlohmann::ordered_json;

}  // namespace surefuse::files
