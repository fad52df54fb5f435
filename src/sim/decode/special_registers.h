// The registers through which a thread learns who it is.
#pragma once

#include <optional>
#include <string_view>

#include "sim/program.h"

namespace surefuse::sim {

std::optional<Preset> special_register(std::string_view name);

/// What a block adds to the address of each of its shared variables.
uint64_t own_shared_window(const Warp& warp, int lane);
uint64_t dynamic_shared_address(const Warp& warp, int lane);

}  // namespace surefuse::sim
