// The safetensors format: a JSON header, then the bytes of several named tensors.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "reference/host_tensor.h"

namespace surefuse::files {

struct NamedTensor {
  std::string name;
  reference::HostTensor tensor;

  bool operator==(const NamedTensor&) const = default;
};

/// A view of a file's bytes, which must outlive it. A failure is an `Error` that names the file.
class Safetensors {
 public:
  Safetensors(std::string_view bytes, std::string file_name);

  /// In the header's order.
  const std::vector<std::string>& names() const { return names_; }

  /// A dtype that we lack is an error only here, so a file may hold such tensors beside the ones needed.
  reference::HostTensor tensor(std::string_view name) const;

 private:
  struct Entry {
    std::string dtype;
    reference::Extents shape;
    std::string_view bytes;
  };

  void read_header(std::string_view bytes);

  std::string file_name_;
  std::vector<std::string> names_;
  std::vector<Entry> entries_;
};

void write_safetensors(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace surefuse::files
