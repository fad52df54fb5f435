// A contiguous, row-major tensor in host memory: what the reference, the files and the command exchange.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/dtype.h"

namespace surefuse::reference {

using Extents = std::vector<std::int64_t>;

struct HostTensor {
  DType dtype = DType::F32;
  Extents shape;  // empty for a scalar
  std::vector<std::byte> bytes;

  static HostTensor zeros(DType dtype, Extents shape);
  /// Filled with NaN, or an unlikely pattern for integers, so that an element left unwritten shows.
  static HostTensor poisoned(DType dtype, Extents shape);
  /// Converts each value as `graph::Literal::of_real` does.
  static HostTensor of(DType dtype, Extents shape, const std::vector<double>& values);

  std::int64_t size() const { return static_cast<std::int64_t>(bytes.size()) / size_of(dtype); }
  std::string_view characters() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
  graph::Literal at(std::int64_t position) const;
  void set(std::int64_t position, graph::Literal value);

  bool operator==(const HostTensor&) const = default;
};

/// The coordinates of the element at a row-major position.
Extents coordinates_of(std::int64_t position, std::span<const std::int64_t> shape);

/// "f32[4, 8]"
std::string spell_type(DType dtype, std::span<const std::int64_t> shape);

/// From one float dtype to another, rounding to nearest even.
HostTensor convert_floats(const HostTensor& tensor, DType dtype);

}  // namespace surefuse::reference
