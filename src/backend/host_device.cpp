#include "backend/host_device.h"

#include <cstdlib>
#include <cstring>
#include <limits>

#include "support/error.h"
#include "support/stopwatch.h"

namespace surefuse::backend {
namespace {

constexpr std::size_t kMostSpareBlocks = 16;

// A block's capacity is stored one alignment before it.
void* start_of(void* block) { return static_cast<std::byte*>(block) - kAlignment; }
std::size_t& capacity_of(void* block) { return *static_cast<std::size_t*>(start_of(block)); }

void* new_block(std::size_t bytes) {
  void* start = nullptr;
  if (bytes > std::numeric_limits<std::ptrdiff_t>::max() ||
      posix_memalign(&start, kAlignment, kAlignment + bytes) != 0) {
    fail("cannot allocate {} bytes: out of memory", bytes);
  }
  void* block = static_cast<std::byte*>(start) + kAlignment;
  capacity_of(block) = bytes;
  return block;
}

void free_block(void* block) { std::free(start_of(block)); }

}  // namespace

HostDevice::HostDevice(plan::Target target) : target_(std::move(target)) {
  spare_.reserve(kMostSpareBlocks + 1);
}

HostDevice::~HostDevice() {
  for (void* block : spare_) free_block(block);
}

void* HostDevice::allocate(std::size_t bytes, Stream /*stream*/) {
  {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = spare_.size(); i-- > 0;) {
      void* block = spare_[i];
      if (capacity_of(block) < bytes || capacity_of(block) / 2 > bytes) continue;
      spare_.erase(spare_.begin() + i);
      spare_bytes_ -= capacity_of(block);
      return block;
    }
  }
  return new_block(bytes);
}

void HostDevice::release(void* memory, Stream /*stream*/) noexcept {
  const std::lock_guard lock(mutex_);
  spare_.push_back(memory);
  spare_bytes_ += capacity_of(memory);
  while (spare_.size() > kMostSpareBlocks || spare_bytes_ > kMostSpareBytes) {
    spare_bytes_ -= capacity_of(spare_.front());
    free_block(spare_.front());
    spare_.erase(spare_.begin());
  }
}

void HostDevice::upload(void* to, const void* from_host, std::size_t bytes) {
  copy(to, from_host, bytes, nullptr);
}

void HostDevice::download(void* to_host, const void* from, std::size_t bytes) {
  copy(to_host, from, bytes, nullptr);
}

void HostDevice::copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

std::vector<double> HostDevice::time(const std::function<void(Stream)>& work, int repeats) {
  work(nullptr);
  std::vector<double> times(repeats);
  for (double& seconds : times) {
    const Stopwatch stopwatch;
    work(nullptr);
    seconds = stopwatch.seconds();
  }
  return times;
}

void fail_with(graph::Fault fault, const std::string& kernel) {
  fail("{} in kernel {}", name_of(fault).message, kernel);
}

}  // namespace surefuse::backend
