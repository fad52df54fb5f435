// NumPy's .npy format: versions 1 to 3, in either order and with either endianness.
#pragma once

#include <string>
#include <string_view>

#include "reference/host_tensor.h"

namespace surefuse::files {

bool is_npy(std::string_view bytes);

/// Throws an `Error` that starts with `file_name` if the bytes are damaged, or hold a dtype that we lack.
reference::HostTensor parse_npy(std::string_view bytes, const std::string& file_name);

/// Widens bf16 and fp8, which NumPy lacks, to f32.
void write_npy(const std::string& path, const reference::HostTensor& tensor);

}  // namespace surefuse::files
