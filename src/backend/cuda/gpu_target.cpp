#include "backend/cuda/gpu_target.h"

#include <algorithm>
#include <bit>

#include "support/environment.h"
#include "support/error.h"

namespace surefuse::backend::cuda {
namespace {

// The driver tells a cluster's limit only for a given kernel. PTX needs no NVRTC, and suits any later GPU.
constexpr const char* kProbe = ".version 7.8\n.target sm_90\n.address_size 64\n.entry probe() { ret; }\n";

/// For blocks that each fill an SM, so it holds for every kernel. A partition (MIG) may have too few SMs for
/// the architecture's limit, which stands if the driver cannot tell.
int largest_cluster(const Context& context, const plan::Target& target) {
  const Driver& driver = context.driver;
  if (attribute_of(driver, context.device, kDeviceHasClusters) == 0) return 1;
  const OutsideCapture scope(context);
  CUmod_st* module = nullptr;
  if (driver.cuModuleLoadData(&module, kProbe) != kSuccess) return target.max_cluster;

  const auto shared_bytes = static_cast<unsigned>(target.shared_bytes);
  const LaunchConfiguration launch{.grid = {static_cast<unsigned>(target.max_cluster), 1, 1},
                                   .block = {1024, 1, 1},
                                   .shared_bytes = shared_bytes};
  CUfunc_st* probe = nullptr;
  int blocks = 0;
  const bool told = driver.cuModuleGetFunction(&probe, module, "probe") == kSuccess &&
                    driver.cuFuncSetAttribute(probe, kFunctionDynamicSharedBytes, shared_bytes) == kSuccess &&
                    driver.cuOccupancyMaxPotentialClusterSize(&blocks, probe, &launch) == kSuccess;
  driver.cuModuleUnload(module);
  return told ? std::bit_floor<unsigned>(std::clamp(blocks, 1, target.max_cluster)) : target.max_cluster;
}

}  // namespace

int find_gpu(const Driver& driver, int ordinal) {
  int count = 0;
  driver.check(driver.cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal >= count) fail("there is no device cuda:{}: the driver counts {}, from 0", ordinal, count);
  int device = 0;
  driver.check(driver.cuDeviceGet(&device, ordinal), "open the GPU");
  return device;
}

int attribute_of(const Driver& driver, int device, int which) {
  int value = 0;
  driver.check(driver.cuDeviceGetAttribute(&value, which, device), "ask about the GPU");
  return value;
}

std::string architecture_of(const Driver& driver, int device) {
  return formatted("sm_{}{}", attribute_of(driver, device, kDeviceCapabilityMajor),
                   attribute_of(driver, device, kDeviceCapabilityMinor));
}

plan::Target target_of(const Context& context) {
  plan::Target target = plan::infer_target(architecture_of(context.driver, context.device));
  if (!plan::is_known_target(target.name)) {
    const std::int64_t bytes = attribute_of(context.driver, context.device, kDeviceMostSharedBytes);
    target.shared_bytes = std::max(target.shared_bytes, bytes);
  }
  target.processors = std::max(attribute_of(context.driver, context.device, kDeviceProcessors), 1);
  if (environment_variable("SUREFUSE_DISABLE_WGMMA") == "1") target.has_wgmma = false;
  if (target.max_cluster > 1) {
    const int blocks = largest_cluster(context, target);
    target.partitioned = blocks < target.max_cluster;
    target.max_cluster = blocks;
  }
  return target;
}

}  // namespace surefuse::backend::cuda
