// The event that the checks observe: a thread's access to some bytes of one object.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "sim/checks/clock.h"
#include "sim/geometry.h"
#include "sim/program.h"

namespace surefuse::sim {

struct Object;

/// What findings say of an object. It outlives the block or the thread that owns the object.
struct Label {
  uint32_t id = 0;
  std::string name;
  Space space = Space::Global;
  bool writable = true;
  bool is_result = false;  ///< Someone will look at it after the launch.
  std::optional<size_t> buffer;
  Allocation* allocation = nullptr;
};

/// Names the read that made a value undefined, and perhaps which of its bits are; 0 for a defined value.
using Origin = uint32_t;

enum class Action : uint8_t { Read, Write, Update };

/// The hardware's path for an access. The others see a generic write only after a proxy fence.
enum class Proxy : uint8_t { Generic, Async, TensorMap };

/// What all the lanes of one instruction have in common.
struct Access {
  Warp& warp;
  Pc pc;
  Action action;
  Space space;
  uint32_t size;
  uint32_t alignment = size;
  Order order = Order::Weak;
  Scope scope = Scope::Grid;
  bool observes = false;  ///< It is not weak, and the thread uses the value that it reads.
  Channel channel = Channel::Thread;
  Proxy proxy = Proxy::Generic;
  bool ends_mbarrier = false;
};

/// Where one lane's access fell.
struct Place {
  Object* object = nullptr;
  int64_t offset = 0;
};

/// The bytes that an access moves.
struct Payload {
  static constexpr uint32_t kCapacity = 32;

  alignas(8) std::array<std::byte, kCapacity> bytes;
  bool any_undefined = false;
  std::array<Origin, kCapacity> origins;  ///< Meaningful only with `any_undefined`.

  Origin origin(uint32_t begin, uint32_t size) const {
    for (uint32_t i = begin; any_undefined && i < begin + size; ++i) {
      if (origins[i] != 0) return origins[i];
    }
    return 0;
  }

  void set_origin(uint32_t begin, uint32_t size, Origin origin) {
    if (origin == 0) return;
    if (!any_undefined) origins.fill(0);
    any_undefined = true;
    for (uint32_t i = begin; i < begin + size; ++i) origins[i] = origin;
  }
};

}  // namespace surefuse::sim
