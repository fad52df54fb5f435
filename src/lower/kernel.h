// Kernel IR: structured SSA over short vectors, for one thread of one block.
//
// A value is visible after its instruction, in its own block and the blocks inside that. State that a loop
// carries lives in register buffers, so `For` and `If` have no results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/dtype.h"
#include "graph/ops.h"
#include "plan/math.h"
#include "plan/tiles.h"
#include "support/tensor_map_recipe.h"

namespace surefuse::ir {

/// An index into `Kernel::instructions`.
using Value = int;
constexpr Value kNone = -1;
using Block = std::vector<Value>;

struct Type {
  DType dtype = DType::I32;
  int lanes = 1;  // a power of two, 64 at most

  auto operator<=>(const Type&) const = default;
};

enum class Space : std::uint8_t { Global, Shared, Registers };

struct Buffer {
  std::string name;  // the program's own, where there is one: any text, and not unique
  Space space = Space::Global;
  DType dtype = DType::F32;

  // Global. A bool is a byte: 0 or 1 when written, true if not 0 when read.
  bool written = false;
  bool aliased = false;     // another parameter may point to the same memory
  bool is_awaited = false;  // an earlier kernel may write it until `Signal::AwaitDependencies`

  // Registers: an array of `count` vectors of `lanes`. Shared: `count` elements at `byte_offset`.
  std::int64_t count = 0;
  int lanes = 1;
  std::int64_t byte_offset = 0;           // a multiple of 16
  std::optional<plan::TileLayout> tiles;  // if it holds a product's operands

  /// Whether nothing writes it while the kernel runs.
  bool is_constant() const { return !written && !aliased && !is_awaited; }
};

/// A pointer to `buffer`, or with none a number passed by value.
struct Parameter {
  std::string name;
  DType dtype = DType::F32;
  int buffer = kNone;
};

enum class Scope : std::uint8_t { Block, Cluster };

enum class Signal : std::uint8_t {
  AwaitCopies,    // until this thread's `Copy` instructions have landed
  ClusterArrive,  // the first half of a cluster barrier that orders only the setting up of mbarriers
  ClusterWait,    // the second half
  // Programmatic dependent launch.
  LaunchDependents,   // the next kernel may start
  AwaitDependencies,  // until the earlier kernels have ended
};

/// The statements that a pipeline of tiles is made of. Nothing orders them but what they say themselves.
/// Operands before a semicolon are constants. A barrier is the `Address` of an mbarrier.
enum class TileOp : std::uint8_t {
  WarpIndex,    // (): gives the warp's number, in a way that the compiler knows to be uniform
  Elect,        // (): gives true in one thread of the warp
  WarpMinimum,  // (i32): gives the least of the warp
  WarpMaximum,
  SetRegisters,  // (count, grows;): for the warpgroup

  InitBarriers,       // (count, arrivals; first barrier), in one thread
  PublishBarriers,    // (): to the copy engine and the cluster, if a `Barrier` follows
  Await,              // (barrier, parity): until its phase of that parity has ended
  Expect,             // (barrier, bytes): arrives, and makes the phase wait for the copy engine
  Arrive,             // (barrier)
  ArriveAfterCopies,  // (barrier): arrives, and makes the phase wait for this thread's `Copy` instructions
  ArriveAsWarp,       // (blocks; barrier): once for the warp, in each of the cluster's first blocks

  PrefetchMap,   // (map)
  PrefetchLine,  // (global address): into the first-level cache
  CopyBox,  // (blocks; shared address, map, barrier, coordinates...): to each of the cluster's first blocks
  FenceProxy,  // (): lets `wgmma` read what this thread has stored

  // (rows, columns, parts; accumulators, left tile, right tile, first row, first column, step): adds the
  // product of so many rows of the left tile, and so many of each part of the right one. The accumulators are
  // pairs, laid out as `mma.sync` has them. Under `Kernel::multiplier`; `wgmma` is only started, and at
  // step 0 overwrites them.
  Multiply,
  // (accumulators, left, right tile): the same under `wgmma`, for a left operand that is pairs of 16-bit
  // floats in that layout. Its columns meet the rows of the tile.
  MultiplyRegisters,
  // (vectors, pairs): from such pairs, each thread of a row takes every fourth run of 8 columns
  TransposeQuads,
  // (pending; registers...): until only so many products are under way. Those registers are not touched
  // before.
  AwaitProducts,
  // (threads, piece, pitch, words in a line; elements, totals, line, segment): see schedule/look_back.h
  ScanSegment,

  // A CPU has only these. See schedule/cpu/panel.h.
  // (vectors, word stride, most rows; sums, left, row stride, panel, rows, words, whether the sums start at
  // 0)
  MultiplyPanel,
  // (pitch; to, from, stride, rows, elements, ahead): 16 rows of memory become the lanes of a panel's vectors
  TransposeWords,
  // (bytes ahead; sums, left, from, stride, rows, elements): one row times 16 rows of memory, with no panel
  MultiplyRow,
};

enum class Opcode : std::uint8_t {
  Constant,     // `literal`, a scalar
  Parameter,    // by-value parameter `number`
  BlockIndex,   // grids and blocks have one dimension; the blocks of a cluster are consecutive
  ThreadIndex,  // GPU only
  LaneIndex,    // the vector 0, 1, 2, ...

