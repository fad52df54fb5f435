// The options that change bits, and how closely each operation is then computed.
#pragma once

#include <cstdint>

namespace surefuse::plan {

struct MathOptions {
  bool portable = false;
  bool fma = true;
};

/// Concerns the elementary functions, and f32 `Div` and `Sqrt`. Every other operation is exact.
enum class Accuracy : std::uint8_t {
  Portable,  // the same bits on every target; `Div` and `Sqrt` correctly rounded
  Full,      // within 4 ulp
  Coarse,    // f32 within a relative 2^-16: the result is on its way to a 16-bit float
  Flushing,  // as `Full`, but a result under 2^-125 may be zero: it is on its way into a sum of at least 1
  // As `Coarse`, where subnormals cannot matter: an exponential that is only added to 1 or more, and a
  // quotient by 1 or more.
  CoarseBesideOne,
};

}  // namespace surefuse::plan
