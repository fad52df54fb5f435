// A folder of dumped launches: a file for each buffer, named as the d4r project names them, and a manifest
// with a line of JSON for each launch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/intercepted.h"
#include "graph/dtype.h"
#include "support/tensor_map_recipe.h"

namespace surefuse::files {

constexpr std::string_view kManifestName = "manifest.jsonl";

/// `launch-NNN-<kernel>-argNNN-<kind>-<shape>-fmtN.bin`
struct DumpName {
  std::uint64_t launch = 0;
  std::string kernel;
  std::uint64_t offset = 0;  // of the argument among the packed parameters
  std::string kind = "buffer";
  std::string shape;
  std::int64_t format = 0;

  /// Nothing if the name has another form.
  static std::optional<DumpName> parse(std::string_view file_name);
  std::string file_name() const;
};

struct DumpedArgument {
  enum class Role : std::uint8_t {
    Value,    // a number
    Input,    // only read
    Output,   // held nothing, and was written whole
    InOut,    // held values, and was written
    Scratch,  // held nothing, and was written, perhaps in part
  };

  std::string name;
  std::int64_t offset = 0;
  Role role = Role::Value;
  DType dtype = DType::F32;
  std::uint64_t bits = 0;  // of a number

  // A buffer's file holds its elements in row-major order, whatever its strides were.
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  int memory = 0;                  // buffers whose addresses interleave or overlap have the same
  std::int64_t memory_offset = 0;  // of the first element, in bytes from a multiple of 16
  bool updated_in_place = false;   // its earlier contents are kept too

  /// Of a buffer in an intercepted launch, which is a whole allocation, or all of a texture's texels.
  std::optional<Reference> reference;

  bool is_buffer() const { return role != Role::Value; }
  bool is_written() const { return role > Role::Input; }
  std::int64_t bytes() const;

  bool operator==(const DumpedArgument&) const = default;
};

/// The geometry is that of the original kernel, whose code the dump holds, even if another replaced it.
struct DumpedLaunch {
  std::int64_t number = 0;
  std::string kernel;
  std::string target;
  std::int64_t blocks = 1;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  std::vector<DumpedArgument> arguments;
  std::vector<TensorMapRecipe> maps;
  std::optional<InterceptedLaunch> intercepted;

  DumpName name_of(const DumpedArgument& buffer) const;
  /// The file with what the launch read, which is another only if the buffer was updated in place.
  std::string file_name_before(const DumpedArgument& buffer) const;
  /// Without its extension.
  std::string source_stem() const { return kernel + "." + target; }

  bool operator==(const DumpedLaunch&) const = default;
};

// A manifest is the heading, and then the launches' lines.
std::string manifest_heading();
std::string manifest_line(const DumpedLaunch& launch);

/// Sorted by number. Throws an `Error` that names the line which is damaged.
std::vector<DumpedLaunch> parse_manifest(std::string_view text);
/// Nothing if the folder has no manifest.
std::optional<std::vector<DumpedLaunch>> read_manifest(const std::string& folder);
/// Throws an `Error` unless the file has the buffer's size.
std::string read_dumped_buffer(const std::string& folder, const std::string& file,
                               const DumpedArgument& buffer);

// The first process of a job dumps into the folder itself, and later ones into `process-1`, `process-2` and
// so on. Under a launcher that numbers its processes, each rank does the same in `rank-N`.
constexpr std::string_view kProcessPrefix = "process-";
constexpr std::string_view kRankPrefix = "rank-";

/// The processes whose dumps a folder holds, as prefixes of their files' names: "", "rank-0/",
/// "rank-0/process-1/".
std::vector<std::string> dumped_processes(const std::string& folder);
/// "rank-0/" for the last two of those, and "" for a process without a rank.
std::string rank_of(const std::string& process);

}  // namespace surefuse::files
