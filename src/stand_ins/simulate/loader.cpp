#include "stand_ins/simulate/loader.h"

#include <algorithm>

#include "check/launch.h"
#include "intercept/simulated/device.h"
#include "support/files.h"

namespace surefuse::intercept {
namespace {

/// PTX does not say; with so few, registers limit no block.
constexpr int kAssumedRegisters = 32;

std::function<Code()> unpacking_copy(std::string image) {
  return [image = std::move(image)] { return code_in(image, device::kCapability); };
}

Loader::Function describe_function(SimulatedModule& module, const std::string& name) {
  const sim::Module& ptx = module.placed();
  Loader::Function function{module.kernel(name), ptx.resources(name)};
  const sim::Kernel& declared = ptx.kernel(name);
  auto& attributes = function.attributes;
  const std::optional<Dim3> block =
      declared.required_block ? declared.required_block : declared.largest_block;
  attributes[abi::kMostThreads] = block ? block->count() : device::attribute(device::kThreadsPerBlock);
  attributes[abi::kStaticSharedBytes] = function.resources.shared_bytes;
  attributes[abi::kLocalBytes] = function.resources.local_bytes;
  attributes[abi::kRegisters] = kAssumedRegisters;
  attributes[abi::kPtxVersion] = ptx.capability();
  attributes[abi::kBinaryVersion] = device::kCapability;
  attributes[abi::kMostDynamicSharedBytes] =
      std::max(0, device::attribute(device::kSharedBytesPerBlock) - attributes[abi::kStaticSharedBytes]);
  if (const std::optional<Dim3> cluster = declared.required_cluster) {
    attributes[abi::kClusterWidth] = cluster->x;
    attributes[abi::kClusterHeight] = cluster->y;
    attributes[abi::kClusterDepth] = cluster->z;
  }
  return function;
}

}  // namespace

void Loader::Function::set_attribute(int which, int value) {
  if (which < abi::kMostDynamicSharedBytes || which >= abi::kFunctionAttributes)
    refuse(abi::kInvalidValue, "attribute {} cannot be set", which);
  const int most = device::attribute(device::kSharedBytesOnRequest) - attributes[abi::kStaticSharedBytes];
  if (which == abi::kMostDynamicSharedBytes && (value < 0 || value > most))
    refuse(abi::kInvalidValue, "{:.100} can have {} bytes of dynamic shared memory, and not {}",
           check::plain_name(kernel.name), most, value);
  attributes[which] = value;
}

void Loader::Function::validate(Launch& launch) const {
  const auto refuse_launch = [&](int code, const std::string& reason) {
    refuse(code, "the launch of {:.100}{} fails: {}", check::plain_name(kernel.name),
           resources.source.empty() ? "" : formatted(" ({})", resources.source), reason);
  };
  const auto extent = [&](int which) { return static_cast<std::uint32_t>(attributes[which]); };
  if (!launch.cluster && extent(abi::kClusterWidth) != 0)
    launch.cluster = {extent(abi::kClusterWidth), extent(abi::kClusterHeight), extent(abi::kClusterDepth)};
  const std::string reason = module_of(kernel).placed().why_refused(
      kernel.name, {launch.grid, launch.block, launch.cluster, launch.shared_bytes,
                    std::vector<std::byte>(launch.parameters.size())});
  if (!reason.empty()) refuse_launch(abi::kInvalidValue, reason);
  if (launch.shared_bytes > extent(abi::kMostDynamicSharedBytes)) {
    refuse_launch(abi::kInvalidValue,
                  formatted("it asks for {} bytes of dynamic shared memory, and may have {} until "
                            "cudaFuncAttributeMaxDynamicSharedMemorySize is raised",
                            launch.shared_bytes, extent(abi::kMostDynamicSharedBytes)));
  }
  if (launch.cluster && launch.cluster->count() > largest_cluster())
    refuse_launch(abi::kInvalidClusterSize,
                  "a cluster of more than 8 blocks needs cudaFuncAttributeNonPortableClusterSizeAllowed");
  const std::uint64_t resident =
      device::attribute(device::kMultiprocessors) *
      device::resident_blocks(launch.block.count(), resources.shared_bytes + launch.shared_bytes);
  if (launch.is_cooperative && launch.grid.count() > resident)
    refuse_launch(
        abi::kCooperativeLaunchTooLarge,
        formatted("it is cooperative and has {} blocks, and {} fit at once", launch.grid.count(), resident));
}

void* Loader::add(std::function<Code()> unpack) {
  Library& library = all_.emplace_back(memory_, std::move(unpack));
  return library.handle = libraries_.add(&library);
}

void* Loader::load(const void* image) {
  if (image == nullptr) refuse(abi::kInvalidValue, "the image is null");
  if (!is_wrapper(image)) return add(unpacking_copy(std::string(images_at(image)[0])));
  return add([parts = images_at(image)] { return code_in(parts, device::kCapability); });
}

void* Loader::load_file(const char* path) {
  if (path == nullptr || !is_file(path)) throw CudaError{abi::kFileNotFound};
  return add(unpacking_copy(read_file(path)));
}

Loader::Function* Loader::look_up(Library& library, const std::string& name) {
  if (const auto known = library.functions.find(name); known != library.functions.end())
    return &known->second;
  if (!library.module.has_kernel(name)) return nullptr;
  return &(library.functions[name] = describe_function(library.module, name));
}

void* Loader::find_function(void* module, const char* name) {
  Library& library = *libraries_.at(module);
  if (name == nullptr || look_up(library, name) == nullptr) throw CudaError{abi::kNotFound};
  void*& handle = library.handles[name];
  if (handle == nullptr) name_twin(module, handle = new_handle(), name);
  return handle;
}

Loader::Function& Loader::function(const void* handle) {
  const auto twin = twins_.find(handle);
  if (twin == twins_.end())
    refuse(abi::kInvalidFunction, "{:#x} is not a kernel", reinterpret_cast<Address>(handle));
  Function* function = look_up(*twin->second.library, twin->second.name);
  if (function == nullptr)
    refuse(abi::kInvalidFunction, "the program's PTX has no kernel {:.300}",
           check::plain_name(twin->second.name));
  return *function;
}

void* Loader::module_of_function(const void* handle) {
  function(handle);
  return twins_.at(handle).library->handle;
}

Range Loader::find_variable(void* module, const char* name) {
  const std::optional<Range> range =
      name == nullptr ? std::nullopt : libraries_.at(module)->module.variable(name);
  if (!range) throw CudaError{abi::kNotFound};
  return *range;
}

Range Loader::variable(const void* twin) {
  const auto found = twins_.find(twin);
  const std::optional<Range> range =
      found == twins_.end() ? std::nullopt : found->second.library->module.variable(found->second.name);
  if (range) return *range;
  // The program has only the address of a managed one.
  const Allocation* managed = memory_.find(reinterpret_cast<Address>(twin));
  if (managed == nullptr || !managed->is_variable || !managed->is_on_host())
    refuse(abi::kInvalidSymbol,
           "the symbol is no __device__ or __constant__ variable; pass the variable itself, and not its name "
           "or address");
  return {managed->address, managed->bytes.size()};
}

void Loader::name_pointer(void* module, Address* pointer, const char* name) {
  libraries_.at(module)->managed_pointers.emplace_back(pointer, name);
}

void Loader::initialize(void* module) {
  for (const auto& [pointer, name] : libraries_.at(module)->managed_pointers)
    *pointer = find_variable(module, name.c_str()).address;
}

void Loader::reset_variables() {
  for (Library& library : all_) library.module.reset();
}

}  // namespace surefuse::intercept
