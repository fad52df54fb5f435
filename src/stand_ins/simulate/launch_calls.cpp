// Calls that load code, ask about kernels and launch them, with those that nvcc writes into a program.
#include <algorithm>

#include "intercept/simulated/device.h"
#include "stand_ins/simulate/runtime_abi.h"
#include "stand_ins/simulate/stand_in.h"

namespace surefuse::intercept {
namespace {

using std::size_t;
using Function = Loader::Function;
using DriverConfig = abi::LaunchConfig<unsigned>;
using RuntimeConfig = abi::LaunchConfig<size_t>;

/// Of `<<<...>>>`. An argument of a launch may itself launch.
thread_local std::vector<RuntimeConfig> pending_configs;

void launch(StandIn& s, const void* function, const Launch& given, void** arguments, void** extra = nullptr) {
  s.queues.submit(given.stream, s.launching(function, given, arguments, extra));
}

Launch plain(Dim3 grid, Dim3 block, size_t shared_bytes, Stream stream, bool is_cooperative = false) {
  return {
      nullptr, grid, block,         static_cast<std::uint32_t>(std::min<size_t>(shared_bytes, UINT32_MAX)),
      stream,  {},   is_cooperative};
}

Work launching(StandIn& s, const abi::KernelNode& node) {
  return s.launching(node.function, plain(node.grid, node.block, node.shared_bytes, nullptr), node.arguments,
                     node.extra);
}

int attribute_of(const Function& function, int which) {
  if (which < 0 || which >= abi::kFunctionAttributes)
    refuse(abi::kInvalidValue, "there is no attribute {}", which);
  return function.attributes[which];
}

abi::FunctionAttributes attributes_of(const Function& function) {
  abi::FunctionAttributes result{function.resources.shared_bytes, 0, function.resources.local_bytes,
                                 function.attributes[abi::kMostThreads]};
  std::copy(function.attributes.begin() + abi::kRegisters, function.attributes.end(), result.others.begin());
  return result;
}

/// A program counts the parameters by asking until this fails.
void describe_parameter(const Function& function, size_t index, size_t* offset, size_t* size) {
  if (index >= function.kernel.parameters.size()) throw CudaError{abi::kInvalidValue};
  out(offset) = function.kernel.parameters[index].offset;
  if (size != nullptr) *size = function.kernel.parameters[index].size;
}

int resident_blocks(const Function& function, std::uint64_t threads, size_t shared_bytes) {
  const bool fits = threads <= function.attributes[abi::kMostThreads] &&
                    shared_bytes <= function.attributes[abi::kMostDynamicSharedBytes];
  return fits ? device::resident_blocks(threads, function.resources.shared_bytes + shared_bytes) : 0;
}

int resident_clusters(const Function& function, const Launch& launch) {
  const std::uint64_t size = std::max<std::uint64_t>(1, launch.cluster.value_or(Dim3()).count());
  return device::attribute(device::kMultiprocessors) *
         resident_blocks(function, launch.block.count(), launch.shared_bytes) / size;
}

/// The largest block with which a multiprocessor holds the most threads.
void choose_block(const Function& function, size_t (*shared_bytes_for)(int), size_t shared_bytes, int limit,
                  int& grid, int& block) {
  constexpr int kWarp = 32;
  const int most = function.attributes[abi::kMostThreads];
  int best = grid = block = 0;
  for (int threads = limit > 0 ? std::min(limit, most) : most; threads > 0;
       threads = (threads - 1) / kWarp * kWarp) {
    const int blocks = resident_blocks(
        function, threads, shared_bytes_for != nullptr ? shared_bytes_for(threads) : shared_bytes);
    if (blocks * threads <= best) continue;
    best = blocks * threads;
    block = threads;
    grid = blocks * device::attribute(device::kMultiprocessors);
  }
}

}  // namespace

SUREFUSE_EXPORT void* __cudaRegisterFatBinary(const void* image) {
  void* module = nullptr;
  StandIn::serve(__func__, [&](StandIn& s) { module = s.loader.load(image); });
  return module;
}
SUREFUSE_CALLS(__cudaRegisterFunction, __cudaRegisterVar,
               (void* module, const void* twin, const char*, const char* name),
               s.loader.name_twin(module, twin, name))
SUREFUSE_CALL(__cudaRegisterManagedVar, (void* module, Address* pointer, const char*, const char* name),
              s.loader.name_pointer(module, pointer, name))
SUREFUSE_EXPORT bool __cudaInitModule(void* module) {
  return StandIn::serve(__func__, [&](StandIn& s) { s.loader.initialize(module); }) == abi::kSuccess;
}
SUREFUSE_HINT(__cudaRegisterFatBinaryEnd)
SUREFUSE_HINT(__cudaRegisterHostVar)
SUREFUSE_HINT(__cudaRegisterUnifiedTable)
SUREFUSE_HINT(__cudaUnregisterFatBinary)

SUREFUSE_EXPORT unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, size_t shared_bytes,
                                                     Stream stream) {
  pending_configs.push_back({grid, block, shared_bytes, stream});
  return abi::kSuccess;
}
SUREFUSE_EXPORT int __cudaPopCallConfiguration(Dim3* grid, Dim3* block, size_t* shared_bytes,
                                               Stream* stream) {
  if (pending_configs.empty()) return StandIn::last_error() = abi::kInvalidValue;
  const RuntimeConfig config = pending_configs.back();
  pending_configs.pop_back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tie(config.grid, config.block, config.shared_bytes, config.stream);
  return abi::kSuccess;
}

