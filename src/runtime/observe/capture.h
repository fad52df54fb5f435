// Runs one launch, and copies its arguments to the host. Dumps, traces and `replay` all see launches this
// way.
#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "files/dump.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

struct CapturedLaunch {
  files::DumpedLaunch description;
  // By argument: a buffer's elements in row-major order.
  std::vector<std::string> contents;
  std::vector<std::string> earlier_contents;  // of those that were updated in place
};

backend::Region::Role region_role(files::DumpedArgument::Role role);

/// `launch` must have a region for each pointer. Memory that the kernel may write only in part is first
/// filled with ones, so that the rest of it is the same in every run.
CapturedLaunch capture_launch(backend::Device& device, const backend::Kernel& kernel,
                              const GeneratedKernel& generated, const backend::Launch& launch);

}  // namespace surefuse::runtime
