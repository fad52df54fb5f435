#include "reference/cell.h"

#include <cmath>

namespace surefuse::reference {

Coding::Coding(DType dtype) : dtype_(dtype), bytes_(size_of(dtype)) {
  if (dtype == DType::Bool) return;
  if (dtype == DType::U8) {
    highest_ = 255;
    return;
  }
  highest_ = std::numeric_limits<Key>::max() >> (64 - 8 * bytes_);
  if (graph::is_float(dtype)) {
    magnitude_bits_ = highest_;
    highest_ = dtype == DType::F8E4M3 ? highest_ - 1 : graph::Literal::of_real(dtype, HUGE_VAL).bits;
  }
  lowest_ = ~highest_;
}

Key Coding::nearest(double value) const {
  if (dtype_ == DType::F32) return key_of(static_cast<float>(value));
  if (dtype_ == DType::BF16 && !std::isnan(value)) {  // the common case, by a short cut
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return key((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  }
  return key(graph::Literal::of_real(dtype_, value).bits);
}

}  // namespace surefuse::reference
