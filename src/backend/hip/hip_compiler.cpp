#include "backend/hip/hip_compiler.h"

#include <filesystem>

#include "backend/flags.h"
#include "backend/hip/rocm.h"
#include "backend/rtc.h"
#include "support/files.h"

namespace surefuse::backend {
namespace {

void* open_hiprtc() {
  const std::optional<std::string> path = find_library(
      hip::rocm_places("hipRTC", "SUREFUSE_HIPRTC", {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"}));
  if (!path) {
    fail(
        "HIP kernels need hipRTC, and libhiprtc.so was not found; install ROCm 6 or later, or conda-forge's "
        "hip-runtime-amd, or name the library in SUREFUSE_HIPRTC");
  }
  return open_library(*path, "hipRTC");
}

/// The library with LLVM in it, which hipRTC calls. It alone can tell which targets there are.
class CodeObjectManager {
 public:
  explicit CodeObjectManager(const std::string& hiprtc_path) {
    const std::string folder = folder_of(hiprtc_path);
    const std::vector<std::string> paths = entries_starting_with(folder, "libamd_comgr.so");
    if (paths.empty()) fail("hipRTC needs libamd_comgr.so, and there is none beside it in '{}'", folder);
    void* library = open_library(paths.back(), "hipRTC's compiler");
    bind_function(get_version_, library, "amd_comgr_get_version", paths.back());
    bind_function(count_targets_, library, "amd_comgr_get_isa_count", paths.back());
    bind_function(name_target_, library, "amd_comgr_get_isa_name", paths.back());
  }

  std::string version() const {
    std::size_t major = 0;
    std::size_t minor = 0;
    get_version_(&major, &minor);
    return formatted("{}.{}", major, minor);
  }

  bool supports(const std::string& architecture) const {
    std::size_t count = 0;
    count_targets_(&count);
    for (std::size_t i = 0; i < count; ++i) {
      const char* name = "";
      if (name_target_(i, &name) == 0 && name == "amdgcn-amd-amdhsa--" + architecture) return true;
    }
    return false;
  }

 private:
  void (*get_version_)(std::size_t*, std::size_t*) = nullptr;
  int (*count_targets_)(std::size_t*) = nullptr;
  int (*name_target_)(std::size_t, const char**) = nullptr;
};

/// A number of under 65,536 from the code object's metadata, which is a MessagePack map.
std::optional<int> read_metadata(const std::string& code, const std::string& key) {
  constexpr int kShortString = 0xa0;
  constexpr int kOneByte = 0xcc;
  constexpr int kTwoBytes = 0xcd;
  const std::size_t found = code.find(static_cast<char>(kShortString + key.size()) + key);
  if (found == std::string::npos || found + key.size() + 4 > code.size()) return std::nullopt;
  const auto byte = [&](int i) { return static_cast<unsigned char>(code[found + 1 + key.size() + i]); };
  if (byte(0) == kOneByte) return byte(1);
  if (byte(0) == kTwoBytes) return byte(1) << 8 | byte(2);
  return byte(0) < 0x80 ? std::optional<int>(byte(0)) : std::nullopt;
}

class HipCompiler final : public Compiler {
 public:
  explicit HipCompiler(const plan::Target& target) : architecture_(target.name) {
    // Given a target that it does not know, hipRTC ends the process.
    if (!manager_.supports(architecture_)) {
      fail("{} ({}) cannot compile for {}; name a later one in SUREFUSE_HIPRTC", describe(), rtc_.path(),
           architecture_);
    }
  }

  std::string version() const override { return describe(); }

  std::vector<std::string> flags(Format format) const override {
    std::vector<std::string> flags = flags_for(Toolchain::Hiprtc, format);
    flags.insert(flags.begin(), "--offload-arch=" + architecture_);
    return flags;
  }

  Compiled compile(const std::string& name, const std::string& source, Format format) const override {
    if (format == Format::Source) return {source};
    if (format == Format::Ptx) fail("there is no PTX for the target '{}'", architecture_);
    Rtc::Result result = rtc_.compile(name + ".hip", source, flags(format), {"Code"});
    Compiled compiled{std::move(result.products[0]), std::move(result.log)};
    compiled.registers = read_metadata(compiled.code, ".vgpr_count");
    if (const auto spilled = read_metadata(compiled.code, ".vgpr_spill_count"))
      compiled.spill_bytes = 4 * *spilled;
    return compiled;
  }

 private:
  /// Every release reports version 9.0, so its file must tell it from the others.
  std::string describe() const {
    std::error_code ignored;
    const std::filesystem::path file = std::filesystem::canonical(rtc_.path(), ignored);
    const std::string name = file.filename();
    const std::size_t suffix = name.find(".so.");
    const std::string release = suffix != std::string::npos
                                    ? name.substr(suffix + 4)
                                    : formatted("of {} bytes", std::filesystem::file_size(file, ignored));
    return formatted("hipRTC {} with comgr {}", release, manager_.version());
  }

  Rtc rtc_{open_hiprtc(), "hiprtc", "hipRTC"};
  CodeObjectManager manager_{rtc_.path()};
  std::string architecture_;
};

}  // namespace

std::unique_ptr<Compiler> open_hip_compiler(const plan::Target& target) {
  return std::make_unique<HipCompiler>(target);
}

}  // namespace surefuse::backend
