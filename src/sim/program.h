// A kernel and the functions that it calls, decoded once: operands are rows of a warp's register file, and
// each instruction points at the code that runs it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sim/addresses.h"
#include "sim/float_format.h"
#include "sim/lanes.h"
#include "sim/ptx/types.h"

namespace surefuse::sim {

struct Warp;
struct Instruction;

/// Registers, literals, special registers and the addresses of variables all have rows.
using Row = uint32_t;
/// Takes results that are thrown away. As a guard it means none.
inline constexpr Row kNoRow = 0;

using Pc = uint32_t;
using Handler = void (*)(Warp&, const Instruction&, Mask);
/// Runs once all the lanes that take part have arrived, each perhaps at an instruction of its own.
using Collective = void (*)(Warp&, Mask);

enum class Order : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, AcquireRelease };
constexpr bool acquires(Order order) { return order == Order::Acquire || order == Order::AcquireRelease; }
constexpr bool releases(Order order) { return order == Order::Release || order == Order::AcquireRelease; }

/// With one GPU, `.sys` is `Grid` too.
enum class Scope : uint8_t { Block, Cluster, Grid };
inline constexpr int kScopes = 3;

/// How an undefined input affects an instruction.
enum class Flow : uint8_t {
  Compute,  ///< The outputs are undefined.
  Select,   ///< Only the condition and the chosen input count.
  Bits,     ///< It moves or masks bits, and only those that come from undefined ones are undefined.
  Sum,      ///< Only the bits from the lowest undefined one upwards are undefined.
  Use,      ///< It is a finding.
  Memory,   ///< It is a finding in the address; the handler follows the data.
  Meeting,  ///< The collective follows it from lane to lane.
};

/// Where a thread can be after an instruction, unless its guard is false.
enum class Successor : uint8_t { Next, Target, Table, Callee, Caller, None };

/// The modifiers that arithmetic reads as it runs.
struct Mode {
  Type type = Type::B32;
  Type source_type = Type::B32;
  Rounding rounding = Rounding::Nearest;
  bool flush = false;     ///< `.ftz`
  bool saturate = false;  ///< `.sat`
  bool finite = false;    ///< `.satfinite`
  bool relu = false;
  uint8_t variant = 0;  ///< Its meaning is the instruction's own.

  bool operator==(const Mode&) const = default;
};

struct Instruction {
  static constexpr int kMaxInputs = 18;
  static constexpr int kMaxOutputs = 8;

  Handler run = nullptr;
  Row guard = kNoRow;
  bool guard_negated = false;
  Flow flow = Flow::Compute;
  uint8_t input_count = 0;
  uint8_t output_count = 0;
  /// For `Flow::Bits`: the first few inputs give the bits, and the rest steer them.
  uint8_t moved_inputs = 0;
  uint8_t result_bits = 0;    ///< For `Flow::Bits` and `Flow::Sum`.
  bool is_move = false;       ///< A `mov`, which the assembler mostly removes.
  bool is_butterfly = false;  ///< A `shfl.bfly`
  Mode mode;
  std::array<Row, kMaxOutputs> out{};
  std::array<Row, kMaxInputs> in{};

  // Memory. The address is `in[0] + offset`.
  Space space = Space::Generic;
  Order order = Order::Weak;
  Scope scope = Scope::Grid;
  bool result_is_read = false;
  bool is_compare_and_swap = false;
  bool stores_loaded_value = false;
  bool stores_computed_value = false;  ///< Some of it came through arithmetic, and not only moves and masks.
  bool polls = false;                  ///< A volatile load that a loop repeats until it likes the value.
  /// For a store: the bits of a lane's number along which butterfly shuffles have combined its value.
  uint8_t combined_lanes = 0;
  uint64_t offset = 0;

  // Control.
  Successor successor = Successor::Next;
  bool aligned = false;  ///< The lanes of a collective must all be at this one instruction.
  uint32_t target = 0;   ///< A `Pc`, or an index into one of the program's tables.
  Row members = kNoRow;
  Collective collective = nullptr;
};

struct Location {
  int ptx_line = 0;
  std::string_view source_file;
  int source_line = 0;
  std::string_view opcode;
};

