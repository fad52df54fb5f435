#include "twins.h"

namespace surefuse::sim {
namespace {

constexpr Twins kAccessFaults[] = {
    {"ReadPastAnInput", "out-of-bounds", 2, 32, R"(
      y[i] = FAULTY || i + 1 < n ? x[i + 1] : 0;)"},
    {"ReadBeforeAnInput", "out-of-bounds", 2, 32, R"(
      y[i] = FAULTY || i > 0 ? x[i - 1] : 0;)"},
    {"WritePastAnOutput", "out-of-bounds", 2, 32, R"(
      for (int j = i; j < n + FAULTY; j += n) y[j] = 1;)"},
    {"ReadFarPastAnInput", "out-of-bounds", 1, 32, R"(
      y[i] = x[i + (FAULTY ? 1ll << 38 : 0)];)"},
    {"ReadWhoseValueIsThrownAway", "out-of-bounds", 1, 32, R"(
      float unused;
      asm volatile("ld.global.f32 %0, [%1];" : "=f"(unused) : "l"(x + i + FAULTY));
      y[i] = 0;)"},
    {"VectorThatStraddlesTheEnd", "out-of-bounds", 1, 30, R"(
      const float4 v = ((const float4*)x)[FAULTY || i < 28 ? i / 4 : 0];
      y[i] = v.x + v.y + v.z + v.w;)"},
    {"OverrunIntoTheNextSharedArray", "out-of-bounds", 1, 32, R"(
      __shared__ float a[32], b[32];
      a[t] = x[t];
      b[t] = -x[t];
      __syncthreads();
      y[t] = a[FAULTY ? t + 1 : (t + 1) % 32] + b[31 - t];)"},
    {"OverrunOfDynamicSharedMemory", "out-of-bounds", 1, 32, R"(
      extern __shared__ float s[];
      ((volatile float*)s)[t + FAULTY] = x[t];
      y[t] = 0;)"},
    {"OverrunOfALocalArray", "out-of-bounds", 1, 32, R"(
      float a[8];
      for (int j = 0; j < 8; ++j) a[j] = x[j];
      y[t] = a[t % (8 + FAULTY)];)"},
    {"NullPointer", "out-of-bounds", 1, 32, R"(
      y[t] = (t < n - FAULTY ? x : (const float*)(size_t)flags[0])[t];)"},
    {"BlockOutsideTheCluster", "out-of-bounds", 2, 32, R"(
      __shared__ float s[32];
      s[t] = x[i];
      cluster_sync();
      y[i] = in_block(s, FAULTY ? blockIdx.x + 1 : blockIdx.x ^ 1)[t];
      cluster_sync();)",
     2},

    {"VectorLoadAtAnOddElement", "misaligned", 1, 32, R"(
      const float2 v = *(const float2*)(x + (FAULTY ? 1 : 2));
      y[t] = v.x + v.y;)"},
    {"SharedStoreAtAnOddByte", "misaligned", 1, 32, R"(
      __shared__ __align__(4) char bytes[256];
      *(volatile float*)(bytes + 8 * t + FAULTY * (t & 1)) = 1;
      y[t] = 0;)"},

