// Times a program and a copy of the same bytes, side by side.
#pragma once

#include <cstdint>
#include <memory>

#include "backend/backend.h"
#include "cli/device_call.h"

namespace surefuse::cli {

/// Times are medians, in seconds a call.
struct Timing {
  double program = 0;
  double device_copy = 0;  // by the driver, or `memcpy`
  double copy_kernel = 0;  // by a compiled elementwise program
  std::int64_t buffer_sets = 0;
};

/// The call must move some bytes.
Timing time_against_copy(const std::shared_ptr<backend::Device>& device, DeviceCall call,
                         std::int64_t workspace_bytes, int repeats);

}  // namespace surefuse::cli
