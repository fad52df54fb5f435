#include "support/kernel_name.h"

#include "support/format.h"
#include "support/hash.h"

namespace surefuse {
namespace {

// A replacement is found by name, and relies on what the schedulers chose: the blocks and threads, what each
// divisor is, and how many partial results it leaves. Raise this if any differ from the last release's.
constexpr int kInterfaceRevision = 2;

constexpr int kHashDigits = 10;

}  // namespace

std::string with_hash(std::string_view stem, std::string_view identity) {
  const std::uint64_t hash = stable_hash(formatted("{} {}", kInterfaceRevision, identity));
  return formatted("{}_{:0{}x}", stem, hash % (std::uint64_t{1} << 4 * kHashDigits), kHashDigits);
}

std::string_view without_hash(std::string_view name) {
  const std::size_t end = name.find_last_not_of("0123456789abcdef");
  const bool has_hash =
      end != std::string_view::npos && name[end] == '_' && name.size() == end + 1 + kHashDigits;
  return has_hash ? name.substr(0, end) : "";
}

}  // namespace surefuse
