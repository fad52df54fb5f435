// Wraps a kernel so that its launches are dumped or traced. A kernel that nobody observes pays nothing.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backend/backend.h"
#include "runtime/generated_kernel.h"

namespace surefuse::runtime {

struct Observers {
  std::optional<std::string> dump_folder;
  std::string dump_filter;
  std::optional<std::string> trace_folder;

  static Observers from_environment();

  bool any() const { return dump_folder || trace_folder; }
  auto operator<=>(const Observers&) const = default;
};

/// The result needs `Launch::regions`, and must not outlive `generated` or the device. `replacement` is the
/// file that `kernel` came from, if it is hand-written.
std::unique_ptr<backend::Kernel> observe(std::unique_ptr<backend::Kernel> kernel, const Observers& observers,
                                         const GeneratedKernel& generated,
                                         const std::optional<std::string>& replacement,
                                         backend::Device& device);

}  // namespace surefuse::runtime
