#include "backend/flags.h"

#include <optional>

namespace surefuse::backend {
namespace {

struct Flag {
  Toolchain toolchain;
  const char* text;
  int since_version = 0;
  std::optional<Format> only_for;
};

#ifdef __aarch64__
constexpr const char* kThisProcessor = "-mcpu=native";
#else
constexpr const char* kThisProcessor = "-march=native";
#endif

constexpr Flag kFlags[] = {
    {Toolchain::Nvrtc, "--std=c++17"},
    {Toolchain::Nvrtc, "--fmad=false"},
    {Toolchain::Nvrtc, "--minimal", 1204},   // saves parsing the built-in texture and runtime headers
    {Toolchain::Nvrtc, "--no-cache", 1209},  // its own cache would start the driver, and write to ~/.nv
    {Toolchain::Nvrtc, "--generate-line-info", 0, Format::Ptx},   // for the simulator's findings
    {Toolchain::Nvrtc, "--ptxas-options=-v", 0, Format::Binary},  // reports registers and spills

    {Toolchain::Hiprtc, "-std=c++17"},
    {Toolchain::Hiprtc, "-O3"},
    {Toolchain::Hiprtc, "-ffp-contract=off"},
    {Toolchain::Hiprtc, "-fno-gpu-flush-denormals-to-zero"},
    {Toolchain::Hiprtc, "-fhip-fp32-correctly-rounded-divide-sqrt"},
    {Toolchain::Hiprtc, "-fuse-cuid=none"},  // or a symbol is named after a random temporary folder

    // GCC and Clang spell all of these alike.
    {Toolchain::Host, "-std=c++17"},
    {Toolchain::Host, "-O2"},
    {Toolchain::Host, kThisProcessor},
    // Fast math is the default of Intel's compiler, and may be in CXX. This resets the next three.
    {Toolchain::Host, "-fno-fast-math"},
    {Toolchain::Host, "-ffp-contract=off"},
    {Toolchain::Host, "-fno-math-errno"},
    {Toolchain::Host, "-fno-trapping-math"},  // lets a reciprocal leave a loop that may not need it
    // The source has its own vectors, and GCC 12 builds a wrong mask for a loop with an invariant condition.
    {Toolchain::Host, "-fno-tree-vectorize"},
    {Toolchain::Host, "-ftree-slp-vectorize"},
    {Toolchain::Host, "-fno-exceptions"},
    {Toolchain::Host, "-Wno-psabi"},  // vectors wider than the processor's never cross the library's edge
    {Toolchain::Host, "-pipe"},
    {Toolchain::Host, "-fPIC"},
    {Toolchain::Host, "-shared"},
    // The process has the C library already, and linking it is slow. This also leaves out the start-up code
    // that would have a thread flush subnormals to zero.
    {Toolchain::Host, "-nostdlib"},
    {Toolchain::Host, "-lgcc"},

    // Once it has hoisted an array's address out of a loop, GCC may give its memory to another (bug 90348).
    {Toolchain::Gcc, "-fstack-reuse=none"},

    {Toolchain::Intel, "-no-intel-lib"},  // or it calls its own memset and math, which the process lacks
};

}  // namespace

std::vector<std::string> flags_for(Toolchain toolchain, Format format, int version) {
  std::vector<std::string> flags;
  for (const Flag& flag : kFlags) {
    if (flag.toolchain != toolchain || version < flag.since_version) continue;
    if (flag.only_for.value_or(format) == format) flags.emplace_back(flag.text);
  }
  return flags;
}

}  // namespace surefuse::backend
