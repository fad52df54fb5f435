// Sets of a warp's lanes, and the values that they hold.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace surefuse::sim {

inline constexpr int kWarpSize = 32;

using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

constexpr Mask bit(int lane) { return Mask{1} << lane; }
constexpr bool has(Mask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

/// `for (int lane : Lanes{mask})`, lowest first.
struct Lanes {
  Mask mask;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  int operator*() const { return first_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Lanes&) const = default;
};

template <class T>
using PerLane = std::array<T, kWarpSize>;

/// One register of a whole warp. A narrow value lies in the low bits, and its readers ignore the rest.
struct alignas(64) Register : PerLane<uint64_t> {};

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else {
    return static_cast<T>(bits);
  }
}

/// Signed values are extended, as a load or a conversion into a wider register needs.
template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(
        static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value));
  }
}

constexpr uint64_t low_bits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// The low `count` bits, from 1 to 64, as a signed or an unsigned number.
constexpr uint64_t extend(uint64_t bits, uint32_t count, bool with_sign) {
  const uint32_t spare = 64 - count;
  return with_sign ? static_cast<uint64_t>(static_cast<int64_t>(bits << spare) >> spare)
                   : bits & low_bits(count);
}

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace surefuse::sim
