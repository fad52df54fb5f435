// The downstream compilers behind one interface. They need no device.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/target.h"

namespace surefuse::backend {

enum class Format : std::uint8_t {
  Source,
  Ptx,     // CUDA targets, and what the simulator runs
  Binary,  // a CUBIN, an AMD code object or a shared object
};

/// Without the dot: "cu", "ptx", "cubin", "hip", "hsaco", "cpp", "so". Throws an `Error` if the target lacks
/// the format.
std::string_view file_extension(const plan::Target& target, Format format);

struct Compiled {
  std::string code;
  std::string log;  // the compiler's warnings

  // Known for a GPU's binary.
  std::optional<int> registers;
  std::optional<int> spill_bytes;  // stored, by each thread
};

/// Any number of threads may use one at once.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Such as "NVRTC 13.0".
  virtual std::string version() const = 0;
  virtual std::vector<std::string> flags(Format format) const = 0;

  /// `name` is for messages. Throws an `Error` with the compiler's own if it refuses the source.
  virtual Compiled compile(const std::string& name, const std::string& source, Format format) const = 0;
};

/// Throws an `Error` that says how to get the compiler, if it is missing.
std::unique_ptr<Compiler> open_compiler(const plan::Target& target);

}  // namespace surefuse::backend
