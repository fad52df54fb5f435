// The one table of what each downstream compiler is told, so that none gets another's flag.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/compiler.h"

namespace surefuse::backend {

enum class Toolchain : std::uint8_t {
  Nvrtc,
  Hiprtc,
  Host,
  // What these get beside the host's.
  Gcc,
  Intel,
};

/// All but the GPU's architecture and the files. `version` is NVRTC's, such as 1204 for 12.4.
///
/// No math option appears here: whatever changes bits is decided before code is emitted, so every compiler is
/// told to compute just what is written.
std::vector<std::string> flags_for(Toolchain toolchain, Format format, int version = 0);

}  // namespace surefuse::backend
