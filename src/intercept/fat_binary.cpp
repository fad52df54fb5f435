#include "intercept/fat_binary.h"

#include <climits>
#include <optional>
#include <tuple>

#include "backend/library.h"
#include "intercept/bytes.h"
#include "intercept/cubin.h"
#include "support/zeroed.h"

namespace surefuse::intercept {
namespace {

struct Wrapper {
  static constexpr std::string_view kMagic = "\xb1\x43\x62\x46";
  static constexpr int kLinked = 2;

  int magic;
  int version;
  const void* image;
  const void* const* sources;  // if it is linked; a null pointer ends them
};

struct Header {
  static constexpr std::string_view kMagic = "\x50\xed\x55\xba";

  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t entry_bytes;
};

struct EntryHeader {
  static constexpr std::uint16_t kPtx = 1;
  static constexpr std::uint16_t kCubin = 2;
  static constexpr std::uint64_t kLz4 = 0x2000;
  static constexpr std::uint64_t kZstd = 0x8000;
  static constexpr std::uint64_t kSpecific = 0x100000;  // as sm_90a is

  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t padded_bytes;
  std::uint32_t compressed_bytes;
  std::uint32_t unused[2];
  std::uint32_t capability;
  std::uint32_t name[2];
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t original_bytes;
};

struct Entry {
  EntryHeader header;
  std::string_view stored;

  bool is_specific() const { return (header.flags & EntryHeader::kSpecific) != 0; }
};

constexpr std::uint64_t kLargestEntry = std::uint64_t{1} << 30;
constexpr std::uint64_t kBestCompression = std::uint64_t{1} << 15;

bool starts_with(const void* address, std::string_view magic) {
  return std::strncmp(static_cast<const char*>(address), magic.data(), magic.size()) == 0;
}

std::vector<Entry> entries_of(std::string_view image) {
  const auto header = read_at<Header>(image, 0);
  std::vector<Entry> entries;
  for (std::string_view rest = slice(image, header.header_bytes, header.entry_bytes); !rest.empty();) {
    const auto entry = read_at<EntryHeader>(rest, 0);
    if (entry.header_bytes < sizeof entry) fail("the fat binary has an entry of an unknown form");
    entries.push_back({entry, slice(rest, entry.header_bytes, entry.padded_bytes)});
    rest.remove_prefix(entry.header_bytes + entry.padded_bytes);
  }
  return entries;
}

/// Not linked, since what a preloaded library links would take the place of the program's own copy.
template <class Function>
Function* function_of(const char* library, const char* name) {
  Function* function = nullptr;
  backend::bind_function(function, backend::open_library(library, "a library to unpack the fat binary"), name,
                         library);
  return function;
}

std::string unpack(const Entry& entry) {
  const EntryHeader& header = entry.header;
  if ((header.flags & (EntryHeader::kLz4 | EntryHeader::kZstd)) == 0) return std::string(entry.stored);
  const std::string_view packed = slice(entry.stored, 0, header.compressed_bytes);
  const std::uint64_t size = header.original_bytes;
  if (size > kLargestEntry || packed.size() > kLargestEntry)
    fail("the fat binary has an entry of more than 1 GiB");
  if (size == 0 || size > packed.size() * kBestCompression)
    fail("the fat binary has an entry that cannot be unpacked");

  const Zeroed<char> bytes(size);
  std::uint64_t unpacked = 0;
  if ((header.flags & EntryHeader::kZstd) != 0) {
    static auto* const zstd = function_of<std::size_t(void*, std::size_t, const void*, std::size_t)>(
        "libzstd.so.1", "ZSTD_decompress");
    unpacked = zstd(bytes.data(), size, packed.data(), packed.size());
  } else {
    static auto* const lz4 =
        function_of<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe");
    unpacked = lz4(packed.data(), bytes.data(), static_cast<int>(packed.size()), static_cast<int>(size));
  }
  if (unpacked != size) fail("the fat binary has an entry that cannot be unpacked");
  return {bytes.data(), size};
}

/// The greater, the better; nothing for an entry that is of no use.
std::optional<std::tuple<bool, std::int64_t, bool>> merit_of(const Entry& entry, std::int64_t capability) {
  const std::int64_t its = entry.header.capability;
  const bool runs = entry.is_specific() ? its == capability : its <= capability;
  if (entry.header.kind == EntryHeader::kCubin && !(runs && its / 10 == capability / 10)) return std::nullopt;
  return std::tuple(runs, runs ? its : -its, entry.is_specific());
}

std::string best_of(const std::vector<Entry>& entries, std::uint16_t kind, int capability) {
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (entry.header.kind != kind || !merit_of(entry, capability)) continue;
    if (best == nullptr || merit_of(entry, capability) > merit_of(*best, capability)) best = &entry;
  }
  return best == nullptr ? "" : unpack(*best);
}

std::string_view image_at(const void* address) {
  const auto* bytes = static_cast<const char*>(address);
  if (starts_with(address, Header::kMagic)) {
    const auto header = read_at<Header>({bytes, sizeof(Header)}, 0);
    return {bytes, header.header_bytes + header.entry_bytes};
  }
  return starts_with(address, "\177ELF") ? std::string_view(bytes, size_of_cubin_at(address)) : bytes;
}

}  // namespace

bool is_wrapper(const void* address) { return starts_with(address, Wrapper::kMagic); }

std::vector<std::string_view> images_at(const void* address) {
  if (!is_wrapper(address)) return {image_at(address)};
  const auto* wrapper = static_cast<const Wrapper*>(address);
  std::vector<std::string_view> images{image_at(wrapper->image)};
  if (wrapper->version != Wrapper::kLinked || wrapper->sources == nullptr) return images;
  for (const void* const* source = wrapper->sources; *source != nullptr; ++source)
    images.push_back(image_at(*source));
  return images;
}

Code code_in(std::string_view image, int capability) {
  Code code;
  if (image.starts_with(Header::kMagic)) {
    const std::vector<Entry> entries = entries_of(image);
    code = {best_of(entries, EntryHeader::kPtx, capability),
            best_of(entries, EntryHeader::kCubin, capability)};
  } else {
    (is_cubin(image) ? code.cubin : code.ptx) = image;
  }
  code.ptx.resize(std::strlen(code.ptx.c_str()));
  if (code.ptx.empty() && !code.cubin.empty()) code.ptx = ptx_in_cubin(code.cubin);
  return code;
}

Code code_in(std::span<const std::string_view> images, int capability) {
  Code code = code_in(images[0], capability);
  if (images.size() > 1)
    code.ptx =
        join(images.subspan(1), "", [&](std::string_view source) { return code_in(source, capability).ptx; });
  return code;
}

}  // namespace surefuse::intercept
