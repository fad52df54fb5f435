// The kernels that are loaded on one device, by name. This is where kernel IR becomes running code.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "lower/kernel.h"

namespace surefuse::runtime {

/// Any number of threads may use one at once. It reads `SUREFUSE_KERNEL_DIR` when it is made.
class KernelStore {
 public:
  explicit KernelStore(std::shared_ptr<backend::Device> device);
  ~KernelStore();

  backend::Device& device() const;

  struct Loaded {
    std::vector<const backend::Kernel*> kernels;  // they live as long as the store
    int compiled = 0;                             // how many of them this call had to make
  };

  /// Emits, compiles and loads, in parallel, those whose names are new.
  Loaded load(std::span<const ir::Kernel* const> kernels);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace surefuse::runtime
