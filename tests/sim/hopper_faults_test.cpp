// Faults of wgmma, of bulk copies and of the tensor maps that a kernel makes. `tests/check/hopper_test.cpp`
// plants those of a whole pipeline.
#include "twins.h"

namespace surefuse::sim {
namespace {

// A product of 64 by 8 by 16. B has 256 bytes, and A is in registers.
constexpr const char* kProducts = R"(
#define SUMS "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
__device__ void multiply(float (&d)[4], unsigned a, const void* b, unsigned long long gap = 128) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0,%1,%2,%3}, {%4,%4,%4,%4}, %5, 1, 1, 1, 0;"
               : SUMS : "r"(a), "l"(gap / 16 << 16 | (shared_address(b) & 0x3ffff) / 16) : "memory");
}
__device__ void begin(float (&d)[4]) { asm volatile("wgmma.fence.sync.aligned;" : SUMS :: "memory"); }
__device__ void commit() { PTX("wgmma.commit_group.sync.aligned;"); }
template <int kLeft = 0> __device__ void wait(float (&d)[4]) {
  asm volatile("wgmma.wait_group.sync.aligned %4;" : SUMS : "n"(kLeft) : "memory");
}
__device__ void fill(short* b, int t) { b[t] = 0x3f80; PTX("fence.proxy.async;"); __syncthreads(); }
#define TILE __shared__ __align__(128) short b[128]; float d[4] = {};
)";

