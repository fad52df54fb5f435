#include "diff/buffers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "files/json.h"
#include "files/verdict_json.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/files.h"
#include "support/layout.h"

namespace surefuse::diff {
namespace {

using files::Json;
using graph::Literal;

// Two pieces stay in a core's cache between the read and the comparison. A multiple of every element's size.
constexpr std::size_t kPieceBytes = 128 * 1024;

/// Neighbouring values have neighbouring numbers, and both zeros the same.
std::int64_t place_in_order(Literal value) {
  if (!graph::is_float(value.dtype)) return value.integer();
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(value.dtype) - 1);
  const auto magnitude = static_cast<std::int64_t>(value.bits & ~sign);
  return (value.bits & sign) != 0 ? -magnitude : magnitude;
}

std::uint64_t distance(Literal a, Literal b) {
  const std::int64_t x = place_in_order(a);
  const std::int64_t y = place_in_order(b);
  return static_cast<std::uint64_t>(std::max(x, y)) - static_cast<std::uint64_t>(std::min(x, y));
}

class Comparison {
 public:
  Comparison(std::int64_t length_a, std::int64_t length_b, const std::optional<BufferType>& type)
      : difference_{length_a, length_b}, type_(type) {}

  /// The next pieces, of one length.
  void add(std::string_view a, std::string_view b) {
    if (a != b) {
      add_bytes(a, b);
      if (type_) add_elements(a, b);
    }
    offset_ += std::ssize(a);
  }

  const BufferDifference& difference() const { return difference_; }

 private:
  void add_bytes(std::string_view a, std::string_view b) {
    if (difference_.bytes == 0) {
      const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin());
      difference_.first_offset = offset_ + (in_a - a.begin());
      difference_.first_a = *in_a;
      difference_.first_b = *in_b;
    }
    std::int64_t count = 0;
    for (std::size_t i = 0; i < a.size(); ++i) count += a[i] != b[i] ? 1 : 0;
    difference_.bytes += count;
  }

  void add_elements(std::string_view a, std::string_view b) {
    const int size = size_of(type_->dtype);
    const std::int64_t end =
        std::min<std::int64_t>(std::ssize(a), element_count(type_->shape) * size - offset_);
    for (std::int64_t at = 0; at + size <= end; at += size) {
      Literal x{type_->dtype};
      Literal y{type_->dtype};
      std::memcpy(&x.bits, a.data() + at, size);
      std::memcpy(&y.bits, b.data() + at, size);
      if (x.bits != y.bits) add_element((offset_ + at) / size, x, y);
    }
  }

  void add_element(std::int64_t position, Literal a, Literal b) {
    if (!difference_.elements)
      difference_.elements = {0, reference::coordinates_of(position, type_->shape), a, b};
    BufferDifference::Elements& elements = *difference_.elements;
    elements.count += 1;
    if (graph::is_float(a.dtype) && (std::isnan(a.real()) || std::isnan(b.real()))) {
      elements.with_nan += 1;
    } else {
      elements.largest_ulps = std::max(elements.largest_ulps, distance(a, b));
    }
  }

  BufferDifference difference_;
  const std::optional<BufferType>& type_;
  std::int64_t offset_ = 0;
};

class PieceReader {
 public:
  explicit PieceReader(const std::string& path)
      : path_(path), file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    struct stat status {};
    if (!file_.is_open() || fstat(file_.get(), &status) != 0) fail_to("read", path, errno);
    length_ = status.st_size;
    piece_.resize(std::min<std::int64_t>(length_, kPieceBytes));
  }

  std::int64_t length() const { return length_; }

  std::string_view next(std::size_t bytes) {
    const std::optional<std::size_t> filled = file_.read_up_to(piece_.data(), bytes);
    if (!filled) fail_to("read", path_, errno);
    if (*filled < bytes) fail("'{}' became shorter while it was read", path_);
    return {piece_.data(), bytes};
  }

 private:
  const std::string& path_;
  Descriptor file_;
  std::int64_t length_ = 0;
  std::string piece_;
};

std::string describe(const BufferDifference::Elements& elements) {
  std::string text = formatted("{}, the first at [{}]: {} against {}", counted(elements.count, "element"),
                               join(elements.first_index, ", "), reference::to_string(elements.first_a),
                               reference::to_string(elements.first_b));
  if (elements.with_nan < elements.count) {
    text += formatted("; at most {}{} apart", elements.largest_ulps,
                      graph::is_float(elements.first_a.dtype) ? " ulp" : "");
  }
  return elements.with_nan == 0 ? text : formatted("{}; {} with a NaN", text, elements.with_nan);
}

}  // namespace

BufferDifference compare_buffers(std::string_view a, std::string_view b,
                                 const std::optional<BufferType>& type) {
  Comparison comparison(std::ssize(a), std::ssize(b), type);
  comparison.add(a.substr(0, b.size()), b.substr(0, a.size()));
  return comparison.difference();
}

BufferDifference compare_files(const std::string& a, const std::string& b,
                               const std::optional<BufferType>& type) {
  PieceReader first(a);
  PieceReader second(b);
  Comparison comparison(first.length(), second.length(), type);
  for (std::int64_t left = std::min(first.length(), second.length()); left > 0; left -= kPieceBytes) {
    const std::size_t bytes = std::min<std::int64_t>(left, kPieceBytes);
    comparison.add(first.next(bytes), second.next(bytes));
  }
  return comparison.difference();
}

std::string describe(const BufferDifference& difference) {
  if (difference.is_equal()) return "ok";
  std::vector<std::string> parts;
  if (difference.length_a != difference.length_b) {
    parts.push_back(formatted("lengths of {} and {} bytes", difference.length_a, difference.length_b));
  }
  if (difference.bytes > 0) {
    parts.push_back(formatted("{}, the first at offset {}: 0x{:02x} against 0x{:02x}",
                              counted(difference.bytes, "byte"), difference.first_offset, difference.first_a,
                              difference.first_b));
  }
  if (difference.elements) parts.push_back(describe(*difference.elements));
  return "differs: " + join(parts, "; ");
}

void add_to_json(Json& object, const BufferDifference& difference) {
  object["lengths"] = std::vector{difference.length_a, difference.length_b};
  object["differing_bytes"] = difference.bytes;
  if (difference.bytes > 0) {
    object["first_offset"] = difference.first_offset;
    object["first_bytes"] = std::vector{difference.first_a, difference.first_b};
  }
  if (const auto& elements = difference.elements) {
    object["differing_elements"] = elements->count;
    object["first_index"] = elements->first_index;
    object["first_values"] =
        std::vector{files::to_json(elements->first_a), files::to_json(elements->first_b)};
    const std::uint64_t ulps = elements->largest_ulps;
    object["largest_ulps"] = ulps >> 63 == 0 ? Json(ulps) : Json(static_cast<double>(ulps));
    object["with_nan"] = elements->with_nan;
  }
}

}  // namespace surefuse::diff
