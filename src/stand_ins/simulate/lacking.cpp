// Every function of CUDA has a weak definition here, so any program loads, and fails only if it calls one.
#include "intercept/log.h"
#include "stand_ins/export.h"
#include "support/format.h"

namespace {

[[noreturn]] void lack(const char* name) {
  using namespace surefuse::intercept;
  Log(kSimulateLog).give_up(surefuse::formatted("the program calls {}, which the simulator lacks", name));
}

}  // namespace

#define SUREFUSE_FUNCTION(name) \
  SUREFUSE_EXPORT __attribute__((weak)) void name() { lack(#name); }
#include <cuda_functions.inc>  // from functions.txt
