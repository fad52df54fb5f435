// What this machine's processor is, and what it can run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace surefuse::backend {

std::string processor_model();

/// As `Device::features`.
std::vector<std::uint64_t> processor_features();

}  // namespace surefuse::backend