    {"SharedElementThatNoThreadWrote", "uninitialized", 1, 64, R"(
      __shared__ float s[64];
      if (t < 64 - FAULTY) s[t] = x[t];
      __syncthreads();
      y[t] = s[63 - t];)"},
    {"SharedMemoryOfAnEarlierBlock", "uninitialized", 2, 32, R"(
      __shared__ float s[32];
      if (!FAULTY || blockIdx.x == 0) s[t] = 1;
      __syncthreads();
      y[i] = s[31 - t];)"},
    {"OutputThatIsAccumulatedInto", "uninitialized", 1, 32, R"(
      y[t] = (FAULTY ? y[t] : 0) + x[t];)"},
    {"HistogramThatWasNotCleared", "uninitialized", 1, 32, R"(
      __shared__ int bins[32];
      if (!FAULTY) bins[t] = 0;
      __syncthreads();
      atomicAdd(&bins[t % 4], 1);
      __syncthreads();
      y[t] = bins[t % 4];)"},
    {"SwapsOnUnwrittenScratch", "uninitialized", 2, 32, R"(
      add_by_swapping(FAULTY ? (int*)scratch : flags, 1);
      y[i] = 0;)"},
    {"BranchOnUnwrittenScratch", "uninitialized", 1, 32, R"(
      if (!FAULTY) scratch[t] = 0;
      __syncthreads();
      if (scratch[31 - t] > 0) flags[0] = 0;
      y[t] = 0;)"},
    {"LocalElementThatWasNotSet", "uninitialized", 1, 32, R"(
      float a[33];
      for (int j = 0; j < n - FAULTY; ++j) a[j] = x[j];
      y[t] = a[t];)"},
    {"UndefinedValuePassedThroughSharedMemoryAndAShuffle", "uninitialized", 1, 32, R"(
      __shared__ float a[32], b[32];
      if (t < 16) a[t] = x[t];
      __syncthreads();
      b[t] = 2 * a[31 - t];
      __syncthreads();
      y[t] = __shfl_sync(~0u, b[t ^ 1], FAULTY ? 15 : 16);)"},
    {"FieldOfAStructureThatIsCopiedWhole", "uninitialized", 1, 32, R"(
      struct __align__(8) Pair { short set, unset; float value; };
      __shared__ Pair from[32], to[32];
      from[t].set = t;
      from[t].value = x[t];
      __syncthreads();
      *(long long*)&to[t] = *(long long*)&from[31 - t];
      __syncthreads();
      const Pair pair = to[t ^ 1];
      y[t] = pair.value + (FAULTY ? pair.unset : pair.set);)"},
    {"BitFieldBesideOneThatWasSet", "uninitialized", 1, 32, R"(
      struct Bits { unsigned low : 3, middle : 6, high : 9; };
      __shared__ Bits bits[32];
      bits[t].middle = t;
      __syncthreads();
      y[t] = FAULTY ? bits[31 - t].low : bits[31 - t].middle;)"},
    {"HalfOfAPairBesideOneThatWasSet", "uninitialized", 1, 32, R"(
      __shared__ float s[64];
      s[t] = x[t];
      __syncthreads();
      unsigned pair;
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(s[63 - t]), "f"(s[31 - t]));
      asm("max.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(t));
      y[t] = FAULTY ? pair >> 16 : pair & 0xffff;)"},
    {"Fp8BesideOneThatWasSet", "uninitialized", 1, 32, R"(
      __shared__ float s[64];
      s[t] = x[t];
      __syncthreads();
      unsigned short narrow;
      unsigned wide;
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(narrow) : "f"(s[63 - t]), "f"(s[31 - t]));
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide) : "h"(narrow));
      asm("cvt.rn.satfinite.e5m2x2.f16x2 %0, %1;" : "=h"(narrow) : "r"(wide));
      y[t] = FAULTY ? narrow >> 8 : narrow & 0xff;)"},
    {"LogicBesideBitsThatWereSet", "uninitialized", 1, 32, R"(
      __shared__ unsigned s[64];
      ((short*)s)[2 * t] = t;
      __syncthreads();
      unsigned word = s[31 - t];
      asm("lop3.b32 %0, %0, %1, %2, 0x96;" : "+r"(word) : "r"(s[t ^ 1]), "r"(t));
      asm("xor.b32 %0, %0, %1; not.b32 %0, %0;" : "+r"(word) : "r"(s[t ^ 2]));
      y[t] = FAULTY ? word >> 16 : word & 0xffff;)"},
    {"CarryFromBitsThatWereNotSet", "uninitialized", 1, 32, R"(
      __shared__ unsigned s[32];
      ((short*)s)[2 * t + FAULTY] = t;
      __syncthreads();
      unsigned word = s[31 - t];
      asm("add.u32 %0, %0, 0x007f007f;" : "+r"(word));
      y[t] = FAULTY ? word >> 16 : word & 0xffff;)"},
    {"MbarrierThatWasNotInitialized", "uninitialized", 1, 32, R"(
      __shared__ long long barrier;
      if (t == 0 && !FAULTY) mbarrier_init(&barrier, 32);
      __syncthreads();
      mbarrier_arrive(&barrier);
      mbarrier_wait(&barrier, 0);
      y[t] = 0;)"},

    {"LastElementLeftOut", "unwritten-output", 2, 32, R"(
      if (i < n - FAULTY) y[i] = x[i];)"},
    {"HalfOfEachElementLeftOut", "unwritten-output", 1, 32, R"(
      if (FAULTY) ((short*)y)[2 * t] = 0; else y[t] = 0;)"},

    {"InputUsedAsScratch", "input-modified", 1, 32, R"(
      float* place = FAULTY ? (float*)x : scratch;
      place[t] = x[t] + 1;
      __syncthreads();
      y[t] = place[31 - t];)"},
    {"AtomicOnAnInput", "input-modified", 1, 32, R"(
      y[t] = atomicAdd(FAULTY ? (int*)x : flags, 1);)"},
};

SUREFUSE_TWINS(Access, kAccessFaults);

}  // namespace
}  // namespace surefuse::sim
