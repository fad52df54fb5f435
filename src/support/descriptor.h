// A file descriptor that closes itself, with reads and writes that go on after a signal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace surefuse {

/// A method that returns false, or nothing, leaves the reason in `errno`.
class Descriptor {
 public:
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {}
  ~Descriptor() { close(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return descriptor_; }
  bool is_open() const { return descriptor_ >= 0; }

  /// Fails with `EFBIG` if there are more than `most` bytes, without reading much more than that.
  bool read_all(std::string& bytes, std::size_t most = PTRDIFF_MAX) const;
  /// How many it read: fewer than `count` only at the end of the file.
  std::optional<std::size_t> read_up_to(char* bytes, std::size_t count) const;
  bool write_all(std::string_view bytes) const;
  bool close();

 private:
  int descriptor_;
};

}  // namespace surefuse
