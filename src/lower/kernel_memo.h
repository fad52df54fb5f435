// The kernels that have been lowered for one target, so that equal layers and new sizes lower each only once.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "graph/expr.h"

#include "lower/kernel.h"
#include "support/fork.h"
#include "surefuse/schedule.h"

namespace surefuse::lower {

/// What a schedule becomes, for all sizes of its class.
struct LoweredKernel {
  ir::Kernel kernel;
  graph::Expr grid;
  std::vector<graph::Expr> divisors;   // whose inverses are its last parameters
  std::vector<Memory> memories;        // by node
  std::vector<graph::Expr> map_sizes;  // its parameters between the symbols and those inverses
};

/// Any number of threads may use one at once.
class KernelMemo {
 public:
  template <class Lower>
  std::shared_ptr<const LoweredKernel> find_or_add(const std::string& identity, const Lower& lower) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = kernels_.find(identity); found != kernels_.end()) return found->second;
    }
    auto lowered = std::make_shared<const LoweredKernel>(lower());
    const std::lock_guard lock(mutex_);
    return kernels_.emplace(identity, std::move(lowered)).first->second;
  }

 private:
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<const LoweredKernel>> kernels_;
};

}  // namespace surefuse::lower
