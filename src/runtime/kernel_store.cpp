#include "runtime/kernel_store.h"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "emit/emit.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/format.h"
#include "support/parallel.h"

namespace surefuse::runtime {

struct KernelStore::State {
  /// Whoever holds the mutex and finds no kernel makes it. After a failure the next caller tries again.
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<backend::Kernel> kernel;
  };

  Slot& slot(const std::string& name) {
    const std::lock_guard lock(mutex);
    return slots[name];
  }

  const backend::Kernel* find(const std::string& name) {
    Slot& found = slot(name);
    const std::lock_guard lock(found.mutex);
    return found.kernel.get();
  }

  /// False if another thread made it first.
  bool make(const ir::Kernel& kernel) {
    Slot& found = slot(kernel.name);
    const std::lock_guard lock(found.mutex);
    if (found.kernel) return false;
    const std::string source = emit::source(kernel, device->target());
    record(kernel.name, source);  // first, so that a source which fails to compile can be read
    const backend::Compiled compiled = open_compiler().compile(kernel.name, source, device->format());
    found.kernel = device->load({kernel.name, kernel.threads, kernel.shared_bytes}, compiled.code);
    return true;
  }

  void record(const std::string& name, const std::string& source) const {
    if (!kernel_folder) return;
    create_folders(*kernel_folder);
    write_file(formatted("{}/{}{}", *kernel_folder, name, emit::file_extension(device->target())), source);
  }

  const backend::Compiler& open_compiler() {
    const std::lock_guard lock(mutex);
    if (!compiler) compiler = backend::open_compiler(device->target());
    return *compiler;
  }

  std::shared_ptr<backend::Device> device;
  std::optional<std::string> kernel_folder = environment_variable("SUREFUSE_KERNEL_DIR");

  std::mutex mutex;  // for the two below
  std::unique_ptr<backend::Compiler> compiler;
  std::map<std::string, Slot> slots;
};

KernelStore::KernelStore(std::shared_ptr<backend::Device> device) : state_(std::make_unique<State>()) {
  state_->device = std::move(device);
}

KernelStore::~KernelStore() = default;

backend::Device& KernelStore::device() const { return *state_->device; }

KernelStore::Loaded KernelStore::load(std::span<const ir::Kernel* const> kernels) {
  std::map<std::string_view, const ir::Kernel*> by_name;
  for (const ir::Kernel* kernel : kernels) by_name.emplace(kernel->name, kernel);
  std::vector<const ir::Kernel*> missing;
  for (const auto& named : by_name) {
    if (state_->find(named.second->name) == nullptr) missing.push_back(named.second);
  }

  std::atomic<int> compiled = 0;
  run_in_parallel(missing.size(), [&](std::size_t i) { compiled += state_->make(*missing[i]) ? 1 : 0; });

  Loaded loaded{.compiled = compiled};
  for (const ir::Kernel* kernel : kernels) loaded.kernels.push_back(state_->find(kernel->name));
  return loaded;
}

}  // namespace surefuse::runtime
