#include "support/descriptor.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace surefuse {

bool Descriptor::read_all(std::string& bytes) const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) return false;
  // With one byte to spare, the end of a file is found without growing the string.
  bytes.resize(std::max<size_t>(S_ISREG(status.st_mode) ? status.st_size + 1 : 0, 4096));
  size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(2 * filled);
    const ssize_t count = read(descriptor_, bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) filled += count;
  }
  bytes.resize(filled);
  return true;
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
