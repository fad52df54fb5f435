#include "backend/cuda/nvrtc.h"

#include <algorithm>

#include "backend/library.h"
#include "support/files.h"

namespace surefuse::backend {
namespace {

void* open_nvrtc() {
  const LibraryPlaces places{.title = "NVRTC",
                             .variable = "SUREFUSE_NVRTC",
                             .names = {"libnvrtc.so.13", "libnvrtc.so.12"},
                             .prefix_variables = {"CUDA_HOME", "CUDA_PATH"},
                             .usual_prefix = "/usr/local/cuda",
                             .wheel_folders = {"nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"}};
  const std::optional<std::string> path = find_library(places);
  if (!path) {
    fail(
        "CUDA kernels need NVRTC, and neither {} nor {} was found; install the CUDA toolkit or run "
        "'pip install nvidia-cuda-nvrtc', or name the library in SUREFUSE_NVRTC",
        places.names[0], places.names[1]);
  }
  // NVRTC opens its built-ins by name when it first compiles, and the loader does not look in this folder.
  if (path->find('/') != std::string::npos) {
    for (const std::string& builtins : entries_starting_with(folder_of(*path), "libnvrtc-builtins.so.")) {
      dlopen(builtins.c_str(), kOpenMode);
    }
  }
  return open_library(*path, places.title);
}

}  // namespace

Nvrtc::Nvrtc() : rtc_(open_nvrtc(), "nvrtc", "NVRTC") {
  rtc_.check(rtc_.call("Version", &major_, &minor_));
  if (major_ < 12) fail("'{}' is NVRTC {}, and 12.0 or later is needed", path(), version());
}

std::string Nvrtc::version() const { return formatted("{}.{}", major_, minor_); }
int Nvrtc::version_number() const { return 100 * major_ + minor_; }
const std::string& Nvrtc::path() const { return rtc_.path(); }

bool Nvrtc::supports(const std::string& architecture) const {
  int count = 0;
  rtc_.check(rtc_.call("GetNumSupportedArchs", &count));
  std::vector<int> known(count);
  rtc_.check(rtc_.call("GetSupportedArchs", known.data()));
  return std::any_of(known.begin(), known.end(),
                     [&](int number) { return architecture == formatted("sm_{}", number); });
}

Nvrtc::Result Nvrtc::compile(const std::string& file_name, const std::string& source,
                             const std::vector<std::string>& flags) const {
  Rtc::Result result = rtc_.compile(file_name, source, flags, {"PTX", "CUBIN"});
  return {without_terminator(result.products[0]), std::move(result.products[1]), std::move(result.log)};
}

}  // namespace surefuse::backend
