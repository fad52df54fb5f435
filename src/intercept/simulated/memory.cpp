#include "intercept/simulated/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "intercept/simulated/device.h"
#include "intercept/simulated/invalid_call.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

// Device memory starts in the middle of a slot. The program's own allocations have their slots' numbers.
constexpr std::uint64_t kSlotBytes = std::uint64_t{1} << 38;
constexpr std::uint64_t kSlots = std::uint64_t{1} << 24;
constexpr Address kOwnSlots = sim::kFirstFreeAddress;
constexpr Address kOtherSlots = kOwnSlots + kSlots * kSlotBytes;
/// On each side of one on the host.
constexpr std::uint64_t kGuardBytes = std::uint64_t{1} << 20;

/// By `Allocation::Kind`.
constexpr std::string_view kNouns[] = {
    "allocation",        "array",           "variable", "kernel's allocation", "managed allocation",
    "pinned allocation", "registered range"};

/// The pages are given up, but not their addresses.
void* reserve(void* address, std::uint64_t size) {
  return mmap(address, size, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

void place_on_host(Allocation& allocation, std::uint64_t size) {
  void* start = reserve(nullptr, size + 2 * kGuardBytes);
  if (start == MAP_FAILED) throw std::bad_alloc();
  std::byte* data = static_cast<std::byte*>(start) + kGuardBytes;
  if (mprotect(data, size, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  allocation.claim = {reinterpret_cast<Address>(start), size + 2 * kGuardBytes};
  allocation.address = reinterpret_cast<Address>(data);
  allocation.bytes = {data, size};
}

void place_in_slot(Allocation& allocation, Address slot, std::uint64_t size) {
  allocation.claim = {slot, kSlotBytes};
  allocation.address = slot + kSlotBytes / 2;
  allocation.own_bytes = Zeroed<std::byte>(size);
  allocation.bytes = allocation.own_bytes.span();
  allocation.own_states = Zeroed<sim::ByteState>(size);
  allocation.states = allocation.own_states.span();
}

}  // namespace

void show_unwritten(std::byte* bytes, std::span<const sim::ByteState> states) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (states[i] == sim::ByteState::Undefined) bytes[i] = std::byte{0xff};
  }
}

Allocation& Memory::add(Allocation allocation) {
  const Address key = allocation.claim.address;
  return allocations_[key] = std::move(allocation);
}

Allocation& Memory::allocate(Kind kind, std::uint64_t size, std::string name) {
  if (size > free_bytes()) throw CudaError{abi::kOutOfMemory};
  const bool is_variable = !name.empty();
  const bool is_own = !is_variable && kind != Kind::Heap;
  const std::uint64_t number = is_own ? ++count_ : ++other_count_;
  if (number >= kSlots) fail("the simulator allows a program {} allocations in all", kSlots);
  Allocation allocation{
      {is_variable ? std::move(name) : formatted("{} {}", kNouns[static_cast<int>(kind)], number)},
      kind,
      is_variable};
  try {
    if (allocation.is_on_host()) {
      place_on_host(allocation, size);
    } else {
      place_in_slot(allocation, (is_own ? kOwnSlots : kOtherSlots) + number * kSlotBytes, size);
    }
  } catch (const std::bad_alloc&) {
    throw CudaError{abi::kOutOfMemory};
  }
  used_bytes_ += size;
  return add(std::move(allocation));
}

std::uint64_t Memory::allocate_in_heap(std::uint64_t size) {
  if (size > std::min(heap_limit - std::min(heap_bytes_, heap_limit), free_bytes())) return 0;
  heap_bytes_ += size;
  return allocate(Kind::Heap, size).address;
}

void Memory::register_host_memory(Range range) {
  if (range.address == 0 || range.size == 0)
    refuse(abi::kInvalidValue, "the range to register is null or empty");
  const auto next = allocations_.lower_bound(range.address);
  if (find(range.address) != nullptr ||
      (next != allocations_.end() && next->first - range.address < range.size))
    throw CudaError{abi::kAlreadyRegistered};
  add({{formatted("registered range {}", ++count_),
        range.address,
        {reinterpret_cast<std::byte*>(range.address), range.size}},
       Kind::Registered,
       false,
       range});
}

Allocation& Memory::to_release(Address address, std::initializer_list<Kind> kinds) {
  Allocation* allocation = find(address);
  if (allocation == nullptr) refuse(abi::kInvalidValue, "{:#x} is in no allocation", address);
  if (allocation->is_freed) refuse(abi::kInvalidValue, "{} has been freed already", allocation->name);
  if (address != allocation->address)
    refuse(abi::kInvalidValue, "the pointer is at offset {} of {}, and not at its start",
           static_cast<std::int64_t>(address - allocation->address), allocation->name);
  if (allocation->is_variable || std::ranges::count(kinds, allocation->kind) == 0)
    refuse(abi::kInvalidValue, "{} is not for this call to free", allocation->name);
  return *allocation;
}

void Memory::release(Allocation& allocation) {
  if (allocation.kind != Kind::Registered) used_bytes_ -= allocation.bytes.size();
  if (allocation.kind == Kind::Heap) heap_bytes_ -= allocation.bytes.size();
  if (allocation.kind != Kind::Managed && allocation.kind != Kind::Pinned) {
    const Address key = allocation.claim.address;
    allocations_.erase(key);
    return;
  }
  if (!allocation.bytes.empty()) reserve(allocation.bytes.data(), allocation.bytes.size());
  allocation.bytes = {};
  allocation.is_freed = true;
}

std::uint64_t Memory::free_bytes() const { return device::kMemoryBytes - used_bytes_; }

Allocation* Memory::find(std::uint64_t address) {
  if (auto next = allocations_.upper_bound(address); next != allocations_.begin()) {
    Allocation& allocation = (--next)->second;
    if (address - allocation.claim.address < allocation.claim.size) return &allocation;
  }
  // Nothing is kept of one that was freed on the device, until a pointer leads there.
  const bool is_own = address < kOtherSlots;
  const std::uint64_t number = (address - (is_own ? kOwnSlots : kOtherSlots)) / kSlotBytes;
  if (address < kOwnSlots || number == 0 || number > (is_own ? count_ : other_count_)) return nullptr;
  Allocation freed{
      {formatted("{} {}", kNouns[static_cast<int>(is_own ? Kind::Device : Kind::Heap)], number)}};
  place_in_slot(freed, address / kSlotBytes * kSlotBytes, 0);
  freed.is_freed = true;
  return &add(std::move(freed));
}

const Image& Memory::image_of(Address array) {
  const Allocation* allocation = find(array);
  if (allocation == nullptr || allocation->address != array || !allocation->image)
    refuse(abi::kInvalidHandle, "the array was never created, or has been freed");
  return *allocation->image;
}

std::vector<Allocation*> Memory::owned_by_program() {
  std::vector<Allocation*> owned;
  for (auto& [start, allocation] : allocations_) {
    if (!allocation.is_freed && !allocation.is_variable) owned.push_back(&allocation);
  }
  return owned;
}

Allocation* Memory::holder_of(Range range, std::string_view role) {
  Allocation* allocation = find(range.address);
  if (allocation == nullptr) {
    if (range.address == 0 || range.address >= kOwnSlots)
      refuse(abi::kInvalidValue, "the {} is at {:#x}, where no memory is", role, range.address);
    return nullptr;
  }
  const std::uint64_t offset = range.address - allocation->address;
  const std::uint64_t size = allocation->bytes.size();
  if (offset <= size && range.size <= size - offset) return allocation;
  throw InvalidCall{{abi::kInvalidValue},
                    formatted("the {} is {} at offset {} of {}, which has {}", role,
                              counted(range.size, "byte"), static_cast<std::int64_t>(offset),
                              allocation->name, allocation->is_freed ? "been freed" : counted(size, "byte")),
                    sim::FindingKind::OutOfBounds};
}

}  // namespace surefuse::intercept