constexpr Twins kProductFaults[] = {
    {"AccumulatorReadBeforeItsWait", "race", 1, 128, R"(TILE
      fill(b, t); begin(d); multiply(d, t, b); commit();
      if (!FAULTY) wait(d);
      y[t] = d[0] + d[3];)",
     1, "reads an accumulator", kProducts},
    {"AccumulatorOfAGroupThatTheWaitLeaves", "race", 1, 128, R"(TILE
      float e[4] = {};
      fill(b, t); begin(d); begin(e); multiply(d, t, b); commit(); multiply(e, t, b); commit();
      wait<1>(d);
      y[t] = FAULTY ? e[0] : d[0];
      wait(e);)",
     1, "reads an accumulator", kProducts},
    {"WaitWithoutACommit", "race", 1, 128, R"(TILE
      fill(b, t); begin(d); multiply(d, t, b);
      if (!FAULTY) commit();
      wait(d);
      y[t] = d[0];)",
     1, "reads an accumulator", kProducts},
    {"AccumulatorWrittenBeforeItsWait", "race", 1, 128, R"(TILE
      fill(b, t);
      PTX(".reg .f32 s<4>; wgmma.fence.sync.aligned;");
      asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {s0,s1,s2,s3}, {%0,%0,%0,%0}, %1, 0, 1, 1, 0;"
                   :: "r"(t), "l"(8ull << 16 | (shared_address(b) & 0x3ffff) / 16));
      commit();
      if (!FAULTY) wait(d);
      PTX("mov.f32 s2, 0f00000000;");
      y[t] = 0;)",
     1, "writes an accumulator", kProducts},
    {"OperandReloadedBeforeItsWait", "race", 1, 128, R"(TILE
      fill(b, t);
      #pragma unroll 1
      for (int k = 0; k < n / 32; ++k) {
        const unsigned a = __float_as_uint(x[(t + k) % 128]);
        begin(d); multiply(d, a, b); commit(); wait<FAULTY>(d);
      }
      wait(d);
      y[t] = d[0];)",
     1, "writes an operand register", kProducts},
    {"FirstProductWithoutItsFence", "race", 1, 128, R"(TILE
      fill(b, t);
      if (!FAULTY) begin(d);
      multiply(d, t, b); commit(); wait(d);
      y[t] = d[0];)",
     1, "no wgmma.fence", kProducts},
    {"TileRefilledBeforeTheWait", "race", 1, 128, R"(TILE
      fill(b, t); begin(d); multiply(d, t, b); commit();
      if (!FAULTY) wait(d);
      __syncthreads();
      b[t] = 0;
      wait(d);
      y[t] = d[0];)",
     1, "that wgmma may still be reading", kProducts},
    {"TileRefilledUnderAnotherWarpgroup", "race", 1, 256, R"(TILE
      fill(b, t % 128); begin(d); multiply(d, t, b); commit(); wait(d);
      if (!FAULTY) __syncthreads();
      if (t >= 128) b[t - 128] = 0;
      y[t] = d[0];)",
     1, "that wgmma may still be reading", kProducts},
    {"WaitForCopiesIsNoWaitForProducts", "race", 1, 128, R"(TILE
      fill(b, t); begin(d); multiply(d, t, b); commit();
      if (FAULTY) PTX("cp.async.wait_all;"); else wait(d);
      __syncthreads();
      b[t] = y[t] = 0;)",
     1, "that wgmma may still be reading", kProducts},
    {"TileWithoutAProxyFence", "race", 1, 128, R"(TILE
      b[t] = t;
      if (!FAULTY) PTX("fence.proxy.async.shared::cta;");
      __syncthreads(); begin(d); multiply(d, t, b); commit(); wait(d);
      y[t] = d[0];)",
     1, "no fence.proxy.async", kProducts},
    {"ProxyFenceThatOneWriterRuns", "race", 1, 128, R"(TILE
      b[t] = t;
      if (t == 0) PTX("fence.proxy.async;");
      __syncthreads();
      if (!FAULTY) PTX("fence.proxy.async;");
      begin(d); multiply(d, t, b); commit(); wait(d);
      y[t] = d[0];)",
     1, "no fence.proxy.async", kProducts},
    {"ProxyFenceForTheOtherSpace", "race", 1, 128, R"(TILE
      b[t] = t;
      if (FAULTY) PTX("fence.proxy.async.global;"); else PTX("fence.proxy.async.shared::cta;");
      __syncthreads(); begin(d); multiply(d, t, b); commit(); wait(d);
      y[t] = d[0];)",
     1, "no fence.proxy.async", kProducts},
    {"DescriptorWhoseOffsetLeavesItsArray", "out-of-bounds", 1, 128, R"(TILE
      __shared__ __align__(128) short other[128];
      fill(other, t); fill(b, t); begin(d); multiply(d, t, other); multiply(d, t, b, FAULTY ? 144 : 128); commit(); wait(d);
      y[t] = d[0];)",
     1, "offset 256 of b, which has 256 bytes", kProducts},
    {"DescriptorThatStartsPastItsArray", "out-of-bounds", 1, 128, R"(TILE
      __shared__ __align__(128) short other[128];
      fill(other, t); fill(b, t); begin(d); multiply(d, t, other); multiply(d, t, b + FAULTY * n); commit(); wait(d);
      y[t] = d[0];)",
     1, "offset 256 of b, which has 256 bytes", kProducts},
    {"TileThatIsPartlyUnwritten", "uninitialized", 1, 128, R"(TILE
      fill(b, FAULTY ? t % 120 : t); begin(d); multiply(d, t, b); commit(); wait(d);
      y[t] = d[1];)",
     1, "of b, which nothing has written", kProducts},
    {"ProductThatAWarpSkips", "barrier", 1, 128, R"(TILE
      fill(b, t); begin(d);
      if (!FAULTY || t < 96) multiply(d, t, b);
      commit(); wait(d);
      y[t] = d[0];)",
     1, "warp 3 did not", kProducts},
    {"ProductByHalfAWarpgroup", "barrier", 1, 192, R"(TILE
      fill(b, t % 128);
      if (FAULTY || t < 128) { begin(d); multiply(d, t, b); commit(); wait(d); }
      y[t] = d[0];)",
     1, "this one has 2", kProducts},
};

