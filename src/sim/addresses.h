// Every object lies alone in the middle of a vast slot of the address space. So an address says which object
// it came from, however far it has overrun, and registers need carry nothing but their values.
#pragma once

#include <cstdint>

namespace surefuse::sim {

struct SlotLayout {
  int bits;

  constexpr uint64_t slot_of(uint64_t address) const { return address >> bits; }

  /// Objects are staggered, so that no power of two leads from one to the next.
  constexpr uint64_t base_of(uint64_t slot) const {
    return (slot << bits) + (uint64_t{1} << (bits - 1)) + slot % 64 * 3072;
  }
};

/// Generic addresses. Global, constant and kernel-parameter addresses are generic already.
inline constexpr SlotLayout kGlobalLayout{40};
inline constexpr SlotLayout kSharedLayout{20};
inline constexpr SlotLayout kLocalLayout{24};

// Slot 0 of the global and the local layout is empty, and catches null pointers.
inline constexpr uint64_t kSharedWindowSlot = 1;
inline constexpr uint64_t kLocalWindowSlot = 2;
inline constexpr uint64_t kFirstGlobalSlot = 3;
inline constexpr uint64_t kSharedWindow = kSharedWindowSlot << kGlobalLayout.bits;
inline constexpr uint64_t kLocalWindow = kLocalWindowSlot << kGlobalLayout.bits;

/// A shared address has 31 bits: the block's rank in its cluster, then the slot, then the offset.
inline constexpr int kRankShift = 27;
inline constexpr uint64_t kWithinBlock = (uint64_t{1} << kRankShift) - 1;
inline constexpr uint64_t kDynamicSharedSlot = 0;
inline constexpr uint64_t kFirstSharedSlot = 1;
inline constexpr uint64_t kSharedSlots = uint64_t{1} << (kRankShift - kSharedLayout.bits);

/// A matrix descriptor keeps only the low 18 bits of a shared address, so those alone must tell apart the
/// arrays that could hold a matrix. Within that range, dynamic shared memory starts where it would on a GPU,
/// and such arrays go down from the top, with gaps between them.
inline constexpr uint64_t kDescriptorRange = uint64_t{1} << 18;
inline constexpr uint64_t kSmallestMatrixBytes = 128;
inline constexpr uint64_t kSharedArrayAlignment = 1024;
/// The system's share, which comes first on a GPU.
inline constexpr uint64_t kReservedSharedBytes = 1024;

constexpr uint64_t shared_base(uint64_t slot, uint64_t start) {
  return (slot << kSharedLayout.bits) + 2 * kDescriptorRange + start;
}

inline constexpr uint64_t kLocalBytesPerThread = 512 * 1024;
inline constexpr uint64_t kFirstLocalSlot = 1;
inline constexpr uint64_t kLocalSlots = uint64_t{1} << (kGlobalLayout.bits - kLocalLayout.bits);

/// Newer LLVM keeps the address of a kernel's parameter in 32 bits. Those lie in the empty local slot, in
/// slots of their own that are numbered as the global ones are.
inline constexpr SlotLayout kShortParameterLayout{17};
inline constexpr uint64_t kShortParameterSlots = uint64_t{1}
                                                 << (kLocalLayout.bits - kShortParameterLayout.bits);

constexpr uint64_t short_parameter_address(uint64_t slot) {
  return (2 * slot + 1) << (kShortParameterLayout.bits - 1);
}

/// A kernel's parameters are global objects, and a function's are local ones.
constexpr uint64_t generic_from_parameter(uint64_t address) {
  const uint64_t slot = kShortParameterLayout.slot_of(address);
  if (slot >= kFirstGlobalSlot && slot < kShortParameterSlots)
    return kGlobalLayout.base_of(slot) + address - short_parameter_address(slot);
  return address < kSharedWindow ? address + kLocalWindow : address;
}

/// Functions have addresses in the empty slot, where no load can reach them.
inline constexpr uint64_t kFirstFunctionAddress = 4096;

}  // namespace surefuse::sim
