// The ways in which a program's call to CUDA can be wrong.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "intercept/cuda_abi.h"
#include "support/format.h"

namespace surefuse::intercept {

/// A failure that shows a fault in the program, and so is a finding too, unlike running out of memory.
struct InvalidCall : CudaError {
  std::string message;
  sim::FindingKind kind = sim::FindingKind::InvalidCall;
};

template <class... Args>
[[noreturn]] void refuse(int code, fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw InvalidCall{{code}, format_erased(pattern, fmt::make_format_args(arguments...))};
}

inline void* new_handle() {
  static std::uintptr_t latest = 0x1000;
  return reinterpret_cast<void*>(latest += 0x10);
}

/// Objects that the program names by handles. No handle is reused, so a stale one is always noticed.
template <class T>
class Handles {
 public:
  explicit Handles(const char* noun) : noun_(noun) {}

  void* add(T object) { return objects_.emplace(new_handle(), std::move(object)).first->first; }
  T* find(const void* handle) {
    const auto found = objects_.find(const_cast<void*>(handle));
    return found == objects_.end() ? nullptr : &found->second;
  }
  T& at(const void* handle) {
    T* object = find(handle);
    if (object == nullptr)
      refuse(abi::kInvalidHandle, "the {} was never created, or has been destroyed", noun_);
    return *object;
  }
  void erase(void* handle) {
    at(handle);
    objects_.erase(handle);
  }

  auto begin() { return objects_.begin(); }
  auto end() { return objects_.end(); }

 private:
  const char* noun_;
  std::map<void*, T> objects_;
};

}  // namespace surefuse::intercept