// `make_map` describes 64 floats, in a box of them all. It needs a whole warp.
constexpr const char* kCopies = R"(
#define REPLACE(field, ...) asm volatile("tensormap.replace.tile." field :: "l"(map), __VA_ARGS__ : "memory")
__device__ void make_map(int* map, const float* data, int t, int box = 64, int rank = 1) {
  map[t] = 0;
  __syncwarp();
  if (t == 0) {
    REPLACE("global_address.b1024.b64 [%0], %1;", "l"(data));
    REPLACE("rank.b1024.b32 [%0], %1;", "r"(rank - 1));
    REPLACE("elemtype.b1024.b32 [%0], %1;", "n"(7));
    REPLACE("global_dim.b1024.b32 [%0], 0, %1;", "r"(64));
    REPLACE("global_dim.b1024.b32 [%0], 1, %1;", "r"(1));
    REPLACE("box_dim.b1024.b32 [%0], 0, %1;", "r"(box));
    REPLACE("box_dim.b1024.b32 [%0], 1, %1;", "r"(1));
  }
  __syncwarp();
}
__device__ void release_map() { PTX("fence.proxy.tensormap::generic.release.gpu;"); }
__device__ void acquire_map(const void* map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map) : "memory");
}
__device__ void store_box(const void* map, const void* from, int at = 0) {
  asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%2]; cp.async.bulk.commit_group;"
               :: "l"(map), "r"(at), "r"(shared_address(from)) : "memory");
}
__device__ void store_bulk(void* to, const void* from) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
               :: "l"(to), "r"(shared_address(from)) : "memory");
}
__device__ void load_bulk(void* to, const void* from, void* barrier, int expected = 256) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%2], %3;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
               :: "r"(shared_address(to)), "l"(from), "r"(shared_address(barrier)), "r"(expected) : "memory");
}
#define TILE __shared__ __align__(128) float s[128]; __shared__ long long barriers[2]; \
  s[t] = s[t + 64] = x[t]; if (t < 2) mbarrier_init(barriers + t, 1); PTX("fence.proxy.async;"); __syncthreads();
#define MAPPED(...) TILE y[t] = 0; __syncthreads(); __shared__ __align__(128) int draft[32]; \
  __device__ static __align__(128) int map[32]; if (t >= 32) return; make_map(map, __VA_ARGS__);
#define STORE(...) if (t == 0) { release_map(); acquire_map(map); store_box(__VA_ARGS__); }
)";