SUREFUSE_CALLS(cuModuleLoadData, cuModuleLoadDataEx, (void** module, const void* image),
               out(module) = s.loader.load(image))
SUREFUSE_CALL(cuModuleLoadFatBinary, (void** module, const void* image), out(module) = s.loader.load(image))
SUREFUSE_CALLS(cudaLibraryLoadData, cuLibraryLoadData, (void** library, const void* image),
               out(library) = s.loader.load(image))
SUREFUSE_CALL(cuModuleLoad, (void** module, const char* path), out(module) = s.loader.load_file(path))
SUREFUSE_CALLS(cudaLibraryLoadFromFile, cuLibraryLoadFromFile, (void** library, const char* path),
               out(library) = s.loader.load_file(path))
SUREFUSE_CALL(cuModuleUnload, (void* module), s.loader.unload(module))
SUREFUSE_CALLS(cudaLibraryUnload, cuLibraryUnload, (void* library), s.loader.unload(library))
SUREFUSE_CALL(cuModuleGetFunction, (void** function, void* module, const char* name),
              out(function) = s.loader.find_function(module, name))
SUREFUSE_CALLS(cudaLibraryGetKernel, cuLibraryGetKernel, (void** kernel, void* library, const char* name),
               out(kernel) = s.loader.find_function(library, name))
SUREFUSE_CALL(cuFuncGetModule, (void** module, const void* function),
              out(module) = s.loader.module_of_function(function))

// A library is its own module, and a kernel, its function and its twin on the host are all alike.
SUREFUSE_CALLS(cuLibraryGetModule, cuKernelGetFunction, (void** result, void* given), out(result) = given)
SUREFUSE_CALLS(cudaGetKernel, cudaGetFuncBySymbol, (void** result, void* twin), out(result) = twin)
SUREFUSE_EXPORT int __cudaGetKernel(void** result, void* twin) {
  *result = twin;
  return abi::kSuccess;
}

SUREFUSE_CALL(cudaFuncGetAttributes, (abi::FunctionAttributes * attributes, const void* function),
              out(attributes) = attributes_of(s.loader.function(function)))
SUREFUSE_CALLS(cuFuncGetAttribute, cuKernelGetAttribute, (int* value, int which, const void* function),
               out(value) = attribute_of(s.loader.function(function), which))
SUREFUSE_CALLS(cudaFuncSetAttribute, cuFuncSetAttribute, (const void* function, int which, int value),
               s.loader.function(function).set_attribute(which, value))
SUREFUSE_CALL(cudaKernelSetAttributeForDevice, (const void* kernel, int which, int value),
              s.loader.function(kernel).set_attribute(which, value))
SUREFUSE_CALL(cuKernelSetAttribute, (int which, int value, const void* kernel),
              s.loader.function(kernel).set_attribute(which, value))
