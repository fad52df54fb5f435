// Tensor maps in a kernel's memory.
#pragma once

#include <optional>
#include <string>

#include "sim/machine.h"
#include "sim/tensor_map.h"

namespace surefuse::sim {

/// The map at a generic address, with a simulated address in it. Nothing, with a finding, unless it is valid.
std::optional<TensorMap> read_tensor_map(Warp& warp, int lane, Pc pc, uint64_t address);

void report_invalid_map(Warp& warp, int lane, Pc pc, uint64_t address, const std::string& reason);

}  // namespace surefuse::sim
