// The memory of a whole program. It outlives a launch, and kernels see it at the program's own addresses, so
// a pointer that one launch stores serves the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sim/simulator.h"
#include "support/texture.h"

namespace surefuse::sim {

enum class ByteState : uint8_t {
  Undefined,
  Tainted,  ///< A kernel stored an undefined value there, which is no fault until something uses it.
  Given,
  Written,
};

constexpr bool is_defined(ByteState state) { return state >= ByteState::Given; }

/// Addresses from here on are never the simulator's own, nor the host's.
inline constexpr uint64_t kFirstFreeAddress = uint64_t{1} << 56;

struct Allocation {
  std::string name;
  uint64_t address = 0;
  std::span<std::byte> bytes;
  /// Empty where the host can write unseen. Storing an undefined value there is a finding at once.
  std::span<ByteState> states;
  /// Where the tainted bytes came from: the finding to report if one is used.
  std::optional<Finding> taint;
  bool is_constant = false;
  bool is_freed = false;  ///< It then has no bytes.
};

class GlobalMemory {
 public:
  /// The allocation that an address came from, even if it has overrun. It must last as long as the launch.
  virtual Allocation* find(uint64_t address) = 0;
  /// A texture or a surface, whose `memory` is the address of its first texel.
  virtual const Texture* find_texture(uint64_t handle) = 0;
  /// For `malloc` in a kernel. Returns 0 if there is no room.
  virtual uint64_t allocate_in_heap(uint64_t size) = 0;

 protected:
  ~GlobalMemory() = default;
};

}  // namespace surefuse::sim
