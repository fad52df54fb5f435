// Values of which only some bits are undefined, such as a structure with padding or with bit fields. They are
// rare, so each has an `Origin` of its own, and registers and memory need no masks.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "sim/access.h"

namespace surefuse::sim {

class Parts {
 public:
  /// The origin of a value of `width` bits, of which `bits` are undefined because of `cause`.
  Origin part(Origin cause, uint64_t bits, uint32_t width);

  /// The same cause, with every bit undefined.
  Origin whole(Origin origin) const { return origin < kFirst ? origin : parts_[origin - kFirst].first; }
  uint64_t undefined_bits(Origin origin) const;

  /// Between a value of `size` bytes and its bytes in a payload.
  void split(Origin origin, Payload& payload, uint32_t offset, uint32_t size);
  Origin join(const Payload& payload, uint32_t offset, uint32_t size, bool with_sign);

 private:
  static constexpr Origin kFirst = Origin{1} << 31;

  std::vector<std::pair<Origin, uint64_t>> parts_;
  std::map<std::pair<Origin, uint64_t>, Origin> known_;
};

}  // namespace surefuse::sim
