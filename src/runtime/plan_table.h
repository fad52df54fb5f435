// Launch plans by signature, and a bound on their number.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "runtime/launch_plan.h"
#include "support/fork.h"

namespace surefuse::runtime {

/// Any number of threads may use one at once. A plan that is dropped lives on for the calls that hold it.
class PlanTable {
 public:
  /// A plan takes about a kilobyte, and losing one costs a lowering but no compilation.
  static constexpr std::size_t kCapacity = 4096;

  std::shared_ptr<const LaunchPlan> find(std::string_view signature) const {
    const std::lock_guard lock(mutex_);
    const auto found = plans_.find(signature);
    return found == plans_.end() ? nullptr : found->second;
  }

  /// When the table is full, the oldest plan goes.
  void add(std::string_view signature, std::shared_ptr<const LaunchPlan> plan) {
    const std::lock_guard lock(mutex_);
    if (plans_.contains(signature)) return;
    if (signatures_.size() == kCapacity) {
      plans_.erase(signatures_.front());
      signatures_.pop_front();
    }
    plans_.emplace(signatures_.emplace_back(signature), std::move(plan));
  }

 private:
  mutable Mutex mutex_;
  std::deque<std::string> signatures_;  // oldest first; the keys below point into them
  std::unordered_map<std::string_view, std::shared_ptr<const LaunchPlan>> plans_;
};

}  // namespace surefuse::runtime
