#include "sim/simulator.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "sim/addresses.h"
#include "sim/decode/linker.h"
#include "sim/grid.h"
#include "sim/ptx/parser.h"
#include "support/error.h"

namespace surefuse::sim {
namespace {

// The limits of sm_90.
constexpr uint64_t kThreadsPerBlock = 1024;
constexpr uint32_t kDeepestBlock = 64;
constexpr uint32_t kGridHeight = 65535;
constexpr uint64_t kBlocksPerCluster = 16;
constexpr size_t kParameterBytes = 32764;
// A quarter of a slot, so that an overrun stays nearest to its own buffer.
constexpr uint64_t kLargestBuffer = uint64_t{1} << (kGlobalLayout.bits - 2);

Kernel describe_kernel(const ptx::File& file, const ptx::Function& function) {
  Kernel kernel{
      function.name, {}, 0, function.required_block, function.largest_block, function.required_cluster};
  for (const std::string& name : function.parameters) {
    const ptx::Variable& variable = function.scopes[0].variables.at(name);
    const size_t offset = round_up(kernel.parameter_bytes, variable.alignment);
    const Type type = variable.type.value_or(Type::B8);
    const bool is_scalar = variable.size == bytes_of(type);
    kernel.parameters.push_back({name, offset, variable.size, variable.alignment, is_scalar && is_float(type),
                                 is_scalar && is_integer(type)});
    kernel.parameter_bytes = offset + variable.size;
  }
  if (kernel.parameter_bytes > kParameterBytes) {
    fail("{}:{}: the parameters of {} take more than {} bytes", file.name, function.line, kernel.name,
         kParameterBytes);
  }
  return kernel;
}

void validate_block(const Kernel& kernel, Dim3 block) {
  const bool fits = block.x <= kThreadsPerBlock && block.y <= kThreadsPerBlock && block.z <= kDeepestBlock;
  if (!fits || block.count() == 0 || block.count() > kThreadsPerBlock) {
    fail("a block has 1 to {} threads, at most {} along z; {} was given", kThreadsPerBlock, kDeepestBlock,
         describe(block));
  }
  if (kernel.required_block && block != *kernel.required_block) {
    fail("{} needs a block of {}; {} was given", kernel.name, describe(*kernel.required_block),
         describe(block));
  }
  if (kernel.largest_block && block.count() > kernel.largest_block->count()) {
    fail("{} allows {} threads in a block; {} was given", kernel.name, kernel.largest_block->count(),
         describe(block));
  }
}

Geometry validated_geometry(const Kernel& kernel, const Launch& launch) {
  const Dim3 grid = launch.grid;
  const Dim3 cluster = launch.cluster.value_or(kernel.required_cluster.value_or(Dim3{}));
  validate_block(kernel, launch.block);
  if (launch.wave_size != kWarpSize && launch.wave_size != 2 * kWarpSize)
    fail("a wave has 32 or 64 lanes; {} was given", launch.wave_size);
  if (grid.y > kGridHeight || grid.z > kGridHeight || grid.count() == 0 || grid.count() > kMaxBlocks) {
    fail("a grid has 1 to {} blocks, at most {} along y and z; {} was given", kMaxBlocks, kGridHeight,
         describe(grid));
  }
  if (kernel.required_cluster && cluster != *kernel.required_cluster) {
    fail("{} needs a cluster of {}; {} was given", kernel.name, describe(*kernel.required_cluster),
         describe(cluster));
  }
  if (std::max({cluster.x, cluster.y, cluster.z}) > kBlocksPerCluster || cluster.count() == 0 ||
      cluster.count() > kBlocksPerCluster) {
    fail("a cluster has 1 to {} blocks; {} was given", kBlocksPerCluster, describe(cluster));
  }
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    fail("clusters of {} do not divide a grid of {}", describe(cluster), describe(grid));
  }
  return {grid, launch.block, cluster};
}

bool overlap(const Buffer& a, const Buffer& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data);
  const auto second = reinterpret_cast<uintptr_t>(b.data);
  return std::max(first, second) < std::min(first + a.size, second + b.size);
}

void validate_memory(const Kernel& kernel, const Program& program, const Launch& launch) {
  if (launch.parameters.size() < kernel.parameter_bytes) {
    fail("{} takes {} bytes of parameters; {} were given", kernel.name, kernel.parameter_bytes,
         launch.parameters.size());
  }
  uint64_t static_bytes = 0;
  for (const SharedVariable& variable : program.shared) static_bytes += variable.zeroed ? 0 : variable.size;
  if (launch.dynamic_shared_bytes > kSharedBytesPerBlock ||
      static_bytes + launch.dynamic_shared_bytes > kSharedBytesPerBlock) {
    fail("a block has {} bytes of shared memory; {} declares {} and was given {} more", kSharedBytesPerBlock,
         kernel.name, static_bytes, launch.dynamic_shared_bytes);
  }
  for (const Buffer& buffer : launch.buffers) {
    if (buffer.size > kLargestBuffer || (!buffer.data && buffer.size > 0))
      fail("buffer {} is null or too large", buffer.name);
    if (!buffer.element_mask.empty() && buffer.element_mask.size() != buffer.size) {
      fail("buffer {} has {} bytes, but its mask {}", buffer.name, buffer.size, buffer.element_mask.size());
    }
    for (const Buffer& other : launch.buffers) {
      if (&other != &buffer && buffer.role != Role::Input && overlap(buffer, other)) {
        fail("buffers {} and {} overlap, and {} may be written: pass them as one", buffer.name, other.name,
             buffer.name);
      }
    }
  }
}

}  // namespace

struct Module::Contents {
  ptx::File file;
  std::vector<Kernel> kernels;
  std::mutex mutex;
  std::map<std::string, Program> programs;

  const Program& program_of(const Kernel& kernel) {
    const std::lock_guard lock(mutex);
    auto entry = programs.find(kernel.name);
    if (entry == programs.end())
      entry = programs.emplace(kernel.name, decode_kernel(file, kernel.name)).first;
    return entry->second;
  }
};

Module::Module(std::string_view ptx, std::string_view file_name) : contents_(std::make_shared<Contents>()) {
  const ptx::File& file = contents_->file = ptx::parse(ptx, file_name);
  for (const std::string& name : file.kernels)
    contents_->kernels.push_back(describe_kernel(file, file.functions.at(name)));
}

const std::vector<Kernel>& Module::kernels() const { return contents_->kernels; }

const Kernel& Module::kernel(std::string_view name) const {
  for (const Kernel& kernel : kernels()) {
    if (kernel.name == name) return kernel;
  }
  const ptx::File& file = contents_->file;
  fail("{} has no kernel named {}; it has {}", file.name, name,
       file.kernels.empty() ? "none" : join(file.kernels, ", "));
}

Outcome Module::launch(std::string_view kernel_name, const Launch& launch) const {
  const Kernel& described = kernel(kernel_name);
  const Program& program = contents_->program_of(described);
  const Geometry geometry = validated_geometry(described, launch);
  validate_memory(described, program, launch);
  return run_grid(program, described, launch, geometry);
}

}  // namespace surefuse::sim
