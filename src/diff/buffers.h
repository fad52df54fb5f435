// Compares two buffers piece by piece, so that their size does not matter.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/json_fwd.h"
#include "graph/dtype.h"

namespace surefuse::diff {

struct BufferType {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
};

struct BufferDifference {
  std::int64_t length_a = 0;
  std::int64_t length_b = 0;

  // Within the length that both have.
  std::int64_t bytes = 0;
  std::int64_t first_offset = 0;
  std::uint8_t first_a = 0;
  std::uint8_t first_b = 0;

  struct Elements {
    std::int64_t count = 0;
    std::vector<std::int64_t> first_index;
    graph::Literal first_a;
    graph::Literal first_b;
    std::uint64_t largest_ulps = 0;  // between two numbers; for integers, their difference
    std::int64_t with_nan = 0;       // how many have a NaN on a side
  };
  std::optional<Elements> elements;  // if the type is known and some differ

  bool is_equal() const { return bytes == 0 && length_a == length_b; }
};

BufferDifference compare_buffers(std::string_view a, std::string_view b,
                                 const std::optional<BufferType>& type);

/// Throws an `Error` if a file cannot be read.
BufferDifference compare_files(const std::string& a, const std::string& b,
                               const std::optional<BufferType>& type);

/// "ok", or how they differ.
std::string describe(const BufferDifference& difference);
void add_to_json(files::Json& object, const BufferDifference& difference);

}  // namespace surefuse::diff
