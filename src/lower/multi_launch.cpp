#include "lower/multi_launch.h"

#include <algorithm>
#include <bit>
#include <map>

#include "lower/kernel_memo.h"
#include "lower/launch_memory.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using fuse::Storage;

// Every GPU allows this much.
constexpr std::int64_t kMostParameterBytes = 4096;
constexpr std::int64_t kMostInstances = 128;

struct Limits {
  std::size_t least_launches;   // fewer are not worth compiling the kernel again
  std::int64_t largest_launch;  // a larger one loses little alone, and would take its memory earlier
  std::int64_t most_bytes;      // all of a merged launch's tensors are in memory at once
};

// The most take 50 times a launch's cost.
constexpr Limits kGpuLimits{3, std::int64_t{1} << 27, std::int64_t{1} << 29};
// The largest has work for four threads, and the most leave their results in the last-level cache.
constexpr Limits kCpuLimits{8, std::int64_t{1} << 19, std::int64_t{1} << 24};

/// How many launches of it the parameters can describe.
std::size_t capacity_of(const ir::Kernel& kernel) {
  // Each of the widest, with one more for its first block, which leaves room for padding.
  const auto bytes = static_cast<std::int64_t>((kernel.parameters.size() + 1) * sizeof(void*));
  return std::bit_floor(static_cast<std::size_t>(std::min(kMostParameterBytes / bytes, kMostInstances)));
}

/// Launches that may run together.
struct Batch {
  std::vector<int> launches;
  std::int64_t bytes_moved = 0;
};

/// Puts each launch into the latest batch of its kernel, if all that it waits for comes before that.
class Batcher {
 public:
  Batcher(const LoweredProgram& program, const fuse::Call& call, const Limits& limits)
      : launches_(program.launches), memory_(program, call), limits_(limits) {}

  std::vector<Batch> run() {
    for (int first = 0; first < std::ssize(launches_);) {
      // The pieces of one group write different elements, and so do not wait for each other.
      int end = first + 1;
      while (end < std::ssize(launches_) && launches_[end].is_further_piece) ++end;
      std::vector<int> places;
      for (int launch = first; launch < end; ++launch) places.push_back(place(launch));
      for (int launch = first; launch < end; ++launch) record(launches_[launch], places[launch - first]);
      first = end;
    }
    return std::move(batches_);
  }

 private:
  /// The last batches to write, and to read or write, some memory.
  struct Uses {
    int written = -1;
    int touched = -1;
  };

  template <class Visit>
  void for_each_tensor(const Launch& launch, Visit visit) {
    for (const auto& [memory, writes] : memory_.accesses_of(launch)) visit(uses_[memory], writes);
  }

  int place(int number) {
    const Launch& launch = launches_[number];
    int awaited = -1;
    for_each_tensor(launch, [&](const Uses& uses, bool writes) {
      awaited = std::max(awaited, writes ? uses.touched : uses.written);
    });
    int& latest = latest_.try_emplace({launch.gap, launch.kernel.get()}, -1).first->second;
    const bool may_merge = launch.bytes_moved <= limits_.largest_launch && !launch.kernel->multiplier;
    const bool joins = may_merge && latest > awaited &&
                       batches_[latest].launches.size() < capacity_of(*launch.kernel) &&
                       batches_[latest].bytes_moved + launch.bytes_moved <= limits_.most_bytes;
    if (!joins) batches_.emplace_back();
    const int chosen = joins ? latest : static_cast<int>(batches_.size()) - 1;
    if (may_merge) latest = chosen;
    batches_[chosen].launches.push_back(number);
    batches_[chosen].bytes_moved += launch.bytes_moved;
    return chosen;
  }

  void record(const Launch& launch, int batch) {
    for_each_tensor(launch, [&](Uses& uses, bool writes) {
      uses.touched = std::max(uses.touched, batch);
      if (writes) uses.written = std::max(uses.written, batch);
    });
  }

  const std::vector<Launch>& launches_;
  const LaunchMemory memory_;
  const Limits limits_;
  std::map<Storage, Uses> uses_;
  std::map<std::pair<int, const ir::Kernel*>, int> latest_;  // by gap and kernel
  std::vector<Batch> batches_;
};

ir::Kernel with_instances(ir::Kernel kernel, int instances) {
  std::vector<ir::Parameter> single = std::move(kernel.parameters);
  single.push_back({"first_block", DType::I32});
  kernel.parameters.clear();
  for (const ir::Parameter& parameter : single)
    kernel.parameters.insert(kernel.parameters.end(), instances, parameter);
  kernel.instances = instances;
  // Its blocks are many and short, and a signal from each would cost more than an early start saves.
  std::erase_if(kernel.body, [&](ir::Value value) {
    return kernel[value].opcode == ir::Opcode::Signal &&
           kernel[value].number == static_cast<int>(ir::Signal::LaunchDependents);
  });
  kernel.name += formatted("_x{}", instances);
  kernel.comments.push_back(formatted("One launch does the work of up to {}.", instances));
  return kernel;
}

/// The count is rounded up, so that few kernels serve all counts. The last launch is repeated with no blocks.
Launch merged(const std::vector<Launch>& launches, const Batch& batch, KernelMemo& memo) {
  Launch all = launches[batch.launches.front()];
  const int count = static_cast<int>(batch.launches.size());
  const int instances = static_cast<int>(ceil_power_of_two(count));
  const std::string identity = formatted("{} x{}", all.kernel->identity, instances);
  const std::shared_ptr<const LoweredKernel> lowered = memo.find_or_add(identity, [&] {
    LoweredKernel made{with_instances(*all.kernel, instances)};
    made.kernel.identity = identity;
    return made;
  });

  const std::size_t parameters = all.arguments.size();
  all.arguments.resize((parameters + 1) * instances);
  all.blocks = 0;
  all.checks.clear();
  for (int i = 0; i < instances; ++i) {
    const Launch& one = launches[batch.launches[std::min(i, count - 1)]];
    for (std::size_t p = 0; p < parameters; ++p) all.arguments[p * instances + i] = one.arguments[p];
    all.arguments[parameters * instances + i] = {Argument::Kind::Size, all.blocks};
    if (i >= count) continue;
    all.blocks += one.blocks;
    all.checks.insert(all.checks.end(), one.checks.begin(), one.checks.end());
  }
  all.kernel = {lowered, &lowered->kernel};
  all.grid = all.blocks;
  all.bytes_moved = batch.bytes_moved;
  return all;
}

}  // namespace

void merge_launches(LoweredProgram& program, const fuse::Call& call, const plan::Target& target,
                    KernelMemo& memo) {
  const Limits& limits = target.is_gpu() ? kGpuLimits : kCpuLimits;
  const std::vector<Batch> batches = Batcher(program, call, limits).run();
  const auto is_merged = [&](const Batch& batch) { return batch.launches.size() >= limits.least_launches; };
  if (std::ranges::none_of(batches, is_merged)) return;
  std::vector<Launch> launches;
  std::vector<int> new_numbers(program.launches.size());
  for (const Batch& batch : batches) {
    for (const int number : batch.launches) {
      new_numbers[number] = static_cast<int>(launches.size());
      if (!is_merged(batch)) launches.push_back(std::move(program.launches[number]));
    }
    if (is_merged(batch)) launches.push_back(merged(program.launches, batch, memo));
  }
  for (TensorReport& tensor : program.tensors) tensor.launch = new_numbers[tensor.launch];
  program.launches = std::move(launches);
}

}  // namespace surefuse::lower
