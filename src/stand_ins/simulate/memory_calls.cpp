// Calls that allocate and free memory, and ask about it.
#include "intercept/simulated/device.h"
#include "stand_ins/simulate/runtime_abi.h"
#include "stand_ins/simulate/stand_in.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

using Kind = Memory::Kind;
using std::size_t;

constexpr size_t kPitchGranule = 512;
void* const kPool = reinterpret_cast<void*>(0xb0);

void allocate(StandIn& s, Kind kind, Address* result, size_t size) {
  Address& address = out(result) = 0;
  if (size != 0) address = s.gpu.memory.allocate(kind, size).address;
}

size_t allocate_rows(StandIn& s, Address* address, abi::Extent extent) {
  const size_t pitch = (extent.width + kPitchGranule - 1) / kPitchGranule * kPitchGranule;
  if (static_cast<double>(extent.width) * extent.height * extent.depth > device::kMemoryBytes)
    throw CudaError{abi::kOutOfMemory};
  allocate(s, Kind::Device, address, pitch * extent.height * extent.depth);
  return pitch;
}

void allocate_volume(StandIn& s, abi::PitchedPointer& pointer, abi::Extent extent) {
  pointer = {.width = extent.width, .height = extent.height};
  pointer.pitch = allocate_rows(s, &pointer.address, extent);
}

void release(StandIn& s, Address address, std::initializer_list<Kind> kinds) {
  if (address == 0) return;
  Allocation& allocation = s.gpu.memory.to_release(address, kinds);
  s.queues.finish_all();
  s.gpu.release(allocation);
}

/// It races with other streams as a write does. What a graph allocates is kept, for each of its launches.
void release_in_stream(StandIn& s, Address address, Stream stream) {
  if (address == 0) return;
  Allocation& allocation = s.gpu.memory.to_release(address, {Kind::Device, Kind::Managed});
  if (s.queues.at(stream).capture != nullptr) return;
  s.queues.submit(stream, [&] {
    const sim::AccessRange all{0, std::ssize(allocation.bytes)};
    if (auto race = s.gpu.streams.add(allocation, {s.call(), true, false, {all}}))
      s.gpu.reporter.report(std::move(*race));
    s.gpu.release(allocation);
  });
}

const Allocation* live_at(StandIn& s, Address address) {
  const Allocation* allocation = s.gpu.memory.find(address);
  return allocation != nullptr && address - allocation->address < allocation->bytes.size() ? allocation
                                                                                           : nullptr;
}

/// Programs ask in order to learn what kind of pointer they have, so a failure is no finding.
const Allocation& known_at(StandIn& s, Address address) {
  const Allocation* allocation = live_at(s, address);
  if (allocation == nullptr) throw CudaError{abi::kInvalidValue};
  return *allocation;
}

abi::PointerAttributes describe_pointer(StandIn& s, Address address) {
  using Attributes = abi::PointerAttributes;
  const Allocation* allocation = live_at(s, address);
  if (allocation == nullptr) return {Attributes::kUnregistered, -2, 0, address};
  if (!allocation->is_on_host()) return {Attributes::kDevice, 0, address, 0};
  return {allocation->kind == Kind::Managed ? Attributes::kManaged : Attributes::kHost, 0, address, address};
}

void give_pointer_attribute(StandIn& s, void* result, int which, Address address) {
  const Allocation& allocation = known_at(s, address);
  const auto give = [&](auto value) { out(static_cast<decltype(value)*>(result)) = value; };
  const bool is_managed = allocation.kind == Kind::Managed;
  switch (which) {
    case 2: return give(allocation.is_on_host() && !is_managed ? abi::kHostMemory : abi::kDeviceMemory);
    case 3: return give(address);
    case 4: return allocation.is_on_host() ? give(address) : throw CudaError{abi::kInvalidValue};
    case 8: return give(static_cast<unsigned>(is_managed));
    case 9: return give(0);  // the device
    case 11: return give(allocation.address);
    case 12: return give(allocation.bytes.size());
    default:
      fail("the program asks cuPointerGetAttribute for attribute {}, which the simulator lacks", which);
  }
}

void give_range(Range range, Address* address, size_t* size) {
  if (address != nullptr) *address = range.address;
  if (size != nullptr) *size = range.size;
}

Range range_of(const Allocation& allocation) { return {allocation.address, allocation.bytes.size()}; }

}  // namespace

SUREFUSE_CALLS(cudaMalloc, cuMemAlloc_v2, (Address * address, size_t size),
               allocate(s, Kind::Device, address, size))
SUREFUSE_CALLS(cudaMallocAsync, cuMemAllocAsync, (Address * address, size_t size),
               allocate(s, Kind::Device, address, size))
SUREFUSE_CALLS(cudaMallocFromPoolAsync, cuMemAllocFromPoolAsync, (Address * address, size_t size),
               allocate(s, Kind::Device, address, size))
