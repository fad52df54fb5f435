#include "runtime/kernel_store.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "emit/emit.h"
#include "runtime/code_maker.h"
#include "runtime/native/native_folder.h"
#include "runtime/native/replacement.h"
#include "runtime/observe/observed_kernel.h"
#include "runtime/tensor_maps.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/format.h"
#include "support/messages.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace surefuse::runtime {
namespace {

/// What decides which code runs for a kernel, and who watches it.
struct Identity {
  std::string name;
  std::string structure;
  std::optional<std::string> native_folder = environment_variable("SUREFUSE_NATIVE_DIR");
  Observers observers = Observers::from_environment();

  auto operator<=>(const Identity&) const = default;
};

/// Whoever holds the mutex and finds no kernel makes it. After a failure the next caller tries again.
struct Slot {
  Mutex mutex;
  GeneratedKernel generated;
  std::unique_ptr<backend::Kernel> kernel;
  bool is_replaced = false;
  std::optional<std::string> recorded_in;
};

struct Job {
  const ir::Kernel* kernel;
  const Identity* identity;
  Slot* slot;
};

}  // namespace

struct KernelStore::State {
  enum class Origin : std::uint8_t { Store, Cache, Compiler };

  Job job_for(const ir::Kernel& kernel) {
    const std::lock_guard lock(mutex);
    auto& [identity, slot] = *slots.try_emplace({kernel.name, kernel.identity}).first;
    return {&kernel, &identity, &slot};
  }

  Origin finish(const Job& job, const std::optional<std::string>& kernel_folder) {
    Slot& slot = *job.slot;
    const std::lock_guard lock(slot.mutex);
    if (!slot.kernel) slot.generated = generate(*job.kernel, device->target());
    // First, so that a source which fails to compile can be read.
    if (kernel_folder && kernel_folder != slot.recorded_in) record(slot.generated, *kernel_folder);
    slot.recorded_in = kernel_folder;
    return slot.kernel ? Origin::Store : make(*job.identity, slot);
  }

  void record(const GeneratedKernel& kernel, const std::string& folder) const {
    create_folders(folder);
    write_file(formatted("{}/{}{}", folder, kernel.entry.name, emit::file_extension(device->target())),
               kernel.source);
  }

  Origin make(const Identity& identity, Slot& slot) {
    const GeneratedKernel& generated = slot.generated;
    const std::optional<std::string> replacement =
        identity.native_folder ? find_replacement(*identity.native_folder, generated, *device) : std::nullopt;
    std::unique_ptr<backend::Kernel> kernel;
    CodeMaker::Made made;
    if (replacement) {
      kernel = load_replacement(*replacement, generated, *device, maker);
      note_once(formatted("kernel {} is replaced by {}", identity.name, *replacement));
    } else {
      made = caching == Caching::Never ? CodeMaker::Made{maker.compile(identity.name, generated.source)}
                                       : maker.find_or_compile(identity.name, generated.source);
      kernel = load_with_maps(*device, generated.entry, made.code, generated);
    }
    slot.is_replaced = replacement.has_value();
    slot.kernel = observe(std::move(kernel), identity.observers, generated, replacement, *device);
    return made.from_cache ? Origin::Cache : Origin::Compiler;
  }

  std::shared_ptr<backend::Device> device;
  Caching caching;
  CodeMaker maker{*device};
  lower::KernelMemo memo;
  Mutex mutex;  // for the map, and not what it holds
  std::map<Identity, Slot> slots;
};

KernelStore::KernelStore(std::shared_ptr<backend::Device> device, Caching caching)
    : state_(new State{std::move(device), caching}) {}

KernelStore::~KernelStore() = default;

backend::Device& KernelStore::device() const { return *state_->device; }

lower::KernelMemo& KernelStore::memo() const { return state_->memo; }

bool KernelStore::has(const ir::Kernel& kernel) const {
  Slot& slot = *state_->job_for(kernel).slot;
  const std::lock_guard lock(slot.mutex);
  return slot.kernel != nullptr;
}

KernelStore::Loaded KernelStore::load(std::span<const ir::Kernel* const> kernels) {
  const std::optional<std::string> kernel_folder = environment_variable("SUREFUSE_KERNEL_DIR");
  std::map<const ir::Kernel*, Job> jobs;
  std::vector<Job> unfinished;
  for (const ir::Kernel* kernel : kernels) {
    if (jobs.contains(kernel)) continue;
    const Job& job = jobs[kernel] = state_->job_for(*kernel);
    const std::lock_guard lock(job.slot->mutex);
    if (!job.slot->kernel || job.slot->recorded_in != kernel_folder) unfinished.push_back(job);
  }

  // The longest first, so that no core is left with one at the end.
  std::ranges::stable_sort(unfinished, std::greater(),
                           [](const Job& job) { return job.kernel->instructions.size(); });
  std::vector<State::Origin> origins(unfinished.size());
  CompileProgress progress(unfinished.size());
  run_in_parallel(unfinished.size(), [&](std::size_t i) {
    origins[i] = state_->finish(unfinished[i], kernel_folder);
    progress.finish_one();
  });

  Loaded loaded{.need_regions = state_->device->checks_regions()};
  for (const State::Origin origin : origins) {
    loaded.made += origin != State::Origin::Store ? 1 : 0;
    loaded.from_cache += origin == State::Origin::Cache ? 1 : 0;
  }
  for (const ir::Kernel* kernel : kernels) {
    const Job& job = jobs.at(kernel);
    loaded.kernels.push_back(job.slot->kernel.get());
    loaded.need_regions |= job.identity->observers.any();
    loaded.may_overlap &= !job.identity->observers.any() && !job.slot->is_replaced;
  }
  return loaded;
}

}  // namespace surefuse::runtime
