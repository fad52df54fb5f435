#include "files/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "files/other_formats.h"
#include "support/error.h"
#include "support/files.h"
#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::files {
namespace {

using reference::Extents;
using reference::HostTensor;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMostAxes = 64;  // NumPy's own limit

constexpr std::array<std::pair<DType, std::string_view>, 9> kTypeCodes{{{DType::Bool, "b1"},
                                                                        {DType::U8, "u1"},
                                                                        {DType::I8, "i1"},
                                                                        {DType::I16, "i2"},
                                                                        {DType::I32, "i4"},
                                                                        {DType::I64, "i8"},
                                                                        {DType::F16, "f2"},
                                                                        {DType::F32, "f4"},
                                                                        {DType::F64, "f8"}}};

struct Header {
  DType dtype = DType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  Extents shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::vector<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      keys.push_back(quoted());
      expect(":");
      read_value(keys.back());
      if (!accept(",") && !rest_.starts_with("}")) expect(",");
    }
    for (const std::string_view key : {"descr", "fortran_order", "shape"}) {
      if (std::find(keys.begin(), keys.end(), key) == keys.end()) fail("the header lacks '{}'", key);
    }
    return header_;
  }

 private:
  void read_value(std::string_view key) {
    if (key == "descr") {
      if (accept("[")) fail("it holds a structured array; save each field as an array of its own");
      read_dtype(quoted());
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order) expect("False");
    } else if (key == "shape") {
      read_shape();
    } else {
      fail("the header is damaged: it has a key other than 'descr', 'fortran_order' and 'shape'");
    }
  }

  void read_dtype(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    header_.big_endian = descr.starts_with(">");
    for (const auto& [dtype, known] : kTypeCodes) {
      header_.dtype = dtype;
      if (known == code) return;
    }
    const char* advice = code.starts_with("V") || code == "f1"
                             ? "save bfloat16 and float8 values as float32, or in a .safetensors file"
                             : "use bool, uint8, a signed integer or a float of up to 64 bits";
    fail("it holds NumPy's dtype '{:.20}', which Surefuse lacks; {}", descr, advice);
  }

  void read_shape() {
    header_.shape.clear();
    expect("(");
    while (!accept(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0) fail("the header is damaged: expected an extent in 'shape'");
      if (header_.shape.size() == kMostAxes) fail("the array has more than {} axes", kMostAxes);
      header_.shape.push_back(extent);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2's long integers
      if (!accept(",") && !rest_.starts_with(")")) expect(",");
    }
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail("the header is damaged: a string does not end");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail("the header is damaged: expected {}", token);
  }

  std::string_view rest_;
  Header header_;
};

/// Removes the header from the front of `bytes`.
Header take_header(std::string_view& bytes) {
  if (!is_npy(bytes)) {
    refuse_other_formats(bytes);
    fail("{}", bytes.empty() ? "the file is empty" : "it is not an .npy file");
  }
  const auto take = [&](std::size_t count) {
    if (bytes.size() < count) fail("the file is cut short, in its header");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("it has version {} of the .npy format, and we know 1 to 3", version);
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(length)).parse();
}

HostTensor decode(std::string_view bytes) {
  const Header header = take_header(bytes);
  const int width = size_of(header.dtype);
  const std::int64_t needed = checked_mul(element_count(header.shape), width);
  if (bytes.size() != needed) {
    fail("{}: {} takes {} bytes, but {} follow the header",
         bytes.size() < needed ? "the file is cut short" : "the file holds more than one array",
         reference::spell_type(header.dtype, header.shape), needed, bytes.size());
  }

  HostTensor tensor = HostTensor::zeros(header.dtype, header.shape);
  std::byte* next = tensor.bytes.data();
  if (needed == 0) return tensor;
  if (header.fortran_order) {
    Extents strides = contiguous_strides(Extents(header.shape.rbegin(), header.shape.rend()));
    std::reverse(strides.begin(), strides.end());
    for_each_offset(header.shape, strides, [&](std::int64_t offset) {
      std::memcpy(next, bytes.data() + offset * width, width);
      next += width;
    });
  } else {
    std::memcpy(next, bytes.data(), needed);
  }
  if (header.big_endian) {
    for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += width) {
      std::reverse(element, element + width);
    }
  }
  return tensor;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

HostTensor parse_npy(std::string_view bytes, const std::string& file_name) {
  try {
    return decode(bytes);
  } catch (const Error& error) {
    fail("cannot read {}: {}", file_name, error.what());
  }
}

void write_npy(const std::string& path, const HostTensor& tensor) {
  const auto* const entry = std::find_if(kTypeCodes.begin(), kTypeCodes.end(), [&](const auto& candidate) {
    return candidate.first == tensor.dtype;
  });
  if (entry == kTypeCodes.end()) return write_npy(path, reference::convert_floats(tensor, DType::F32));

  std::string header = formatted("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(tensor.dtype) == 1 ? '|' : '<', entry->second,
                                 join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  constexpr int kPrefixBytes = 10;
  header.resize(round_up(kPrefixBytes + header.size() + 1, 64) - kPrefixBytes - 1, ' ');
  header += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  write_pieces(path,
               std::array<std::string_view, 4>{kMagic, version_and_length, header, tensor.characters()});
}

}  // namespace surefuse::files
