#include "sim/checks/parts.h"

namespace surefuse::sim {
namespace {

// Past this many, a new part counts as wholly undefined.
constexpr size_t kManyParts = size_t{1} << 22;

}  // namespace

Origin Parts::part(Origin cause, uint64_t bits, uint32_t width) {
  const std::pair<Origin, uint64_t> key(whole(cause), bits & low_bits(width));
  if (key.second == 0) return 0;
  if (key.second == low_bits(width)) return key.first;
  if (const auto entry = known_.find(key); entry != known_.end()) return entry->second;
  if (parts_.size() == kManyParts) return key.first;
  parts_.push_back(key);
  return known_[key] = kFirst + static_cast<Origin>(parts_.size() - 1);
}

uint64_t Parts::undefined_bits(Origin origin) const {
  if (origin == 0) return 0;
  return origin < kFirst ? ~uint64_t{0} : parts_[origin - kFirst].second;
}

void Parts::split(Origin origin, Payload& payload, uint32_t offset, uint32_t size) {
  if (origin < kFirst) return payload.set_origin(offset, size, origin);
  for (uint32_t i = 0; i < size; ++i)
    payload.set_origin(offset + i, 1, part(origin, undefined_bits(origin) >> 8 * i, 8));
}

Origin Parts::join(const Payload& payload, uint32_t offset, uint32_t size, bool with_sign) {
  const Origin cause = payload.origin(offset, size);
  if (cause == 0) return 0;
  uint64_t bits = 0;
  for (uint32_t i = 0; i < size; ++i) bits |= (undefined_bits(payload.origins[offset + i]) & 0xff) << 8 * i;
  // A load may fill a wider register, but a byte that is extended with zeros leaves the rest of it defined.
  return part(cause, extend(bits, 8 * size, with_sign), size < 4 || with_sign ? 64 : 8 * size);
}

}  // namespace surefuse::sim
