#include "backend/cuda/nvrtc.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "backend/cuda/driver.h"
#include "backend/library.h"
#include "support/files.h"

namespace surefuse::backend {
namespace {

constexpr int kEarliestVersion = 1201;

void* open_nvrtc(const std::string& path) {
  // NVRTC opens its built-ins by name when it first compiles, and the loader does not look in this folder.
  if (path.find('/') != std::string::npos) {
    for (const std::string& builtins : entries_starting_with(folder_of(path), "libnvrtc-builtins.so.")) {
      dlopen(builtins.c_str(), kOpenMode);
    }
  }
  return open_library(path, "NVRTC");
}

}  // namespace

Nvrtc::Nvrtc(const std::string& path) : rtc_(open_nvrtc(path), "nvrtc", "NVRTC") {
  rtc_.check(rtc_.call("Version", &major_, &minor_));
  if (version_number() < kEarliestVersion)
    fail("'{}' is NVRTC {}, and 12.1 or later is needed", this->path(), version());
}

Nvrtc::Nvrtc(int capability) : Nvrtc(choose(capability)) {}

Nvrtc Nvrtc::choose(int capability) {
  const std::optional<int> driver = cuda::installed_major_version();
  const LibraryPlaces places{.title = "NVRTC",
                             .variable = "SUREFUSE_NVRTC",
                             .names = {"libnvrtc.so.13", "libnvrtc.so.12"},
                             .prefix_variables = {"CUDA_HOME", "CUDA_PATH"},
                             .usual_prefix = "/usr/local/cuda",
                             .wheel_folders = {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"}};
  // One that the driver refuses is still good for the simulator, and for `emit`.
  const auto merit = [&](const Nvrtc& nvrtc) {
    return std::tuple(nvrtc.major_ <= driver.value_or(nvrtc.major_), nvrtc.nearest_capability(capability));
  };
  std::optional<Nvrtc> best;
  std::string trouble = formatted("neither {} nor {} was found", places.names[0], places.names[1]);
  search_library(places, [&](const std::string& path) {
    try {
      const Nvrtc found(path);
      if (!best || merit(found) > merit(*best)) best = found;
    } catch (const Error& error) {
      trouble = error.what();
    }
    return best && merit(*best) == std::tuple(true, capability);
  });
  if (best) return *best;
  fail(
      "CUDA kernels need NVRTC, but {}; install the CUDA toolkit or run 'pip install {}', or name the "
      "library in SUREFUSE_NVRTC",
      trouble, driver == 12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc");
}

std::string Nvrtc::version() const { return formatted("{}.{}", major_, minor_); }
int Nvrtc::version_number() const { return 100 * major_ + minor_; }
const std::string& Nvrtc::path() const { return rtc_.path(); }

int Nvrtc::nearest_capability(int capability) const {
  int count = 0;
  rtc_.check(rtc_.call("GetNumSupportedArchs", &count));
  std::vector<int> known(count);
  rtc_.check(rtc_.call("GetSupportedArchs", known.data()));
  int nearest = 0;
  for (const int each : known) {
    if (each <= capability) nearest = std::max(nearest, each);
  }
  return nearest;
}

Nvrtc::Result Nvrtc::compile(const std::string& file_name, const std::string& source,
                             const std::vector<std::string>& flags) const {
  Rtc::Result result = rtc_.compile(file_name, source, flags, {"PTX", "CUBIN"});
  return {without_terminator(result.products[0]), std::move(result.products[1]), std::move(result.log)};
}

}  // namespace surefuse::backend
