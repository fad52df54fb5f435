#include "backend/cpu/cpu_device.h"

#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>

#include "backend/cpu/processor.h"
#include "backend/host_device.h"
#include "backend/library.h"
#include "support/files.h"

namespace surefuse::backend {
namespace {

// Waking the threads takes a few microseconds, in which one core moves about this much.
constexpr std::int64_t kLeastBytesForAThread = 128 * 1024;

// GCC's OpenMP would wait for ever, in a forked child, for the threads that its parent had. Any library may
// have started them, so the handler is there from the start.
bool is_forked_child = false;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

/// Calls `work(begin, end)` on ranges that cover [0, count) once.
template <class Work>
void share_out(std::int64_t count, std::int64_t bytes_moved, const Work& work) {
  const std::int64_t useful = std::min(count, bytes_moved / kLeastBytesForAThread);
  if (useful < 2 || is_forked_child || omp_get_max_threads() == 1) {
    work(0, count);
    return;
  }
  // The whole team starts even if some of it has no share: libgomp ends the threads that a team leaves out.
#pragma omp parallel
  {
    const std::int64_t shares = std::min<std::int64_t>(useful, omp_get_num_threads());
    const auto start = [&](std::int64_t share) {
      return count / shares * share + std::min(share, count % shares);
    };
    const std::int64_t share = omp_get_thread_num();
    if (share < shares) work(start(share), start(share + 1));
  }
}

/// Rounds to nearest and keeps subnormals while it lives. Each thread has modes of its own, which the host
/// program may have changed; the bits would then depend on the thread that ran a block.
class StandardFloatModes {
 public:
#ifdef __x86_64__  // far cheaper than <cfenv>, which saves the x87's state too
  StandardFloatModes() { __builtin_ia32_ldmxcsr(0x1f80); }
  ~StandardFloatModes() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  unsigned saved_ = __builtin_ia32_stmxcsr();
#else
  StandardFloatModes() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatModes() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

class CpuKernel final : public Kernel {
 public:
  CpuKernel(std::string name, const std::string& code) : name_(std::move(name)) {
    const TemporaryFolder folder;
    const std::string path = folder / "kernel.so";
    write_file(path, code);
    // A library that was linked with -ffast-math changes the modes of the thread that loads it.
    const StandardFloatModes modes;
    library_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library_) {
      fail("cannot load kernel {}: {} (if code may not be run from that folder, set TMPDIR to another)",
           name_, loader_error());
    }
    bind_function(function_, library_.get(), name_.c_str(), "the compiled library");
  }

  void launch(const Launch& launch) const override {
    std::atomic<int> fault = 0;
    share_out(launch.blocks, launch.bytes_moved, [&](std::int64_t begin, std::int64_t end) {
      const StandardFloatModes modes;
      if (const int found = function_(launch.parameters.data(), begin, end)) fault = found;
    });
    if (fault != 0) fail_with(static_cast<graph::Fault>(fault.load()), name_);
  }

 private:
  struct Close {
    void operator()(void* library) const { dlclose(library); }
  };

  std::string name_;
  std::unique_ptr<void, Close> library_;
  int (*function_)(const void* parameters, long long first_block, long long end_block) = nullptr;
};

class CpuDevice final : public HostDevice {
 public:
  CpuDevice() : HostDevice(plan::find_target("cpu")) {}

  std::string name() const override { return "cpu"; }

  std::string description() const override {
    return formatted("{}, {}", processor_model(),
                     counted(is_forked_child ? 1 : omp_get_max_threads(), "thread"));
  }

  std::int64_t cache_bytes() const override {
    return std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
  }

  std::vector<std::uint64_t> features() const override { return processor_features(); }

  Format format() const override { return Format::Binary; }

  std::unique_ptr<Kernel> load(const Entry& entry, const std::string& code) override {
    return std::make_unique<CpuKernel>(entry.name, code);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    share_out(bytes, 2 * bytes, [&](std::int64_t begin, std::int64_t end) {
      HostDevice::copy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                       end - begin, stream);
    });
  }
};

}  // namespace

std::shared_ptr<Device> open_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace surefuse::backend
