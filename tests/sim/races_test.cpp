#include "twins.h"

namespace surefuse::sim {
namespace {

constexpr Twins kRacesInABlock[] = {
    {"ReadOfWhatAnotherWarpWrites", "race", 1, 64, R"(
      __shared__ float s[64];
      s[t] = x[t];
      if (!FAULTY) __syncthreads();
      y[t] = s[63 - t];)"},
    {"ReadThatTheScheduleHappensToPutLast", "race", 1, 64, R"(
      __shared__ float s[32];
      if (t < 32) s[t] = x[t];
      if (!FAULTY) __syncthreads();
      y[t] = t < 32 ? 0 : s[t - 32];)"},
    {"TileOverwrittenWhileItIsRead", "race", 1, 64, R"(
      __shared__ float s[64];
      float sum = 0;
      for (int round = 0; round < n / 16; ++round) {
        s[t] = x[t] + round;
        __syncthreads();
        sum += s[63 - t];
        if (!FAULTY) __syncthreads();
      }
      y[t] = sum;)"},
    {"WriteAfterOneOfManyReaders", "race", 1, 96, R"(
      __shared__ float s;
      if (t == 0) s = x[0];
      __syncthreads();
      y[t] = s;
      if (FAULTY) { if (t >= 32) PTX("bar.sync 1, 64;"); } else { __syncthreads(); }
      if (t == 95) *(volatile float*)&s = 1;)"},
    {"WarpReductionThroughVolatile", "race", 1, 32, R"(
      __shared__ volatile float s[32];
      s[t] = x[t];
      __syncwarp();
      for (int step = 16; step > 0; step /= 2) {
        if (t < step) s[t] += s[t + step];
        if (!FAULTY) __syncwarp();
      }
      __syncwarp();
      y[t] = s[0];)"},
    {"ShuffleInPlaceOfSyncwarp", "race", 1, 32, R"(
      __shared__ float s[32];
      s[t] = x[t];
      const float v = __shfl_xor_sync(~0u, x[t], 1);
      if (!FAULTY) __syncwarp();
      y[t] = v + s[31 - t];)"},
    {"SyncwarpOfTheWrongHalf", "race", 1, 32, R"(
      __shared__ float s[32];
      s[t] = x[t];
      __syncwarp(t < 16 ? 0xffffu : 0xffff0000u);
      y[t] = s[t ^ (FAULTY ? 16 : 8)];)"},
    {"LanesStoreDifferentValuesToOnePlace", "race", 1, 32, R"(
      __shared__ float s;
      s = FAULTY ? t : n;
      __syncthreads();
      y[t] = s;)"},
    {"BytesOfOneWord", "race", 1, 64, R"(
      __shared__ char s[64];
      s[FAULTY ? t / 2 : t] = t;
      __syncthreads();
      y[t] = s[t / 2];)"},
    {"PlainReadOfAnAtomicSum", "race", 1, 64, R"(
      __shared__ int sum;
      if (t == 0) sum = 0;
      __syncthreads();
      atomicAdd(&sum, t);
      if (!FAULTY) __syncthreads();
      y[t] = t == 63 ? sum : 0;)"},
    {"PlainReadThatNoSwapTests", "race", 1, 64, R"(
      __shared__ int sum;
      if (t == 0) sum = 0;
      __syncthreads();
      add_by_swapping(&sum, t);
      if (!FAULTY) __syncthreads();
      y[t] = t == 63 ? sum : 0;)"},
    {"NamedBarrierThatLeavesTheWriterOut", "race", 1, 96, R"(
      __shared__ float s[32];
      if (t < 32) s[t] = x[t];
      if (t / 32 == FAULTY) PTX("bar.arrive 1, 64;");
      if (t >= 64) PTX("bar.sync 1, 64;");
      y[t] = t >= 64 ? s[t - 64] : 0;)"},
    {"AsyncCopyReadBeforeItsWait", "race", 1, 32, R"(
      __shared__ float s[32];
      copy_async(&s[t], &x[t]);
      if (!FAULTY) PTX("cp.async.wait_all;");
      __syncthreads();
      y[t] = s[t];)"},
    {"AsyncGroupThatIsStillPending", "race", 1, 32, R"(
      __shared__ float s[2][32];
      for (int stage = 0; stage < 2; ++stage) {
        copy_async(&s[stage][t], &x[t]);
        PTX("cp.async.commit_group;");
      }
      PTX("cp.async.wait_group 1;");
      y[t] = s[FAULTY][t];
      PTX("cp.async.wait_group 0;");)"},
    {"AsyncCopyOfAnotherThread", "race", 1, 64, R"(
      __shared__ float s[64];
      copy_async(&s[t], &x[t]);
      if (FAULTY) __syncthreads();
      PTX("cp.async.wait_all;");
      if (!FAULTY) __syncthreads();
      y[t] = s[63 - t];)"},
    {"WriteAfterArrivingAtAnMbarrier", "race", 1, 64, R"(
      __shared__ long long barrier;
      __shared__ float s[64];
      if (t == 0) mbarrier_init(&barrier, 64);
      __syncthreads();
      if (!FAULTY) s[t] = x[t];
      mbarrier_arrive(&barrier);
      if (FAULTY) s[t] = x[t];
      mbarrier_wait(&barrier, 0);
      y[t] = s[63 - t];)"},
    {"BulkCopyReadBeforeItsMbarrier", "race", 1, 64, R"(
      __shared__ long long barrier;
      __shared__ __align__(16) float s[64];
      if (t == 0) {
        mbarrier_init(&barrier, 1);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 256;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                     :: "r"(shared_address(s)), "l"(x), "r"(shared_address(&barrier)) : "memory");
      }
      __syncthreads();
      if (!FAULTY) mbarrier_wait(&barrier, 0);
      y[t] = s[63 - t];)"},
};

constexpr Twins kRacesBetweenBlocks[] = {
    {"BlocksWriteOneValueToOnePlace", "race", 2, 32, R"(
      y[i] = 0;
      if (t == 0 && (FAULTY || blockIdx.x == 0)) scratch[0] = 1;)"},
    {"SumWithoutAtomics", "race", 4, 32, R"(
      if (t == 0) { if (FAULTY) flags[0] += 1; else atomicAdd(flags, 1); }
      y[i] = 0;)"},
    {"PlainWriteAmongSwaps", "race", 4, 64, R"(
      if (FAULTY && i == 0) flags[0] = 1;
      add_by_swapping(flags, 1);
      y[i] = 0;)"},
    {"ReadOfAnEarlierBlocksResult", "race", 2, 32, R"(
      scratch[i] = x[i];
      __threadfence();
      __syncthreads();
      y[i] = scratch[FAULTY ? t : i ^ 1];)"},
    {"AtomicOfBlockScope", "race", 2, 32, R"(
      if (FAULTY) atomicAdd_block(flags, 1); else atomicAdd(flags, 1);
      y[i] = 0;)"},
    {"LastBlockWithoutFences", "race", 40, 64, R"(
      __shared__ bool last;
      scratch[i] = x[i];
      if (!FAULTY) __threadfence();
      __syncthreads();
      if (t == 0) last = atomicAdd(flags, 1) == gridDim.x - 1;
      __syncthreads();
      float sum = 0;
      if (last) {
        if (!FAULTY) __threadfence();
        for (int j = t; j < n; j += 64) sum += scratch[j];
        if (t == 0) flags[0] = 0;
      }
      y[i] = sum;)"},
    {"LastBlockWhoseOtherThreadsAreNotWaitedFor", "race", 3, 64, R"(
      scratch[i] = x[i];
      if (!FAULTY) __syncthreads();
      float sum = 0;
      if (t == 0) {
        __threadfence();
        if (atomicAdd(flags, 1) == gridDim.x - 1) for (int j = 0; j < n; ++j) sum += scratch[j];
      }
      y[i] = sum;)"},
    {"FenceOfBlockScope", "race", 2, 1, R"(
      if (i == 1) {
        scratch[0] = 1;
        if (FAULTY) __threadfence_block(); else __threadfence();
        atomicExch(flags, 1);
      } else {
        while (atomicAdd(flags, 0) == 0) {}
        __threadfence();
      }
      y[i] = scratch[0];)"},
    {"ReaderWithoutAFence", "race", 2, 1, R"(
      if (i == 0) {
        scratch[0] = 1;
        __threadfence();
        atomicExch(flags, 1);
      } else {
        while (atomicAdd(flags, 0) == 0) {}
        if (!FAULTY) __threadfence();
      }
      y[i] = scratch[0];)"},
    {"VolatileFlagWithoutFences", "race", 2, 1, R"(
      volatile int* flag = flags;
      if (i == 0) {
        *(volatile float*)scratch = 1;
        if (!FAULTY) __threadfence();
        *flag = 1;
      } else {
        while (*flag == 0) {}
        if (!FAULTY) __threadfence();
        *flag = 0;
      }
      y[i] = *(volatile float*)scratch;)"},
    {"LanesThatDoNotWaitForTheOneThatAcquires", "race", 2, 32, R"(
      int ready = 0;
      if (blockIdx.x == 0) {
        scratch[t] = 1;
        __syncwarp();
        if (t == 0) asm volatile("st.release.gpu.s32 [%0], 1;" :: "l"(flags) : "memory");
      } else {
        while (t == 0 && !ready) asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(ready) : "l"(flags) : "memory");
        ready = FAULTY ? 1 : __shfl_sync(~0u, ready, 0);
      }
      y[i] = ready ? scratch[t] : 0;)"},
    {"RelaxedInPlaceOfRelease", "race", 6, 1, R"(
      int ready = i == 5;
      while (!ready) asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(ready) : "l"(flags + i + 1) : "memory");
      y[i] = scratch[i] = i == 5 ? 0 : scratch[5] + scratch[i + 1];
      if (FAULTY) asm volatile("st.relaxed.gpu.s32 [%0], 1;" :: "l"(flags + i) : "memory");
      else asm volatile("st.release.gpu.s32 [%0], 1;" :: "l"(flags + i) : "memory");)"},
    {"LockReleasedWithoutAFence", "race", 3, 40, R"(
      while (atomicCAS(flags, 0, 1) != 0) {}
      if (!FAULTY) __threadfence();
      y[i] = ++flags[1];
      if (!FAULTY) __threadfence();
      atomicExch(flags, 0);)"},
    {"BlockBarrierInPlaceOfTheClusters", "race", 4, 64, R"(
      __shared__ float s[64];
      cluster_sync();
      s[t] = x[i];
      if (FAULTY) __syncthreads(); else cluster_sync();
      y[i] = in_block(s, blockIdx.x % 2 ^ 1)[t];
      cluster_sync();)",
     2},
    {"RelaxedArrivalAtTheClusterBarrier", "race", 2, 32, R"(
      __shared__ float s[32];
      s[t] = x[i];
      if (!FAULTY) PTX("fence.acq_rel.cluster;");
      PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
      y[i] = in_block(s, blockIdx.x ^ 1)[t];
      PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");)",
     2},
    {"BlockExitsAfterItsMemoryIsRead", "race", 2, 32, R"(
      __shared__ float s[32];
      s[t] = x[i];
      cluster_sync();
      y[i] = in_block(s, 0)[t];
      if (!FAULTY) cluster_sync();)",
     2},
    {"BlockExitsBeforeItsMemoryIsRead", "race", 2, 32, R"(
      __shared__ float s[32];
      s[t] = x[i];
      cluster_sync();
      y[i] = in_block(s, 1)[t];
      if (!FAULTY) cluster_sync();)",
     2},
    {"WriteToABlockThatMayNotHaveStarted", "race", 2, 32, R"(
      __shared__ float s[32];
      if (!FAULTY) cluster_sync();
      in_block(s, blockIdx.x ^ 1)[t] = x[i];
      cluster_sync();
      y[i] = s[t];)",
     2},
    {"AsyncStoreReadBeforeItsMbarrier", "race", 2, 32, R"(
      __shared__ long long barrier;
      __shared__ float s[32];
      if (t == 0) {
        mbarrier_init(&barrier, 1);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" :: "r"(shared_address(&barrier)) : "memory");
      }
      cluster_sync();
      asm volatile("st.async.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];"
                   :: "l"(in_block(s + t, blockIdx.x ^ 1)), "f"(x[i]), "l"(in_block(&barrier, blockIdx.x ^ 1)) : "memory");
      if (!FAULTY) mbarrier_wait(&barrier, 0);
      cluster_sync();
      y[i] = s[31 - t];)",
     2},
};

SUREFUSE_TWINS(InABlock, kRacesInABlock);
SUREFUSE_TWINS(BetweenBlocks, kRacesBetweenBlocks);

}  // namespace
}  // namespace surefuse::sim
