#include "check/map_argument.h"

#include <algorithm>
#include <vector>

#include "support/error.h"
#include "support/integers.h"
#include "support/layout.h"
#include "support/numbers.h"

namespace surefuse::check {
namespace {

using reference::Extents;
using sim::TensorMap;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t begin = 0; begin <= text.size(); begin += pieces.back().size() + 1)
    pieces.push_back(text.substr(begin, text.find(separator, begin) - begin));
  return pieces;
}

std::vector<std::string_view> fields_of(const std::string& word) {
  std::vector<std::string_view> fields = split(std::string_view(word).substr(kMapPrefix.size()), ':');
  if (fields.size() < 2) fail("'{}' needs a tensor and a box, as in map:x:128x64:swizzle=128", word);
  return fields;
}

Extents numbers_in(const std::string& word, std::string_view text) {
  Extents numbers;
  for (const std::string_view piece : split(text, 'x')) {
    const auto number = parse_number<std::int64_t>(piece);
    if (!number || *number < 0) fail("in '{}', '{}' must be whole numbers, as in 128x64", word, text);
    numbers.push_back(*number);
  }
  return numbers;
}

TensorMap::Element element_of(DType dtype) {
  using Element = TensorMap::Element;
  switch (dtype) {
    case DType::F16: return Element::F16;
    case DType::BF16: return Element::BF16;
    case DType::F32: return Element::F32;
    case DType::F64: return Element::F64;
    case DType::I32: return Element::S32;
    case DType::I64: return Element::S64;
    default: return size_of(dtype) == 1 ? Element::U8 : Element::U16;
  }
}

}  // namespace

std::string tensor_of_map(const std::string& word) { return std::string(fields_of(word)[0]); }

sim::TensorMap parse_map(const std::string& word, const reference::HostTensor& tensor) {
  const std::vector<std::string_view> fields = fields_of(word);
  const Extents box = numbers_in(word, fields[1]);
  Extents shape = tensor.shape;
  Extents strides;
  TensorMap map{.element = element_of(tensor.dtype)};
  constexpr std::string_view kSwizzles[] = {"swizzle=0", "swizzle=32", "swizzle=64", "swizzle=128"};
  for (const std::string_view option : std::span(fields).subspan(2)) {
    const std::string_view value = option.substr(option.find('=') + 1);
    if (const auto* swizzle = std::find(kSwizzles, std::end(kSwizzles), option);
        swizzle != std::end(kSwizzles)) {
      map.swizzle = static_cast<TensorMap::Swizzle>(swizzle - kSwizzles);
    } else if (option == "fill=nan") {
      map.fill = TensorMap::Fill::NaN;
    } else if (option.starts_with("shape=")) {
      shape = numbers_in(word, value);
    } else if (option.starts_with("strides=")) {
      strides = numbers_in(word, value);
    } else {
      fail("in '{}', '{}' is none of swizzle=32, swizzle=64, swizzle=128, fill=nan, shape= and strides=",
           word, option);
    }
  }
  if (strides.empty()) strides = contiguous_strides(shape);
  if (box.size() != shape.size() || strides.size() != shape.size() || strides.back() != 1) {
    fail("'{}' needs a box and strides for each of the {} axes of its shape, and a last stride of 1", word,
         shape.size());
  }
  map.rank = static_cast<std::uint32_t>(shape.size());
  for (std::size_t axis = 0; axis < std::min(map.rank, TensorMap::kMostAxes); ++axis) {
    const std::size_t given = shape.size() - 1 - axis;
    map.extents[axis] = shape[given];
    map.box[axis] = static_cast<std::uint32_t>(std::min<std::int64_t>(box[given], UINT32_MAX));
    if (axis > 0) map.strides[axis - 1] = checked_mul(strides[given], size_of(tensor.dtype));
  }
  if (const std::string reason = why_invalid(map); !reason.empty())
    fail("the driver would refuse the tensor map '{}': {}", word, reason);
  return map;
}

}  // namespace surefuse::check
