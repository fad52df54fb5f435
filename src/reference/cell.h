// What the reference knows about one element: the ideal value, and the values that a correct kernel may hold.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "graph/dtype.h"

namespace surefuse::reference {

/// A value's place among those of its dtype. An integer is its own key. Neighbouring floats have neighbouring
/// keys: +0 is 0, -0 is -1, and the NaNs lie beyond the infinities.
using Key = std::int64_t;

constexpr Key kNegativeZero = -1;

struct Cell {
  Key ideal = 0;  // always one of the allowed values

  // The allowed numbers; none if `low > high`.
  Key low = 1;
  Key high = 0;
  bool ends_only = false;  // a choice between two: nothing in between is allowed

  bool nan = false;  // a NaN is allowed

  bool has_number() const { return low <= high; }
  bool is_certain() const { return nan ? !has_number() : low == high; }
  bool is_discrete() const { return ends_only || low >= high; }
  /// How many steps lie between the ends, if there is a number.
  std::uint64_t width() const { return static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low); }
  bool allows_number(Key key) const {
    return ends_only ? key == low || key == high : low <= key && key <= high;
  }

  /// Also allows all that `other` does, and all that lies between the two.
  void span(const Cell& other) {
    nan |= other.nan;
    ends_only = false;
    if (!other.has_number()) return;
    const bool had_number = has_number();
    low = had_number ? std::min(low, other.low) : other.low;
    high = had_number ? std::max(high, other.high) : other.high;
  }

  /// Also allows all that `other` does; and what lies between, unless that makes just two numbers.
  void include(const Cell& other) {
    const Cell before = *this;
    span(other);
    const auto at_ends = [&](const Cell& part) {
      return !part.has_number() || (part.is_discrete() && (part.low == low || part.low == high) &&
                                    (part.high == low || part.high == high));
    };
    ends_only = low < high && at_ends(before) && at_ends(other);
  }
};

/// The type in which arithmetic on `Real` is carried out.
template <class Real>
using Wide = std::conditional_t<sizeof(Real) == 4, double, long double>;

template <class Real>
using SignedBits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;

template <class Real>
Key key_of(Real value) {
  const auto bits = std::bit_cast<SignedBits<Real>>(value);
  return bits ^ ((bits >> (8 * sizeof(Real) - 1)) & std::numeric_limits<SignedBits<Real>>::max());
}

template <class Real>
Real real_of(Key key) {
  return std::bit_cast<Real>(
      static_cast<SignedBits<Real>>(key ^ ((key >> 63) & std::numeric_limits<SignedBits<Real>>::max())));
}

template <class Real>
Cell exactly(Real value) {
  const Key key = key_of(value);
  return std::isnan(value) ? Cell{.ideal = key, .nan = true} : Cell{key, key, key};
}

/// The least and the greatest magnitude of a cell that has a number.
template <class Real>
std::pair<Wide<Real>, Wide<Real>> magnitude_range(const Cell& cell) {
  const Key least = std::max({cell.low, ~cell.high, Key{0}});  // `~` negates a float's key
  return {real_of<Real>(least), real_of<Real>(std::max(~cell.low, cell.high))};
}

template <class Word>
Word load_word(const std::byte* data, std::int64_t position) {
  Word word;
  std::memcpy(&word, data + position * sizeof(Word), sizeof(Word));
  return word;
}

inline std::uint64_t load_bits(const std::byte* data, int bytes, std::int64_t position) {
  if (bytes == 4) return load_word<std::uint32_t>(data, position);
  if (bytes == 2) return load_word<std::uint16_t>(data, position);
  if (bytes == 8) return load_word<std::uint64_t>(data, position);
  return load_word<std::uint8_t>(data, position);
}

inline void store_bits(std::byte* data, int bytes, std::int64_t position, std::uint64_t bits) {
  // Each size is spelled out so that it becomes one move.
  if (bytes == 4) {
    std::memcpy(data + position * 4, &bits, 4);
  } else if (bytes == 2) {
    std::memcpy(data + position * 2, &bits, 2);
  } else if (bytes == 8) {
    std::memcpy(data + position * 8, &bits, 8);
  } else {
    data[position] = static_cast<std::byte>(bits);
  }
}

/// Converts between one dtype's bits, keys and numbers.
class Coding {
 public:
  explicit Coding(DType dtype);

  DType dtype() const { return dtype_; }
  int bytes() const { return bytes_; }
  /// For a float that has them, these are the infinities.
  Key lowest() const { return lowest_; }
  Key highest() const { return highest_; }

  /// Ignores the bits above the dtype's own, so an integer wraps.
  Key key(std::uint64_t bits) const {
    const int unused = 64 - 8 * bytes_;
    return flip(lowest_ < 0 ? static_cast<Key>(bits << unused) >> unused : static_cast<Key>(bits & 0xff));
  }
  graph::Literal literal(Key key) const {
    return {dtype_, static_cast<std::uint64_t>(flip(key)) & (~std::uint64_t{0} >> (64 - 8 * bytes_))};
  }

  Key load(const std::byte* data, std::int64_t position) const {
    return key(load_bits(data, bytes_, position));
  }
  void store(std::byte* data, std::int64_t position, Key key) const {
    store_bits(data, bytes_, position, flip(key));
  }

  double real(Key key) const {
    if (dtype_ == DType::F32) return real_of<float>(key);
    if (dtype_ == DType::BF16) return std::bit_cast<float>(static_cast<std::uint32_t>(flip(key)) << 16);
    return literal(key).real();
  }
  /// Converts as `Op::Cast` does.
  Key nearest(double value) const;

  bool is_nan(Key key) const { return magnitude_bits_ != 0 && (key < lowest_ || key > highest_); }
  /// Floats only.
  Key nan() const { return magnitude_bits_; }

  Cell exactly(Key key) const { return is_nan(key) ? Cell{.ideal = key, .nan = true} : Cell{key, key, key}; }
  Cell anything(Key ideal) const { return {ideal, lowest_, highest_, false, magnitude_bits_ != 0}; }
  bool allows(const Cell& cell, Key key) const { return is_nan(key) ? cell.nan : cell.allows_number(key); }

 private:
  /// From a float's sign-extended bits to its key, and back.
  Key flip(Key word) const { return word ^ ((word >> 63) & magnitude_bits_); }

  DType dtype_;
  int bytes_;
  Key magnitude_bits_ = 0;  // none for an integer
  Key lowest_ = 0;
  Key highest_ = 1;
};

}  // namespace surefuse::reference