/// A row that the start of a warp fills in.
struct Preset {
  Row row = kNoRow;
  uint64_t constant = 0;
  uint64_t (*special)(const Warp&, int lane) = nullptr;  ///< Added to `constant`.
  bool varies = false;                                   ///< From lane to lane.
};

struct GlobalVariable {
  std::string name;
  uint64_t size = 0;
  bool writable = false;
  std::vector<std::byte> first_bytes;  ///< The rest are zero.
  std::optional<size_t> parameter;     ///< Which of the kernel's parameters this is.
};

struct SharedVariable {
  std::string name;
  uint64_t base = 0;
  uint64_t size = 0;
  bool zeroed = false;
};

/// A `.local` array, or a `.param` variable of a call. Every thread has its own for each activation.
struct LocalVariable {
  std::string name;
  uint64_t size = 0;
  uint64_t stride = 0;  ///< From one activation to the next.
  uint32_t function = 0;
  Row address = kNoRow;
};

/// An argument or a result: a register, or the address of `size` bytes.
struct Passed {
  Row row = kNoRow;
  uint64_t size = 0;
};

struct Signature {
  std::vector<Passed> results;
  std::vector<Passed> arguments;
};

struct Function {
  std::string name;
  uint64_t address = 0;
  Pc entry = 0;
  Signature signature;
  std::vector<Row> registers;  ///< What a recursive call must save.
  std::vector<uint32_t> locals;
  /// The registers that some path reads before it assigns them, each with the first instruction that reads
  /// it.
  std::vector<std::pair<Row, Pc>> unassigned;
};

struct Call {
  std::optional<uint32_t> callee;  ///< Absent when `in[0]` holds its address.
  Signature signature;
};

/// A `cp.async.bulk` or a `cp.reduce.async.bulk`. The instruction's space is the destination's.
struct BulkCopy {
  Space source_space = Space::Global;
  Row destination = kNoRow;  ///< With `coordinates`, the one in global memory is the address of a tensor map.
  Row source = kNoRow;
  Row size = kNoRow;
  std::vector<Row> coordinates;
  Row barrier = kNoRow;  ///< Without one it joins a bulk group.
  Row blocks = kNoRow;   ///< The mask of a multicast.
  bool reduces = false;
};

/// A `wgmma.mma_async`
struct WarpgroupProduct {
  struct Operand {
    Type type = Type::F16;
    Row descriptor = kNoRow;  ///< Without one, the instruction's first inputs hold it.
    bool negated = false;
    bool transposed = false;
  };

  int columns = 0;
  Operand a;
  Operand b;
  std::vector<Row> accumulators;
  Row accumulates = kNoRow;  ///< A predicate: `scale-d`.
  Row metadata = kNoRow;     ///< Set if A is sparse.
  int selector = 0;          ///< Which lanes hold the metadata.
};

struct Program {
  std::vector<Instruction> code;
  std::vector<Location> locations;  ///< One for each instruction. They point into the parsed file.
  Row rows = 1;
  std::vector<Preset> presets;
  std::vector<Function> functions;  ///< The kernel is the first.
  std::vector<Call> calls;
  std::vector<std::vector<Pc>> branch_tables;
  std::vector<BulkCopy> bulk_copies;
  std::vector<WarpgroupProduct> products;
  std::vector<GlobalVariable> globals;
  std::vector<SharedVariable> shared;
  std::vector<LocalVariable> locals;
  std::string dynamic_shared_name = "dynamic shared memory";
  uint64_t dynamic_shared_alignment = 16;
  uint64_t static_shared_bytes = 0;
  uint64_t grid_barrier = 0;        ///< Its address, if cooperative groups ask for it.
  uint64_t shared_array_depth = 0;  ///< How far down `kDescriptorRange` the static arrays reach.
  /// What each thread starts with, if the kernel has a `setmaxnreg` that the assembler would keep; or else 0.
  uint32_t registers_at_entry = 0;

  uint64_t dynamic_shared_start() const {
    return round_up(kReservedSharedBytes + static_shared_bytes, dynamic_shared_alignment);
  }
  Pc pc_of(const Instruction& instruction) const { return static_cast<Pc>(&instruction - code.data()); }
};

}  // namespace surefuse::sim
