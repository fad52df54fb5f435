// What a kernel is compiled for. A plain value, so any machine can compile for any target.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "plan/math.h"

namespace surefuse::plan {

struct Target {
  enum class Kind : std::uint8_t { Cpu, Cuda, Hip };

  Kind kind = Kind::Cpu;
  std::string name = "cpu";           // "sm_90", "gfx942", "cpu"
  int wave_size = 1;                  // threads that can exchange registers
  int max_cluster = 1;                // blocks that can read each other's shared memory
  std::int64_t shared_bytes = 0;      // the most that one block can have
  int processors = 1;                 // SMs or compute units: those of the device, or of the usual one
  bool has_mma = false;               // tensor cores that a warp drives
  bool has_wgmma = false;             // those that a warpgroup drives, the copy engine, and `setmaxnreg`
  bool copies_async = false;          // from global to shared memory, past the registers
  bool has_dependent_launch = false;  // a kernel can begin before the one ahead of it has ended
  bool packs_halves = false;          // one instruction adds or multiplies two 16-bit floats
  bool simulated = false;             // a HIP target whose kernels go to the simulator, and so to PTX
  bool partitioned = false;           // a part of a GPU, whose `max_cluster` is under its architecture's

  bool is_gpu() const { return kind != Kind::Cpu; }
};

/// Under portable math a CPU follows a GPU's algorithms and orders, and otherwise its own.
inline bool is_tuned_for_cpu(const Target& target, const MathOptions& math) {
  return !target.is_gpu() && !math.portable;
}

/// The 90 of "sm_90" and of "sm_90a", which adds what only Hopper has; 0 for other names.
int capability_of(std::string_view name);

/// The target whose compiler accepts all that this one's kernels may use: sm_90a for sm_90.
Target with_all_instructions(Target target);

bool is_known_target(std::string_view name);

/// Throws an `Error` that lists the known targets if there is none of this name.
Target find_target(std::string_view name);

/// The same, but any other GPU's architecture is taken too, with limits that all of its generation have.
Target infer_target(std::string_view name);

}  // namespace surefuse::plan
