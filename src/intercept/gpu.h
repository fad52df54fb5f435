// What dumps, replacements and `replay` need of a GPU, whether it is a real one or the simulator.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "files/intercepted.h"
#include "intercept/cubin.h"
#include "intercept/fat_binary.h"
#include "sim/simulator.h"
#include "sim/tensor_map.h"
#include "support/texture.h"

namespace surefuse::intercept {

using Address = std::uint64_t;
using Stream = void*;
using sim::Dim3;

/// A call fails, and the program gets this code. The runtime and the driver number them alike.
struct CudaError {
  int code;
};

struct Range {
  Address address = 0;
  std::uint64_t size = 0;
};

/// A GPU numbers its textures and surfaces from 1 and ignores the upper half of a handle. With this mark
/// there, a handle can be told from an integer, even inside a structure.
inline constexpr std::uint64_t kHandleMark = 0x7e87'5f5e'0000'0000;
inline constexpr std::uint64_t kHandleBits = 0xffff'ffff;

class Module;

struct Kernel {
  struct Parameter {
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  Module* module = nullptr;  // null if its loading was not seen
  std::string name;
  std::vector<Parameter> parameters;
  void* handle = nullptr;  // the driver's

  std::size_t parameter_bytes() const {
    return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
  }
  /// From the two forms that `cuLaunchKernel` takes. Throws a `CudaError` if neither holds them all.
  std::string pack(void* const* arguments, void* const* extra) const;
};

class Module {
 public:
  /// The code is unpacked only if it is needed.
  explicit Module(std::function<Code()> unpack) : unpack_(std::move(unpack)) {}
  virtual ~Module() = default;

  const Code& code();
  /// Throws an `Error` if there is none, or the simulator cannot read it.
  const sim::Module& parsed_ptx();
  Symbols symbols();

  /// Throws an `Error` if there is none.
  virtual Kernel kernel(const std::string& name) = 0;
  virtual std::optional<Range> variable(const std::string& name) = 0;

 private:
  std::function<Code()> unpack_;
  std::optional<Code> code_;
  std::optional<sim::Module> parsed_;
};

/// Whether the compiler made the variable, for a string or a table that no program changes.
bool is_compilers(const std::string& variable);

struct Launch {
  const Kernel* kernel = nullptr;
  Dim3 grid;
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  Stream stream = nullptr;
  std::optional<Dim3> cluster;
  bool is_cooperative = false;
  std::string parameters;  // packed

  /// A pointer to each parameter.
  std::vector<void*> arguments() const;
  /// The same launch of a kernel that may lay its parameters out otherwise. Throws an `Error` unless they
  /// have the same sizes. A `scratch` pointer follows them.
  Launch for_kernel(const Kernel& other, std::optional<Address> scratch = {}) const;
};

/// A failure is an `Error`, except that a kernel's own is a `CudaError`.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual bool is_simulated() const = 0;
  /// Such as 90.
  virtual int capability() = 0;

  virtual std::unique_ptr<Module> load(Code code) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual void synchronize(Stream stream) = 0;

  /// The one that the address points into, or just past.
  virtual std::optional<Range> allocation_at(Address address) = 0;
  virtual Address allocate(std::uint64_t size, Stream stream) = 0;
  virtual void release(Address address, Stream stream) = 0;
  virtual void copy(Address to, Range from, Stream stream) = 0;
  // The transfers have finished when they return.
  virtual void upload(Address to, std::string_view bytes) = 0;
  virtual std::string download(Range from) = 0;

  /// The texels are packed, row after row.
  virtual Address create_array(const Image& image, std::string_view texels) = 0;
  virtual std::string download_array(const Image& image, Address array) = 0;
  virtual std::uint64_t create_texture(const Texture& texture) = 0;
  virtual sim::EncodedTensorMap encode(const files::TiledMap& map, Address address) = 0;

  // What the program has made, to be recognized among a launch's parameters.

  /// Returns the marked handle.
  std::uint64_t remember(std::uint64_t handle, const Texture& texture);
  bool forget(std::uint64_t handle) { return textures_.erase(handle) != 0; }
  void forget_array(Address array);
  void forget_textures() { textures_.clear(); }
  const Texture* texture_of(std::uint64_t handle) const;

  void remember(const void* encoded, const files::TiledMap& map);
  /// For bytes that start with such a map, whatever address it has now.
  const files::TiledMap* map_at(std::string_view bytes) const;

 private:
  std::map<std::uint64_t, Texture> textures_;
  std::map<std::string, files::TiledMap, std::less<>> maps_;
};

/// Packed, wherever they are stored.
std::string download_texels(Gpu& gpu, const Texture& texture);

}  // namespace surefuse::intercept
