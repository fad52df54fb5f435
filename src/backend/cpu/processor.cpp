#include "backend/cpu/processor.h"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include "support/files.h"

namespace surefuse::backend {
namespace {

#ifdef __x86_64__
struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf read_leaf(unsigned number, unsigned part = 0) {
  Leaf leaf;
  __get_cpuid_count(number, part, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

/// The vector registers that the system saves: those of SSE, AVX and AVX-512, and APX's.
std::uint64_t enabled_registers() {
  if ((read_leaf(1).ecx & bit_OSXSAVE) == 0) return 0;
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low & 0x800e6;
}

/// Only the instructions that a compiler may choose: the other bits differ between hypervisors and
/// microcodes.
std::vector<std::uint64_t> read_features() {
  const Leaf seventh = read_leaf(7);
  return {read_leaf(1).ecx & (bit_SSE3 | bit_SSSE3 | bit_FMA | bit_SSE4_1 | bit_SSE4_2 | bit_MOVBE |
                              bit_POPCNT | bit_AVX | bit_F16C),
          seventh.ebx & (bit_BMI | bit_AVX2 | bit_BMI2 | bit_AVX512F | bit_AVX512DQ | bit_ADX |
                         bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL),
          seventh.ecx & (bit_AVX512VBMI | bit_AVX512VBMI2 | bit_GFNI | bit_AVX512VNNI | bit_AVX512BITALG |
                         bit_AVX512VPOPCNTDQ),
          seventh.edx & bit_AVX512FP16,
          read_leaf(7, 1).eax & (bit_AVXVNNI | bit_AVX512BF16),
          read_leaf(0x80000001).ecx & (bit_LZCNT | bit_SSE4a | bit_XOP | bit_FMA4 | bit_TBM),
          enabled_registers()};
}
#else
std::vector<std::uint64_t> read_features() { return {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}; }
#endif

}  // namespace

std::string processor_model() {
  const std::string path = "/proc/cpuinfo";
  const std::string text = is_file(path) ? read_file(path) : "";
  const std::size_t colon = text.find(": ", text.find("model name"));
  if (colon == std::string::npos) return "CPU";
  return text.substr(colon + 2, text.find('\n', colon) - colon - 2);
}

std::vector<std::uint64_t> processor_features() {
  static const std::vector<std::uint64_t> features = read_features();  // in a virtual machine `cpuid` is slow
  return features;
}

}  // namespace surefuse::backend
