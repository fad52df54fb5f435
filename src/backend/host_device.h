// What the CPU and the simulator share: their memory is the host's, and each job ends before it returns.
#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "graph/fault.h"
#include "support/fork.h"

namespace surefuse::backend {

class HostDevice : public Device {
 public:
  explicit HostDevice(plan::Target target);
  ~HostDevice() override;

  const plan::Target& target() const override { return target_; }

  void* allocate(std::size_t bytes, Stream stream) override;
  void release(void* memory, Stream stream) noexcept override;
  void upload(void* to, const void* from_host, std::size_t bytes) override;
  void download(void* to_host, const void* from, std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void synchronize(Stream /*stream*/) override {}
  std::vector<double> time(const std::function<void(Stream)>& work, int repeats) override;

 private:
  plan::Target target_;
  Mutex mutex_;
  std::vector<void*> spare_;  // released blocks, oldest first: a repeated call finds its workspace here
  std::size_t spare_bytes_ = 0;
};

/// What a kernel's `Fault` becomes where there is no trap.
[[noreturn]] void fail_with(graph::Fault fault, const std::string& kernel);

}  // namespace surefuse::backend