constexpr Twins kCopyFaults[] = {
    {"WaitAtALaterMbarrier", "race", 1, 64, R"(TILE
      if (t == 0) { load_bulk(s, x, barriers); load_bulk(s + 64, x, barriers + 1); }
      mbarrier_wait(barriers + FAULTY, 0);
      y[t] = s[t];)",
     1, "may not be complete", kCopies},
    {"BytesThatNoPhaseExpects", "barrier", 1, 64, R"(TILE
      if (t == 0) load_bulk(s, x, barriers, FAULTY ? 128 : 256);
      y[t] = 0;)",
     1, "expects 128 bytes, and 256 arrive", kCopies},
    {"DataOverALiveMbarrier", "barrier", 1, 64, R"(TILE
      if (t == 0) {
        mbarrier_init(s + 2, 1);
        if (!FAULTY) asm volatile("mbarrier.inval.shared.b64 [%0];" :: "r"(shared_address(s + 2)) : "memory");
        load_bulk(s, x, barriers);
      }
      mbarrier_wait(barriers, 0);
      y[t] = s[t];)",
     1, "covers the mbarrier at offset 8", kCopies},
    {"SourceReusedBeforeItIsRead", "race", 1, 64, R"(TILE
      if (t == 0) store_bulk(y, s);
      if (t == 0 && !FAULTY) PTX("cp.async.bulk.wait_group.read 0;");
      __syncthreads();
      s[t] = 0;)",
     1, "may not be complete", kCopies},
    {"LanesThatStoreDifferentTilesToOnePlace", "race", 1, 64, R"(TILE
      if (t < 32) store_bulk(y, s + FAULTY * (t % 2) * 64);)",
     1, "may not be complete", kCopies},
    {"DestinationReadAfterAWaitForTheSource", "race", 1, 64, R"(TILE
      if (t == 0) { store_bulk(scratch, s); PTX("cp.async.bulk.wait_group.read 0;"); }
      if (t == 0 && !FAULTY) PTX("cp.async.bulk.wait_group 0;");
      __syncthreads();
      y[t] = scratch[t];)",
     1, "may not be complete", kCopies},
    {"GlobalSourceWithoutAProxyFence", "race", 1, 64, R"(TILE
      scratch[t] = t;
      if (FAULTY) __threadfence(); else PTX("fence.proxy.async.global;");
      __syncthreads();
      if (t == 0) load_bulk(s, scratch, barriers);
      mbarrier_wait(barriers, 0);
      y[t] = s[t];)",
     1, "no fence.proxy.async", kCopies},
    {"MapThatIsNotReleased", "race", 1, 64, R"(MAPPED(scratch, t)
      if (t == 0) { if (!FAULTY) release_map(); acquire_map(map); store_box(map, s); })",
     1, "fence.proxy.tensormap", kCopies},
    {"MapThatIsNotAcquired", "race", 1, 64, R"(MAPPED(scratch, t)
      if (t == 0) { release_map(); if (!FAULTY) acquire_map(map); store_box(map, s); })",
     1, "fence.proxy.tensormap", kCopies},
    {"MapWithARowThatTheDriverWouldRefuse", "invalid-map", 1, 64,
     R"(MAPPED(scratch, t, FAULTY ? 62 : 60) STORE(map, s))", 1,
     "a row of the box is a multiple of 16 bytes, and not 248", kCopies},
    {"MapOfAMisalignedTensor", "invalid-map", 1, 64,
     R"(MAPPED(scratch + (FAULTY ? 2 : 4), t, 32) STORE(map, s))", 1, "is 8 past one", kCopies},
    {"MapOfAnotherRank", "invalid-map", 1, 64, R"(MAPPED(scratch, t, 64, 1 + FAULTY) STORE(map, s))", 1,
     "it has a rank of 2, and the copy gives 1 coordinate", kCopies},
    {"MapInSharedMemory", "invalid-map", 1, 64, R"(MAPPED(scratch, t)
      make_map(draft, scratch, t); STORE(FAULTY ? draft : map, s))",
     1, "__grid_constant__", kCopies},
    {"MapThatIsLargerThanItsTensor", "out-of-bounds", 1, 64,
     R"(MAPPED(scratch + 4 * FAULTY, t) STORE(map, s))", 1, "offset 256 of scratch", kCopies},
    {"BoxThatLeavesItsArray", "out-of-bounds", 1, 64,
     R"(MAPPED(scratch, t) STORE(map, s + (FAULTY ? 96 : 64)))", 1, "offset 512 of s", kCopies},
    {"BoxAtAMisalignedAddress", "misaligned", 1, 64,
     R"(MAPPED(scratch, t) STORE(map, s + (FAULTY ? 16 : 32)))", 1, "multiple of 128", kCopies},
    {"BoxAtAMisalignedCoordinate", "misaligned", 1, 64,
     R"(MAPPED(scratch, t, 32) STORE(map, s, FAULTY ? 2 : 4))", 1, "along its innermost axis", kCopies},
    {"BoxStoredBeforeTheTensor", "out-of-bounds", 1, 64,
     R"(MAPPED(scratch, t) STORE(map, s, FAULTY ? -4 : 4))", 1, "cannot start at -4", kCopies},
};

SUREFUSE_TWINS(Products, kProductFaults);
SUREFUSE_TWINS(Copies, kCopyFaults);

}  // namespace
}  // namespace surefuse::sim
