#include "support/descriptor.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace surefuse {

bool Descriptor::read_all(std::string& bytes, size_t most) const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) return false;
  size_t filled = 0;
  for (size_t known = S_ISREG(status.st_mode) ? status.st_size : 0; known <= most; known = filled) {
    // With one byte to spare, the end of a file is found without growing the string.
    bytes.resize(std::min(std::max({known + 1, 2 * filled, size_t{4096}}), most + 1));
    const std::optional<size_t> count = read_up_to(bytes.data() + filled, bytes.size() - filled);
    if (!count) return false;
    filled += *count;
    if (filled < bytes.size()) {
      bytes.resize(filled);
      return true;
    }
  }
  errno = EFBIG;
  return false;
}

std::optional<size_t> Descriptor::read_up_to(char* bytes, size_t count) const {
  size_t filled = 0;
  while (filled < count) {
    const ssize_t more = read(descriptor_, bytes + filled, count - filled);
    if (more == 0) break;
    if (more < 0 && errno != EINTR) return std::nullopt;
    if (more > 0) filled += more;
  }
  return filled;
}

bool Descriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

bool Descriptor::close() { return !is_open() || ::close(std::exchange(descriptor_, -1)) == 0; }

}  // namespace surefuse
