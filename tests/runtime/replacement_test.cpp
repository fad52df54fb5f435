#include "runtime/native/replacement.h"

#include <gtest/gtest.h>

#include "support/files.h"
#include "testing/devices.h"

namespace surefuse::runtime {
namespace {

TEST(Replacement, APreparingLaunchMayReadABufferThatHoldsValues) {
  SUREFUSE_NEEDS_NVRTC();
  const TemporaryFolder folder;
  write_file(folder / "k.cu", R"(extern "C" __global__ void first(int* y) { *y += 1; }
                                 extern "C" __global__ void k(int* y) { *y *= 2; })");
  write_file(folder / "k.json", R"({"version": 1, "prepare": [{"name": "first"}]})");
  const std::shared_ptr<backend::Device> device = backend::open_device("sim");
  CodeMaker maker(*device);

  int y = 20;
  int* const pointer = &y;
  const backend::Region region{"y", backend::Region::Role::InOut, pointer, sizeof y};
  load_replacement(folder / "k.cu", {{"k"}, {{"y", DType::I32, true}}}, *device, maker)
      ->launch({.parameters = std::as_bytes(std::span(&pointer, 1)), .regions = {&region, 1}});
  EXPECT_EQ(y, 42);
}

}  // namespace
}  // namespace surefuse::runtime
