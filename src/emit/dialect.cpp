#include "emit/dialect.h"

namespace surefuse::emit {

const Dialect& dialect_of(const plan::Target& target) {
  if (target.kind == plan::Target::Kind::Cpu) {
    static const Dialect cpu{.extension = ".cpp",
                             .flags = "-std=c++17 -fno-fast-math -ffp-contract=off -fno-math-errno",
                             .block_index = "block_index",
                             .unroll = "#pragma GCC unroll",
                             .addresses_registers = true,
                             .helpers = HelperLibrary({"cpu", "common"})};
    return cpu;
  }
  if (target.kind == plan::Target::Kind::Cuda) {
    static const Dialect cuda{.extension = ".cu",
                              .flags = "--fmad=false",
                              .block_index = "blockIdx.x",
                              .unroll = "#pragma unroll",
                              .in_place = "__grid_constant__ ",
                              .traps = true,
                              .contracts_by_default = true,
                              .helpers = HelperLibrary({"cuda", "gpu", "common"})};
    return cuda;
  }
  static const Dialect hip{.extension = ".hip",
                           .flags = "-ffp-contract=off",
                           .block_index = "blockIdx.x",
                           .unroll = "#pragma unroll",
                           .traps = true,
                           .helpers = HelperLibrary({"hip", "gpu", "common"})};
  return hip;
}

}  // namespace surefuse::emit
