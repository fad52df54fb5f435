#pragma once

#include <cstdint>
#include <string_view>

namespace surefuse {

enum class DType : std::uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64, F8E4M3, F8E5M2 };

/// The spelling in a `.fuse` file, such as "bf16".
std::string_view name_of(DType dtype);

/// Bytes an element.
int size_of(DType dtype);

}  // namespace surefuse
