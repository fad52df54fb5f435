// Waves of 64 lanes, as some GPUs have: two warps that meet in the external function `kWaveExchange`.
#pragma once

#include <string_view>

#include "sim/machine.h"

namespace surefuse::sim {

bool is_wave_exchange(std::string_view name, const Signature& signature);

/// The collective behind the call. The warp waits until the other one of its wave has come or has exited.
void exchange_in_wave(Warp& warp, Mask lanes);

/// The warp has exited, so the rest of its wave no longer waits for it.
void leave_wave(Warp& warp);

}  // namespace surefuse::sim
