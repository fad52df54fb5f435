#include "files/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "files/json.h"
#include "files/other_formats.h"
#include "support/error.h"
#include "support/files.h"
#include "support/integers.h"
#include "support/layout.h"
#include "support/suggest.h"

namespace surefuse::files {
namespace {

using reference::HostTensor;

/// In the order of `DType`.
constexpr std::array<std::string_view, graph::kDTypeCount> kTypeNames{
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2"};

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::uint64_t kLongestHeader = 100'000'000;  // the format's own limit

std::vector<std::int64_t> read_sizes(const Json& list) {
  std::vector<std::int64_t> sizes;
  for (const Json& item : as_list(list)) {
    if (as_integer(item) < 0) fail("{} is negative", as_integer(item));
    sizes.push_back(as_integer(item));
  }
  return sizes;
}

}  // namespace

Safetensors::Safetensors(std::string_view bytes, std::string file_name) : file_name_(std::move(file_name)) {
  try {
    read_header(bytes);
  } catch (const Error& error) {
    fail("cannot read {}: {}", file_name_, error.what());
  }
}

void Safetensors::read_header(std::string_view bytes) {
  std::uint64_t length = 0;
  const std::string_view whole = bytes;
  if (bytes.size() <= sizeof length)
    fail("the file is {}", bytes.empty() ? "empty" : "cut short, in its header");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > kLongestHeader || bytes.find_first_of("{ \t\r\n") != 0) {
    refuse_other_formats(whole);
    fail("it is not a safetensors file");
  }
  if (length > bytes.size()) fail("the file is cut short, in its header");

  const Json header = parse_json(bytes.substr(0, length));
  const std::string_view data = bytes.substr(length);
  for (const auto& [name, entry] : as_object(header)) {
    if (name == kMetadataKey) continue;
    try {
      const std::vector<std::int64_t> ends = read_sizes(member(entry, "data_offsets"));
      if (ends.size() != 2 || ends[0] > ends[1]) fail("'data_offsets' is not a range");
      if (ends[1] > data.size())
        fail("the file is cut short: it needs {} bytes of data, and has {}", ends[1], data.size());
      entries_.push_back({as_string(member(entry, "dtype")), read_sizes(member(entry, "shape")),
                          data.substr(ends[0], ends[1] - ends[0])});
      names_.push_back(name);
    } catch (const Error& error) {
      fail("tensor '{}': {}", name, error.what());
    }
  }
}

HostTensor Safetensors::tensor(std::string_view name) const {
  const auto found = std::find(names_.begin(), names_.end(), name);
  if (found == names_.end()) fail("{} has no tensor '{}'{}", file_name_, name, suggestion(name, names_));
  const Entry& entry = entries_[found - names_.begin()];
  try {
    if (std::count(found, names_.end(), name) > 1) fail("the header lists it twice");
    const auto* const known = std::find(kTypeNames.begin(), kTypeNames.end(), entry.dtype);
    if (known == kTypeNames.end()) fail("it has the dtype {:.20}, which Surefuse lacks", entry.dtype);
    const auto dtype = static_cast<DType>(known - kTypeNames.begin());
    const std::int64_t needed = checked_mul(element_count(entry.shape), size_of(dtype));
    if (needed != entry.bytes.size()) {
      fail("{} takes {} bytes, but it has {}", reference::spell_type(dtype, entry.shape), needed,
           entry.bytes.size());
    }
    const auto* first = reinterpret_cast<const std::byte*>(entry.bytes.data());
    return {dtype, entry.shape, std::vector<std::byte>(first, first + needed)};
  } catch (const Error& error) {
    fail("cannot read {}: tensor '{}': {}", file_name_, name, error.what());
  }
}

void write_safetensors(const std::string& path, const std::vector<NamedTensor>& tensors) {
  // The format allows no gaps, so the widest elements go first, and then each tensor is aligned.
  std::vector<const NamedTensor*> order;
  order.reserve(tensors.size());
  for (const NamedTensor& named : tensors) order.push_back(&named);
  std::stable_sort(order.begin(), order.end(), [](const NamedTensor* a, const NamedTensor* b) {
    return size_of(a->tensor.dtype) > size_of(b->tensor.dtype);
  });

  Json header = Json::object();
  std::vector<std::string_view> pieces(2);
  std::size_t offset = 0;
  for (const NamedTensor* named : order) {
    if (named->name == kMetadataKey)
      fail("cannot write {}: safetensors reserves the name '{}'", path, kMetadataKey);
    const HostTensor& tensor = named->tensor;
    header[named->name] =
        Json::object({{"dtype", kTypeNames[static_cast<int>(tensor.dtype)]},
                      {"shape", tensor.shape},
                      {"data_offsets", Json(std::array{offset, offset + tensor.bytes.size()})}});
    offset += tensor.bytes.size();
    pieces.push_back(tensor.characters());
  }
  std::string text = on_one_line(header);
  text.resize(round_up(text.size(), 8), ' ');
  const std::uint64_t length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), sizeof length};
  pieces[1] = text;
  write_pieces(path, pieces);
}

}  // namespace surefuse::files