SUREFUSE_CALLS(cudaFuncGetName, cuFuncGetName, (const char** name, const void* function),
               out(name) = s.loader.function(function).kernel.name.c_str())
SUREFUSE_CALLS(cudaFuncGetParamInfo, cuFuncGetParamInfo,
               (const void* function, size_t index, size_t* offset, size_t* size),
               describe_parameter(s.loader.function(function), index, offset, size))
SUREFUSE_HINT(cudaFuncSetCacheConfig)
SUREFUSE_HINT(cuFuncSetCacheConfig)
SUREFUSE_HINT(cudaFuncSetSharedMemConfig)

SUREFUSE_CALLS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor,
               (int* blocks, const void* function, int threads, size_t shared_bytes),
               out(blocks) = resident_blocks(s.loader.function(function), threads, shared_bytes))
SUREFUSE_CALLS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
               cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
               (int* blocks, const void* function, int threads, size_t shared_bytes),
               out(blocks) = resident_blocks(s.loader.function(function), threads, shared_bytes))
SUREFUSE_CALL(cuOccupancyMaxPotentialBlockSize,
              (int* grid, int* block, const void* function, size_t (*shared_bytes_for)(int),
               size_t shared_bytes, int limit),
              choose_block(s.loader.function(function), shared_bytes_for, shared_bytes, limit, out(grid),
                           out(block)))
SUREFUSE_CALL(cudaOccupancyMaxActiveClusters,
              (int* clusters, const void* function, const RuntimeConfig* config),
              out(clusters) = resident_clusters(s.loader.function(function), out(config).launch()))
SUREFUSE_CALL(cuOccupancyMaxActiveClusters, (int* clusters, const void* function, const DriverConfig* config),
              out(clusters) = resident_clusters(s.loader.function(function), out(config).launch()))
SUREFUSE_CALLS(cudaOccupancyMaxPotentialClusterSize, cuOccupancyMaxPotentialClusterSize,
               (int* blocks, const void* function),
               out(blocks) = s.loader.function(function).largest_cluster())

SUREFUSE_CALLS(cudaLaunchKernel, __cudaLaunchKernel,
               (const void* function, Dim3 grid, Dim3 block, void** arguments, size_t shared_bytes,
                Stream stream),
               launch(s, function, plain(grid, block, shared_bytes, stream), arguments))
SUREFUSE_CALL(cudaLaunchCooperativeKernel,
              (const void* function, Dim3 grid, Dim3 block, void** arguments, size_t shared_bytes,
               Stream stream),
              launch(s, function, plain(grid, block, shared_bytes, stream, true), arguments))
SUREFUSE_CALL(cudaLaunchKernelExC, (const RuntimeConfig* config, const void* function, void** arguments),
              launch(s, function, out(config).launch(), arguments))
SUREFUSE_CALL(cuLaunchKernel, (const void* function, SUREFUSE_GEOMETRY, void** arguments, void** extra),
              launch(s, function,
                     plain({grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream),
                     arguments, extra))
SUREFUSE_CALL(cuLaunchCooperativeKernel, (const void* function, SUREFUSE_GEOMETRY, void** arguments),
              launch(s, function,
                     plain({grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, true),
                     arguments))
SUREFUSE_CALL(cuLaunchKernelEx,
              (const DriverConfig* config, const void* function, void** arguments, void** extra),
              launch(s, function, out(config).launch(), arguments, extra))

SUREFUSE_NODE(cudaGraphAddKernelNode, (const abi::KernelNode* kernel), launching(s, out(kernel)))
SUREFUSE_NODE(cuGraphAddKernelNode_v2, (const abi::KernelNode* kernel), launching(s, out(kernel)))
SUREFUSE_CALLS(cudaGraphKernelNodeSetParams, cuGraphKernelNodeSetParams_v2,
               (void* node, const abi::KernelNode* kernel),
               s.queues.node_in(s.queues.graphs.at(s.queues.nodes.at(node).graph), node).work =
                   launching(s, out(kernel)))
SUREFUSE_CALLS(cudaGraphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams_v2,
               (void* executable, void* node, const abi::KernelNode* kernel),
               s.queues.node_in(s.queues.executables.at(executable), node).work = launching(s, out(kernel)))

}  // namespace surefuse::intercept
