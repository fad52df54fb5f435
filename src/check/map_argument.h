// The argument that gives a kernel a tensor map: `map:NAME:BOX[:OPTION=VALUE]...`
#pragma once

#include <string>
#include <string_view>

#include "reference/host_tensor.h"
#include "sim/tensor_map.h"

namespace surefuse::check {

inline constexpr std::string_view kMapPrefix = "map:";

/// The argument for the tensor itself, such as "x" or "z=0".
std::string tensor_of_map(const std::string& word);

/// All but the address. Throws an `Error` if the word is malformed, or if the driver would refuse the map.
sim::TensorMap parse_map(const std::string& word, const reference::HostTensor& tensor);

}  // namespace surefuse::check
