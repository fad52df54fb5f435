// Finds registers that are touched while a `wgmma` still has them.
#pragma once

#include <cstdint>
#include <vector>

#include "sim/program.h"

namespace surefuse::sim {

/// One warp's. Groups of products are numbered from 1, in the order in which they are committed.
class InFlight {
 public:
  bool any() const { return newest_ > completed_; }
  uint32_t completed() const { return completed_; }

  void start(Warp& warp, const Instruction& product, uint32_t group);
  void complete(uint32_t group) { completed_ = group; }

  /// Called before each instruction, while there is `any`.
  void check(Warp& warp, const Instruction& instruction, Mask lanes);

 private:
  /// Compilers move accumulators from one virtual register to another, and leave it to the assembler to merge
  /// the two. So a `mov` is no use of one, but makes an `Alias` that must not be read either.
  enum class Use : uint8_t { Accumulator, Alias, Operand };

  struct Hold {
    uint32_t group = 0;
    Pc product = 0;
    Use use = Use::Accumulator;
  };

  bool is_held(Row row) const { return holds_[row].group > completed_; }
  static void report(Warp& warp, Pc pc, int lane, const Hold& hold, const char* verb);

  std::vector<Hold> holds_;  ///< By row.
  uint32_t newest_ = 0;
  uint32_t completed_ = 0;
};

}  // namespace surefuse::sim
