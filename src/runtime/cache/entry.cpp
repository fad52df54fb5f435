// Both formats start with a line that names them and their version. A number is 8 bytes, little-endian, and a
// field is its length and its bytes.
//
//   entry:   the subject, the compiler, the features and the code as fields, then a hash of all before it
//   export:  the number of entries, then each as a field
#include "runtime/cache/entry.h"

#include <cstring>

#include "support/error.h"
#include "support/hash.h"

namespace surefuse::runtime {
namespace {

constexpr std::string_view kEntryFormat = "surefuse cache entry ";
constexpr std::string_view kExportFormat = "surefuse cache export ";
constexpr std::string_view kVersion = "1\n";

void put_number(std::string& bytes, std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_field(std::string& bytes, std::string_view field) {
  put_number(bytes, field.size());
  bytes += field;
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  void expect_heading(std::string_view format) {
    if (!rest_.starts_with(format)) fail("it is not a {}file", format);
    take(format.size());
    if (take(kVersion.size()) != kVersion) fail("it has a version of the format that this release lacks");
  }

  std::uint64_t number() {
    std::uint64_t number = 0;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }

  std::string_view field() { return take(number()); }
  std::size_t left() const { return rest_.size(); }

 private:
  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("it is damaged or cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace

std::string encode_entry(const CacheEntry& entry) {
  std::string features;
  for (const std::uint64_t mask : entry.key.features) put_number(features, mask);
  std::string bytes = formatted("{}{}", kEntryFormat, kVersion);
  put_field(bytes, entry.key.subject);
  put_field(bytes, entry.key.compiler);
  put_field(bytes, features);
  put_field(bytes, entry.code);
  put_number(bytes, stable_hash(bytes));
  return bytes;
}

CacheEntry decode_entry(std::string_view bytes) {
  Reader reader(bytes);
  reader.expect_heading(kEntryFormat);
  CacheEntry entry;
  entry.key.subject = reader.field();
  entry.key.compiler = reader.field();
  for (Reader features(reader.field()); features.left() > 0;) entry.key.features.push_back(features.number());
  entry.code = reader.field();
  const std::uint64_t hash = stable_hash(bytes.substr(0, bytes.size() - reader.left()));
  if (reader.number() != hash || reader.left() > 0) fail("it is damaged: a checksum does not match");
  return entry;
}

std::string encode_export(std::span<const CacheEntry> entries) {
  std::string bytes = formatted("{}{}", kExportFormat, kVersion);
  put_number(bytes, entries.size());
  for (const CacheEntry& entry : entries) put_field(bytes, encode_entry(entry));
  return bytes;
}

std::vector<CacheEntry> decode_export(std::string_view bytes) {
  Reader reader(bytes);
  reader.expect_heading(kExportFormat);
  std::vector<CacheEntry> entries;
  for (std::uint64_t count = reader.number(); count > 0; --count)
    entries.push_back(decode_entry(reader.field()));
  if (reader.left() > 0) fail("it is damaged: bytes follow the last entry");
  return entries;
}

}  // namespace surefuse::runtime
