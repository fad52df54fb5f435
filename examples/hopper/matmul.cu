// A bf16 matrix product in the manner of the fastest on Hopper. One warpgroup fills a ring of tiles through
// tensor maps, and two multiply them with wgmma. The two blocks of a cluster lie along M, and share B by
// multicast.
// clang-format off
#include <cuda.h>

#include <cstdint>

constexpr int kTile = 128, kDepth = 64, kStages = 4;
constexpr int kBox = 64 * 64 * 2;  // bytes: every copy is 64 rows of 128 bytes, swizzled

struct Shared {
  alignas(1024) char a[kStages][2][kBox], b[kStages][2][kBox], c[2][2][kBox];
  uint64_t full[kStages], empty[kStages];
};

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

__device__ uint32_t at(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }

__device__ void wait(uint64_t* barrier, int parity) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
      :: "r"(at(barrier)), "r"(parity));
}

__device__ void arrive_in_block(uint64_t* barrier, int rank) {
  PTX("{ .reg .b32 r; mapa.shared::cluster.u32 r, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [r]; }"
      :: "r"(at(barrier)), "r"(rank));
}

// Into each block that `blocks` has a bit for.
__device__ void load_box(void* to, const CUtensorMap& map, int x, int y, uint64_t* barrier, uint16_t blocks) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3}], [%4], %5;" :: "r"(at(to)), "l"(&map), "r"(x), "r"(y), "r"(at(barrier)), "h"(blocks));
}

// With a swizzle of 128 bytes, 1,024 bytes from eight rows to the next eight, and a box to the next 64 columns.
__device__ uint64_t describe(const void* tile) {
  return 1ull << 62 | 1024ull / 16 << 32 | kBox / 16 << 16 | (at(tile) & 0x3ffff) / 16;
}

#define EIGHT(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                 "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define ACCUMULATORS EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24), EIGHT(32), EIGHT(40), EIGHT(48), EIGHT(56)

__device__ void multiply(float (&d)[64], uint64_t a, uint64_t b) {
  PTX("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
      "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
      "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,"
      "%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
      "}, %64, %65, 1, 1, 1, 0, 1;" : ACCUMULATORS : "l"(a), "l"(b));
}

__device__ void produce(Shared& s, const CUtensorMap& a, const CUtensorMap& b, int steps) {
  const int rank = blockIdx.x % 2, row = blockIdx.x * kTile, column = blockIdx.y * kTile;
  for (int step = 0; step < steps; ++step) {
    const int slot = step % kStages, k = step * kDepth;
    wait(&s.empty[slot], (step / kStages & 1) ^ 1);
    PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(at(&s.full[slot])), "r"(4 * kBox));
    for (int half = 0; half < 2; ++half) load_box(s.a[slot][half], a, k, row + 64 * half, &s.full[slot], 1 << rank);
    load_box(s.b[slot][rank], b, column + 64 * rank, k, &s.full[slot], 0b11);
  }
}

__device__ void consume(Shared& s, const CUtensorMap& c, int steps, int half, int thread) {
  float d[64] = {};
  for (int step = 0; step < steps; ++step) {
    const int slot = step % kStages;
    wait(&s.full[slot], step / kStages & 1);
    PTX("wgmma.fence.sync.aligned;" : ACCUMULATORS :);
    for (int k = 0; k < kDepth; k += 16) multiply(d, describe(s.a[slot][half] + 2 * k), describe(s.b[slot][0] + 128 * k));
    PTX("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::);
    if (step > 0 && thread < 2) arrive_in_block(&s.empty[(step - 1) % kStages], thread);
  }
  PTX("wgmma.wait_group.sync.aligned 0;" : ACCUMULATORS :);

#pragma unroll
  for (int i = 0; i < 64; i += 2) {
    const int row = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8, chunk = i / 4 % 8;
    uint32_t& pair = *(uint32_t*)(s.c[half][i / 32] + row * 128 + (chunk ^ row % 8) * 16 + thread % 4 * 4);
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(d[i]), "f"(d[i + 1]));
  }
  PTX("fence.proxy.async.shared::cta;" ::);
  PTX("bar.sync %0, 128;" :: "r"(1 + half));
  if (thread >= 2) return;
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
      :: "l"(&c), "r"(blockIdx.y * kTile + 64 * thread), "r"(blockIdx.x * kTile + 64 * half), "r"(at(s.c[half][thread])));
}

extern "C" __global__ void __launch_bounds__(384, 1) __cluster_dims__(2, 1, 1)
matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
       const __grid_constant__ CUtensorMap c, int depth) {
  extern __shared__ Shared memory[];
  Shared& s = memory[0];
  const int warpgroup = threadIdx.x / 128, steps = (depth + kDepth - 1) / kDepth;
  if (threadIdx.x < kStages) {
    PTX("mbarrier.init.shared.b64 [%0], 1;" :: "r"(at(&s.full[threadIdx.x])));
    PTX("mbarrier.init.shared.b64 [%0], 4;" :: "r"(at(&s.empty[threadIdx.x])));  // two consumers in each block
  }
  sync_cluster();
  if (warpgroup == 0) {
    PTX("setmaxnreg.dec.sync.aligned.u32 40;" ::);
    if (threadIdx.x == 0) produce(s, a, b, steps);
  } else {
    PTX("setmaxnreg.inc.sync.aligned.u32 232;" ::);
    consume(s, c, steps, warpgroup - 1, threadIdx.x % 128);
  }
  sync_cluster();  // the other block may still arrive at this one's barriers
}
