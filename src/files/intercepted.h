// What a manifest adds for a launch that `simulate` or `capture` took from another program.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "files/json_fwd.h"
#include "support/texture.h"

namespace surefuse::files {

/// The arguments of `cuTensorMapEncodeTiled`, but for the address.
struct TiledMap {
  int element = 0;
  std::vector<std::uint64_t> extents;
  std::vector<std::uint64_t> strides;
  std::vector<std::uint32_t> box;
  std::vector<std::uint32_t> element_strides;
  int interleave = 0;
  int swizzle = 0;
  int promotion = 0;
  int fill = 0;

  bool operator==(const TiledMap&) const = default;
};

/// How the parameters name a buffer. With none of the last three, it is by a pointer.
struct Reference {
  std::int64_t byte_offset = 0;    // into the allocation
  std::optional<Texture> texture;  // without its `memory`
  std::optional<TiledMap> map;
  std::string variable;  // of the module, which the kernel's code names

  bool operator==(const Reference&) const = default;
};

struct InterceptedLaunch {
  using Extents = std::array<std::uint32_t, 3>;

  struct Parameter {
    std::int64_t offset = 0;
    std::string bytes;  // with zeros for addresses and handles

    bool operator==(const Parameter&) const = default;
  };

  std::string symbol;  // the kernel's whole name
  std::vector<std::string> code_files;
  Extents grid{};
  Extents block{};
  std::optional<Extents> cluster;
  bool is_cooperative = false;
  std::vector<Parameter> parameters;

  bool operator==(const InterceptedLaunch&) const = default;
};

// The readers throw an `Error` for what is damaged.

void add_to_json(Json& argument, const Reference& reference);
Reference read_reference(const Json& argument);

/// All but the grid and the block, which every launch has.
void add_to_json(Json& launch, const InterceptedLaunch& intercepted);
InterceptedLaunch read_intercepted(const Json& launch);

}  // namespace surefuse::files
