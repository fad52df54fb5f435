#include "twins.h"

namespace surefuse::sim {
namespace {

constexpr Twins kWaitingFaults[] = {
    {"BarrierThatHalfAWarpSkips", "barrier", 1, 32, R"(
      if (!FAULTY || t < 16) __syncthreads();
      y[t] = x[t];)"},
    {"BarrierThatAWarpSkips", "barrier", 1, 64, R"(
      if (!FAULTY || t >= 32) __syncthreads();
      y[t] = x[t];)"},
    {"SkippingIsNotReturningEarly", "barrier", 1, 64, R"(
      y[t] = x[t];
      if (!FAULTY && t >= 40) return;
      if (t < 40) __syncthreads();
      scratch[t] = 1;)"},
    {"BarrierInALoopOfUnevenLength", "barrier", 1, 64, R"(
      float sum = 0;
      for (int j = FAULTY ? t : 0; j < n + 10; j += 64) {
        sum += x[j % n];
        __syncthreads();
      }
      y[t] = sum;)"},
    {"WarpsAtDifferentBarriers", "barrier", 1, 64, R"(
      if (FAULTY && t < 32) PTX("bar.sync 0; // one"); else PTX("bar.sync 0; // another");
      y[t] = 0;)"},
    {"LanesAtDifferentAlignedBarriers", "barrier", 1, 32, R"(
      if (FAULTY) { if (t % 2) PTX("bar.sync 0; // one"); else PTX("bar.sync 0; // another"); }
      else { if (t % 2) PTX("barrier.sync 0; // one"); else PTX("barrier.sync 0; // another"); }
      y[t] = 0;)"},
    {"NamedBarrierThatTooFewReach", "barrier", 1, 96, R"(
      if (t < 96 - 32 * FAULTY) PTX("bar.sync 1, 96;");
      y[t] = 0;)"},
    {"ShuffleThatNamesLanesWaitingElsewhere", "barrier", 1, 32, R"(
      float v = x[t];
      if (t < 16) v = __shfl_xor_sync(FAULTY ? ~0u : 0xffffu, v, 1);
      __syncthreads();
      y[t] = v;)"},
    {"ShuffleByALaneOutsideItsMask", "barrier", 1, 32, R"(
      y[t] = __shfl_xor_sync(FAULTY ? 0xffffu : ~0u, x[t], 1);)"},
    {"ShuffleFromALaneThatDoesNotExist", "barrier", 1, 20, R"(
      const float other = __shfl_down_sync(~0u, x[t], 4);
      y[t] = FAULTY || t + 4 < n ? other : 0;)"},
    {"ClusterWaitWithoutAnArrival", "barrier", 2, 32, R"(
      if (!FAULTY || blockIdx.x == 0) PTX("barrier.cluster.arrive;");
      PTX("barrier.cluster.wait;");
      y[i] = 0;)",
     2},

    {"FlagThatNobodySets", "no-progress", 2, 32, R"(
      if (!FAULTY && i == n - 1) atomicExch(flags, 1);
      while (atomicAdd(flags, 0) == 0) {}
      y[i] = 0;)"},
    {"LoopThatStepsOverItsEnd", "no-progress", 1, 32, R"(
      long long j = FAULTY;
      while (j != n) asm volatile("add.s64 %0, %0, 2;" : "+l"(j));
      y[t] = j;)"},
    {"StrideThatNeverShrinks", "no-progress", 2, 64, R"(
      for (int stride = n; stride > 0; stride = (stride + FAULTY) / 2) __syncthreads();
      y[i] = 0;)"},
    {"MbarrierThatExpectsTooMany", "no-progress", 1, 64, R"(
      __shared__ long long barrier;
      if (t == 0) mbarrier_init(&barrier, 64 + FAULTY);
      __syncthreads();
      mbarrier_arrive(&barrier);
      mbarrier_wait(&barrier, 0);
      y[t] = 0;)"},
    {"GridBarrierOverMoreBlocksThanFit", "no-progress", 300, 1024, R"(
      const int blocks = FAULTY ? 300 : 200;
      if (t == 0 && blockIdx.x < blocks) {
        atomicAdd(flags, 1);
        while (atomicAdd(flags, 0) < blocks) {}
      }
      __syncthreads();
      y[i] = 0;)"},
    {"RecursionWithoutEnd", "no-progress", 1, 2, R"(
      struct Walk {
        __device__ __noinline__ static float from(const float* x, int at) {
          return at == 0 ? 0 : sinf(from(x, at - 1 + FAULTY) + x[0]);
        }
      };
      y[t] = Walk::from(x, n);)"},
};

SUREFUSE_TWINS(Waiting, kWaitingFaults);

}  // namespace
}  // namespace surefuse::sim
