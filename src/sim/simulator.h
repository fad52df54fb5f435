// Runs PTX kernels on the CPU and checks every access. Other folders need only this, `tensor_map.h` and
// `global_memory.h`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::sim {

struct Allocation;
class GlobalMemory;

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t count() const { return uint64_t{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

/// "(1, 0, 0)"
std::string describe(Dim3 index);

struct Parameter {
  std::string name;
  size_t offset = 0;  ///< Its place in `Launch::parameters`.
  size_t size = 0;
  size_t alignment = 1;
  bool is_float = false;    ///< Some compilers declare floats as plain bits, so false proves nothing.
  bool is_integer = false;  ///< Likewise; a pointer is one too.
};

/// A block of no more threads has registers enough for any kernel.
inline constexpr uint64_t kThreadsThatAlwaysFit = 256;

struct Kernel {
  std::string name;  ///< As in the PTX, so mangled unless it is `extern "C"`.
  std::vector<Parameter> parameters;
  size_t parameter_bytes = 0;
  std::optional<Dim3> required_block;      ///< `.reqntid`
  std::optional<Dim3> largest_block;       ///< `.maxntid`; only its thread count binds.
  std::optional<Dim3> required_cluster;    ///< `.reqnctapercluster`
  std::optional<uint32_t> most_registers;  ///< `.maxnreg`
};

/// A `__device__` or `__constant__` variable of a module.
struct Variable {
  std::string name;  ///< As in the PTX.
  uint64_t size = 0;
  bool is_constant = false;
  bool is_managed = false;
  bool starts_with_addresses = false;
};

/// By the variable's name.
using VariableAddresses = std::map<std::string, uint64_t>;

/// What a kernel and its callees declare.
struct Resources {
  uint64_t shared_bytes = 0;
  uint64_t local_bytes = 0;
  std::string source;  ///< "add.cu:3"; empty without line information.
};

enum class Role : uint8_t {
  Input,    ///< A store is a finding, and never reaches the host's memory.
  Output,   ///< Must be written, and holds nothing until then.
  InOut,    ///< Holds values, and may be written.
  Scratch,  ///< May be written, and holds nothing until then.
};

/// Host memory that the kernel sees as global memory. Only inputs may overlap one another.
struct Buffer {
  std::string name;
  void* data = nullptr;
  size_t size = 0;
  Role role = Role::Input;
  /// Whether an output or scratch buffer may be read before it is written, as a zeroed counter may.
  bool initialized = false;
  /// For a strided buffer: one entry a byte, nonzero where an element lies. The gaps need not be written, and
  /// a store to one is out of bounds. Empty means dense.
  std::span<const uint8_t> element_mask;
  /// For a buffer of `Role::InOut`: one entry a byte, nonzero where it holds nothing yet. It may be empty.
  std::span<const uint8_t> unwritten;
};

/// The simulator supplies `unsigned NAME(unsigned value, unsigned lane)` to kernels that declare it. All the
/// threads of a wave call it, and each gets the value of the lane that it names, modulo the wave's size.
inline constexpr std::string_view kWaveExchange = "__wave_exchange";

/// The GPU to simulate.
struct Gpu {
  int capability = 90;               ///< It decides how tensor cores round, and which PTX can be loaded.
  size_t shared_bytes = 227 * 1024;  ///< The most that one block can have.
};

struct Launch {
  Dim3 grid;  ///< In blocks, with or without clusters.
  Dim3 block;
  std::optional<Dim3> cluster;  ///< Default: the kernel's `required_cluster`, or else one block.
  size_t dynamic_shared_bytes = 0;
  /// The kernel's parameters, each at its `Parameter::offset`. Pointers are host pointers: an aligned 8-byte
  /// word that points into a buffer, or at its end, becomes that buffer's simulated address, equal modulo
  /// 256.
  std::vector<std::byte> parameters;
  std::vector<Buffer> buffers;
  /// In place of buffers. Pointers into it are left as they are.
  GlobalMemory* memory = nullptr;
  /// Otherwise cooperative groups have no barrier for the grid, and trap when they need it.
  bool is_cooperative = true;

  /// Default: an H100, with the capability of the PTX if that is later.
  std::optional<Gpu> gpu;
  /// What the assembler gave each thread, if that is known. PTX alone shows only a lower bound.
  std::optional<uint32_t> registers;

  /// 32 or 64: how many threads meet in a call to `kWaveExchange`. PTX's own instructions always span 32.
  int wave_size = 32;

  bool checks_races = true;
  /// Leaves out the races that cannot change a result: stores of one value, and a read whose value is
  /// dropped. To tell the latter, a launch that has racy reads runs again.
  bool excuses_harmless_races = false;
  /// The buffers hold nothing but zeros, so stores of loaded values are equal only by accident.
  bool has_uniform_data = false;
  /// Follows a register that was never assigned as it does unwritten memory.
  bool follows_unassigned_registers = false;
  /// Otherwise shared memory starts as zeros.
  bool follows_unwritten_shared_memory = true;

  bool log_accesses = false;
  bool log_shared_accesses = false;
  size_t max_findings_per_kind = 16;
  /// How many warp instructions may run with no thread finishing before that counts as `no-progress`.
  /// The default grows with the buffers.
  std::optional<uint64_t> step_limit;
};

enum class FindingKind : uint8_t {
  OutOfBounds,
  Misaligned,
  Race,
  Uninitialized,
  UnwrittenOutput,
  InputModified,
  Barrier,
  NoProgress,
  InvalidMap,
  InvalidTexture,
  InvalidCall,  ///< To `free`, or by the host to CUDA.
};

/// The name that users see, such as "out-of-bounds".
std::string_view name_of(FindingKind kind);

/// A thread at an instruction.
struct Site {
  Dim3 block;
  Dim3 thread;
  int ptx_line = 0;
  std::string source_file;  ///< From `.loc`; empty without line information.
  int source_line = 0;
};

/// The first fault of one kind by one instruction on one object.
struct Finding {
  FindingKind kind = FindingKind::OutOfBounds;
  std::string message;           ///< What happened, with the object and the offset but without `site`.
  std::optional<Site> site;      ///< Absent for `unwritten-output`.
  std::optional<Site> other;     ///< The earlier access of a race, or a thread that missed a barrier.
  std::string object;            ///< A buffer or a variable; empty where there is none.
  std::optional<size_t> buffer;  ///< The object's index in `Launch::buffers`.
  int64_t offset = 0;            ///< In bytes from the start of the object.
  uint64_t size = 0;
  uint64_t count = 1;    ///< How often it happened; for `unwritten-output`, how many bytes.
  bool skipped = false;  ///< For `barrier`: `other` did not come, and ran code that lies past it.
};

/// Bytes [begin, end) of a buffer. An invalid range was out of bounds, misaligned or a store to an input.
struct AccessRange {
  int64_t begin = 0;
  int64_t end = 0;
  bool invalid = false;

  bool operator==(const AccessRange&) const = default;
};

/// What one block did to one buffer. Ranges are merged, and sorted by `begin`.
struct BlockAccesses {
  Dim3 block;
  size_t buffer = 0;
  std::vector<AccessRange> reads;
  std::vector<AccessRange> writes;
};

/// What one instruction did to one allocation, over the whole grid.
struct Footprint {
  Allocation* allocation = nullptr;
  Site site;  ///< Of the first access.
  bool writes = false;
  bool is_strong = false;  ///< Atomic or volatile.
  uint64_t count = 0;      ///< Of accesses.
  std::vector<AccessRange> ranges;
};

/// A `__shared__` array, or the dynamic shared memory.
struct SharedArray {
  std::string name;
  uint64_t size = 0;
};

enum class Ending : uint8_t {
  Finished,
  Trapped,  ///< By `trap` or a failed `assert`: see `Outcome::trap`. This is not a finding.
  Stuck,    ///< A finding says why.
};

struct Trap {
  std::string message;
  Site site;
};

struct Outcome {
  Ending ending = Ending::Finished;
  std::optional<Trap> trap;
  std::vector<Finding> findings;  ///< In the order in which they were found.
  uint64_t omitted_findings = 0;  ///< Those past `Launch::max_findings_per_kind`.
  /// By block (x fastest), then by buffer; needs `Launch::log_accesses`.
  std::vector<BlockAccesses> accesses;
  /// Likewise for a block's own `shared_arrays`; needs `Launch::log_shared_accesses`.
  std::vector<BlockAccesses> shared_accesses;
  std::vector<SharedArray> shared_arrays;
  std::vector<Footprint> footprints;  ///< In `Launch::memory`.
  /// What the kernel gave to `free`, which the owner of `Launch::memory` must now release.
  std::vector<std::pair<uint64_t, Site>> freed;
  std::string printed;  ///< What the kernel gave to `printf`.
  /// Of which threads touched which addresses, in order. Launches that agree in it have the same races.
  uint64_t access_digest = 0;
  uint64_t warp_instructions = 0;
  uint64_t matrix_instructions = 0;  ///< How many of them were products on tensor cores.

  bool clean() const { return ending == Ending::Finished && findings.empty() && omitted_findings == 0; }
};

/// A parsed PTX file. Copies are cheap, and any number of threads may launch from one at once.
class Module {
 public:
  /// The PTX of several sources, one after another, is linked.
  /// Throws an `Error` that starts with `file_name` and a line if the text is not PTX.
  explicit Module(std::string_view ptx, std::string_view file_name = "ptx");

  const std::vector<Kernel>& kernels() const;

  /// Throws an `Error` that lists the kernels if there is none of this name.
  const Kernel& kernel(std::string_view name) const;

  /// The 90 of `.target sm_90a`.
  int capability() const;
  /// Decodes the kernel, and throws as `launch` does for an instruction that the simulator lacks.
  Resources resources(std::string_view kernel_name) const;
  /// Why a GPU would refuse the launch; empty if it would not. Throws as `resources` does.
  std::string why_refused(std::string_view kernel_name, const Launch& launch) const;

  std::vector<Variable> variables() const;
  /// Those that the kernel or its callees name.
  std::vector<Variable> variables_of(std::string_view kernel_name) const;
  /// The same code, with every variable in `Launch::memory`, where it lasts from one launch to the next.
  Module placed_at(VariableAddresses addresses) const;
  /// The bytes that a placed variable starts with; the rest are zero.
  std::vector<std::byte> first_bytes(const std::string& variable) const;

  /// Runs the whole grid; the same launch always has the same outcome. Unless they have been placed, the
  /// module's variables start afresh.
  /// A kernel is decoded at its first launch. Throws an `Error`, before anything runs, if the kernel holds an
  /// instruction that the simulator lacks or if a GPU would refuse the launch.
  Outcome launch(std::string_view kernel_name, const Launch& launch) const;

 private:
  struct Contents;
  std::shared_ptr<Contents> contents_;
};

}  // namespace surefuse::sim
