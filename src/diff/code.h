// Compares two folders of generated kernels, as `emit --out` and `SUREFUSE_KERNEL_DIR` write them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace surefuse::diff {

struct KernelChange {
  enum class Kind : std::uint8_t { Changed, Renamed, Added, Removed };

  /// A figure from `KERNEL.json` that both sides give, and that differs.
  struct Resource {
    std::string name;
    std::string a;
    std::string b;
  };

  Kind kind = Kind::Changed;
  std::string file_a;  // empty if it was added
  std::string file_b;  // empty if it was removed
  std::vector<Resource> resources;
  std::string diff;
  std::vector<std::string> used_by;  // the subfolders that have this very change
};

struct CodeComparison {
  std::vector<KernelChange> changes;
  std::int64_t unchanged = 0;

  std::int64_t count(KernelChange::Kind kind) const;
};

/// A subfolder is compared with the one of the same path. Throws an `Error` if neither side has a kernel.
CodeComparison compare_code(const std::string& a, const std::string& b);

}  // namespace surefuse::diff