  Apply,  // the elementwise `op` at `accuracy`, with `graph::Op`'s meaning; all operands have the result's
          // lanes
  // (a, b): integers, with a >= 0 and b > 0 wherever the result matters. Or three i32 scalars (a, m, s), for
  // (a * m / 2^32 + a) / 2^s, all unsigned.
  Quotient,
  // (a, b): the scalar a + b, as the offset of an access. `b` is a constant once loops are unrolled, so it is
  // added to the address, where it costs no instruction.
  ImmediateOffset,
  // (key, counter), scalars with a counter that 4 divides: `graph::Op::Philox` of consecutive counters.
  PhiloxWords,
  Call,   // the lanewise device `helper`, of operands with one type; or one for a whole warp, if it is named
  Splat,  // (scalar)
  Half,   // (vector): its lower half if `number` is 0, else its upper; half of two lanes is a scalar
  Lane,   // (vector): its lane `number`
  Join,   // (a scalar for each lane)
  // (vectors): takes a lane of each in turn, and gives the vector `number` of that sequence; CPU only
  Interleave,

  // Global and shared memory, in elements. A scalar offset means consecutive elements, the first of them at
  // an address that is a multiple of `alignment` elements (1 to lanes); a vector offset gives one for each
  // lane. The mask is optional, and a scalar or a vector. A lane that is masked off touches no memory, and
  // reads zero.
  Load,   // (offset, mask) from `buffer`; from registers too, element by element, with no mask
  Store,  // (value, offset, mask) to `buffer`; on a GPU, an `op` other than `Copy` is atomic, on one integer
  // (scalar offset, mask, a constant for each lane): a `Load` from the offset plus each constant; CPU only
  LoadPattern,
  // (shared offset, offset, mask): starts an aligned `Load` of 4, 8 or 16 bytes of `type` from the global
  // buffer `number` into the shared `buffer`. All three are scalars.
  Copy,
  Prefetch,  // (offset, mask), both scalars: asks for that part of the global `buffer` to be cached

  Declare,    // register `buffer`, for the rest of this block
  Read,       // (index): that whole vector of register `buffer`
  Write,      // (value, index)
  Transpose,  // register `buffer`, which has as many vectors as lanes; CPU only

  Shuffle,  // (value, i32 bits): the value of the thread whose index is ours xor bits; whole waves take part
  LoadRemote,  // (offset, i32 rank): an unmasked `Load` from the shared `buffer` of that block of the cluster
  // An exchange within a cluster that needs no cluster barrier. Each mbarrier is a shared buffer, used once.
  InitMbarrier,  // `buffer` is to count `number` bytes
  // (scalar value, offset, i32 rank, mask): `st.async` to that block's shared `buffer` and mbarrier `number`
  StoreAsync,
  AwaitMbarrier,  // waits until `buffer` has counted its `number` bytes
  Barrier,        // waits for the threads of `scope`, and orders their accesses to shared memory
  Signal,         // `number` is a `Signal`
  Fault,  // (condition): if any lane is true a GPU traps, and a CPU kernel returns `number`, a `graph::Fault`

  Address,  // (offset): a place in `buffer`, or a tile if it holds those; () for all of a register buffer
  Map,      // tensor map `number`
  Tile,     // `number` is a `TileOp`

  For,  // (begin, end): runs `body` with this instruction's own value at begin, begin + 1, ..., end - 1
  If,   // (scalar condition): `body`, or else `otherwise`
};

struct Instruction {
  Opcode opcode = Opcode::Constant;
  Type type;  // of the result, if there is one
  std::vector<Value> operands;
  graph::Op op = graph::Op::Copy;
  plan::Accuracy accuracy = plan::Accuracy::Portable;
  graph::Literal literal;
  int number = 0;
  int buffer = kNone;
  int alignment = 1;
  bool streams = false;    // `Store`: past the caches; CPU only
  bool is_select = false;  // `If`: it stands for a `Where`, so the integers in its condition must wrap
  Scope scope = Scope::Block;
  int unroll = 1;  // `For`: how many iterations to unroll; `kUnrollAll` only with constant bounds
  Block body;
  Block otherwise;
  std::string name;  // a hint, as for buffers; may be empty
  const char* helper = nullptr;
};

constexpr int kUnrollAll = 0;

struct Kernel {
  std::string name;                   // an identifier, with a short hash of `identity`
  std::string identity;               // on one target, equal ones mean equal kernels
  std::vector<std::string> comments;  // lines that say what it computes, and for which sizes
  std::vector<Parameter> parameters;  // packed in this order, each at a multiple of its own size
  std::vector<TensorMapRecipe> maps;
  std::vector<Buffer> buffers;
  std::vector<Instruction> instructions;  // only those reached from `body` count
  Block body;

  /// How many launches one stands for. Each parameter is listed so many times in a row, and a block
  /// takes those of its own instance. The last is that instance's first block, which `BlockIndex` counts
  /// from.
  int instances = 1;
  int threads = 1;          // in a block
  int cluster = 1;          // blocks in a cluster
  int resident_blocks = 0;  // how many an SM should have registers for; 0 leaves that to the compiler
  std::int64_t shared_bytes = 0;
  /// It may start before earlier kernels end, and signals `AwaitDependencies` before it touches what they
  /// may.
  bool is_dependent_launch = false;
  bool awaits_caller = false;  // and before it touches anything, so it may follow any kernel in that way
  std::optional<plan::Multiplier> multiplier;  // if it has tiles
  bool rounds_to_tf32 = false;
  /// Whether an f32 or f64 NaN takes one encoding wherever its bits show: in a global buffer, a `Bitcast`,
  /// and the sign of a `CopySign`. Processors make different ones.
  bool one_nan = false;

  const Instruction& operator[](Value value) const { return instructions[value]; }
};

/// For people and tests to read: one line for each instruction.
std::string to_string(const Kernel& kernel);

}  // namespace surefuse::ir
