#include "lower/launch_memory.h"

#include <algorithm>

namespace surefuse::lower {

using fuse::Storage;

LaunchMemory::LaunchMemory(const LoweredProgram& program, const fuse::Call& call) {
  for (const fuse::Overlap& overlap : call.overlaps)
    unite({Storage::Kind::Input, overlap.input}, {Storage::Kind::Output, overlap.output});
  for (const fuse::Donation& donation : program.donations)
    unite({Storage::Kind::Input, donation.input}, donation.recipient);
}

std::vector<LaunchMemory::Access> LaunchMemory::accesses_of(const Launch& launch) const {
  std::vector<Access> accesses;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const int buffer = launch.kernel->parameters[i].buffer;
    if (buffer != ir::kNone)
      accesses.push_back({memory_of(launch.arguments[i].storage()), launch.kernel->buffers[buffer].written});
  }
  return accesses;
}

bool LaunchMemory::are_independent(const Launch& a, const Launch& b) const {
  const std::vector<Access> others = accesses_of(b);
  return std::ranges::none_of(accesses_of(a), [&](const Access& own) {
    return std::ranges::any_of(others, [&](const Access& other) {
      return own.memory == other.memory && (own.writes || other.writes);
    });
  });
}

Storage LaunchMemory::memory_of(Storage storage) const {
  for (auto next = shares_.find(storage); next != shares_.end(); next = shares_.find(storage))
    storage = next->second;
  return storage;
}

void LaunchMemory::unite(Storage a, Storage b) {
  if (memory_of(a) != memory_of(b)) shares_.emplace(memory_of(b), memory_of(a));
}

}  // namespace surefuse::lower