SUREFUSE_CALLS(cudaMallocManaged, cuMemAllocManaged, (Address * address, size_t size),
               allocate(s, Kind::Managed, address, size))
SUREFUSE_CALLS(cudaMallocHost, cuMemAllocHost_v2, (Address * address, size_t size),
               allocate(s, Kind::Pinned, address, size))
SUREFUSE_CALLS(cudaHostAlloc, cuMemHostAlloc, (Address * address, size_t size),
               allocate(s, Kind::Pinned, address, size))
SUREFUSE_CALLS(cudaMallocPitch, cuMemAllocPitch_v2,
               (Address * address, size_t* pitch, size_t width, size_t height),
               out(pitch) = allocate_rows(s, address, {width, height, 1}))
SUREFUSE_CALL(cudaMalloc3D, (abi::PitchedPointer * pointer, abi::Extent extent),
              allocate_volume(s, out(pointer), extent))
SUREFUSE_CALLS(cudaHostRegister, cuMemHostRegister_v2, (Address address, size_t size),
               s.gpu.memory.register_host_memory({address, size}))

SUREFUSE_CALLS(cudaFree, cuMemFree_v2, (Address address), release(s, address, {Kind::Device, Kind::Managed}))
SUREFUSE_CALLS(cudaFreeAsync, cuMemFreeAsync, (Address address, Stream stream),
               release_in_stream(s, address, stream))
SUREFUSE_CALLS(cudaFreeHost, cuMemFreeHost, (Address address), release(s, address, {Kind::Pinned}))
SUREFUSE_CALLS(cudaHostUnregister, cuMemHostUnregister, (Address address),
               release(s, address, {Kind::Registered}))
SUREFUSE_CALLS(cudaFreeArray, cuArrayDestroy, (Address array), release(s, array, {Kind::Array}))

SUREFUSE_CALLS(cudaMemGetInfo, cuMemGetInfo_v2, (size_t * free, size_t* total),
               give_range({s.gpu.memory.free_bytes(), device::kMemoryBytes}, free, total))
SUREFUSE_CALLS(cudaHostGetDevicePointer, cuMemHostGetDevicePointer_v2, (Address * on_device, Address on_host),
               known_at(s, on_host), out(on_device) = on_host)
SUREFUSE_CALL(cudaPointerGetAttributes, (abi::PointerAttributes * attributes, Address address),
              out(attributes) = describe_pointer(s, address))
SUREFUSE_CALL(cuPointerGetAttribute, (void* result, int which, Address address),
              give_pointer_attribute(s, result, which, address))
SUREFUSE_CALL(cuMemGetAddressRange_v2, (Address * base, size_t* size, Address address),
              give_range(range_of(known_at(s, address)), base, size))

SUREFUSE_CALL(cudaGetSymbolAddress, (Address * address, const void* symbol),
              out(address) = s.loader.variable(symbol).address)
SUREFUSE_CALL(cudaGetSymbolSize, (size_t * size, const void* symbol),
              out(size) = s.loader.variable(symbol).size)
SUREFUSE_CALLS(cudaLibraryGetGlobal, cuLibraryGetGlobal,
               (Address * address, size_t* size, void* library, const char* name),
               give_range(s.loader.find_variable(library, name), address, size))
SUREFUSE_CALLS(cuModuleGetGlobal_v2, cuLibraryGetManaged,
               (Address * address, size_t* size, void* module, const char* name),
               give_range(s.loader.find_variable(module, name), address, size))

// Every pool is the same one, and keeps nothing.
SUREFUSE_CALLS(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool, (void** pool), out(pool) = kPool)
SUREFUSE_CALLS(cudaDeviceGetMemPool, cuDeviceGetMemPool, (void** pool), out(pool) = kPool)
SUREFUSE_CALLS(cudaMemPoolCreate, cuMemPoolCreate, (void** pool), out(pool) = kPool)
SUREFUSE_HINT(cudaDeviceSetMemPool)
SUREFUSE_HINT(cudaMemPoolDestroy)
SUREFUSE_HINT(cuMemPoolDestroy)
SUREFUSE_HINT(cudaMemPoolSetAttribute)
SUREFUSE_HINT(cuMemPoolSetAttribute)
SUREFUSE_HINT(cudaMemPoolTrimTo)
SUREFUSE_HINT(cuMemPoolTrimTo)

SUREFUSE_HINT(cudaMemAdvise)
SUREFUSE_HINT(cudaMemAdvise_v2)
SUREFUSE_HINT(cuMemAdvise)
SUREFUSE_HINT(cuMemAdvise_v2)
SUREFUSE_HINT(cudaMemPrefetchAsync)
SUREFUSE_HINT(cudaMemPrefetchAsync_v2)
SUREFUSE_HINT(cuMemPrefetchAsync)
SUREFUSE_HINT(cuMemPrefetchAsync_v2)
SUREFUSE_HINT(cudaStreamAttachMemAsync)
SUREFUSE_HINT(cuStreamAttachMemAsync)

}  // namespace surefuse::intercept
