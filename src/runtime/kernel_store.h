// The kernels that are loaded on one device, by identity. This is where kernel IR becomes running code.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "lower/kernel.h"
#include "lower/kernel_memo.h"

namespace surefuse::runtime {

enum class Caching : std::uint8_t { AsTheEnvironmentSays, Never };

/// Any number of threads may use one at once.
class KernelStore {
 public:
  explicit KernelStore(std::shared_ptr<backend::Device> device,
                       Caching caching = Caching::AsTheEnvironmentSays);
  ~KernelStore();

  backend::Device& device() const;
  lower::KernelMemo& memo() const;

  struct Loaded {
    std::vector<const backend::Kernel*> kernels;  // they live as long as the store
    bool need_regions = false;                    // whether their launches must have `Launch::regions`
    bool may_overlap = true;                      // not if one is hand-written or observed
    int made = 0;                                 // how many of them were new to the store
    int from_cache = 0;                           // how many of those the disk cache had
  };

  /// Emits, compiles and loads, in parallel, those that are new. It reads the variables that record,
  /// replace and dump kernels.
  Loaded load(std::span<const ir::Kernel* const> kernels);
  /// Whether `load` has nothing to make for it.
  bool has(const ir::Kernel& kernel) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace surefuse::runtime
