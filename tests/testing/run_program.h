// Runs a `.fuse` program on a device with seeded inputs, and judges it against the reference.
//
//   EXPECT_TRUE(verifies(shared_device(), "input x: f32[M, N]\ny = sum(x, axes=1)\noutput y",
//                        {.dims = {{"M", 3}, {"N", 5}}, .input_layouts = {{"x", {.strides = {1, 3}}}}}));
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reference/random_inputs.h"
#include "reference/reference.h"
#include "runtime/executable.h"

namespace surefuse::test {

struct Placement {
  std::vector<std::int64_t> strides;  // of any sign, and 0 for an input; none means contiguous
  int misalignment = 0;               // elements from an aligned address to the lowest element
};

/// Tensors are named as in the program. The rest are random, contiguous and aligned.
struct RunSetup {
  std::map<std::string, std::int64_t> dims;
  std::map<std::string, reference::HostTensor> values;  // of inputs; they bind symbols too
  std::map<std::string, Placement> input_layouts;
  std::map<std::string, Placement> output_layouts;
  std::map<std::string, std::string>
      in_place;            // from an output to the input, of its size, that it overwrites
  plan::MathOptions math;  // ignored where an `Executable` is given
  reference::RandomOptions random;
};

struct ProgramRun {
  std::vector<std::int64_t> symbols;
  std::vector<reference::HostTensor> inputs;
  std::vector<reference::HostTensor> outputs;  // contiguous, however they lay on the device
  lower::LoweredProgram lowered;
};

/// Outputs start as NaN. Fails the test if a byte around or between their elements, or of an input, changes.
ProgramRun run_program(runtime::Executable& executable, const RunSetup& setup = {});
ProgramRun run_program(const std::shared_ptr<backend::Device>& device, std::string_view text,
                       const RunSetup& setup = {});

// On failure the message shows where the results differ, or the error that was thrown.
::testing::AssertionResult matches_reference(const runtime::Executable& executable, const ProgramRun& run);
::testing::AssertionResult verifies(runtime::Executable& executable, const RunSetup& setup = {});
::testing::AssertionResult verifies(const std::shared_ptr<backend::Device>& device, std::string_view text,
                                    const RunSetup& setup = {});

}  // namespace surefuse::test
