// Roles of warps, mbarriers and the copy engine. `ir::TileOp` says what each does.

//: shared_tiles
// A swizzle repeats every 1,024 bytes of the address.
template <class T> SF_INLINE T* shared_tiles(int byte_offset) {
  extern __shared__ __align__(1024) u8 tile_memory[];
  return reinterpret_cast<T*>(tile_memory + byte_offset);
}

//: warp_index
SF_INLINE i32 warp_index() { return __shfl_sync(0xffffffff, threadIdx.x / 32, 0); }

//: elect
SF_INLINE bool elect() {
#if __CUDA_ARCH__ >= 900
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
#else
  return threadIdx.x % 32 == 0;
#endif
}

//: warp_minimum
SF_INLINE i32 warp_minimum(i32 x) { return __reduce_min_sync(0xffffffff, x); }

//: warp_maximum
SF_INLINE i32 warp_maximum(i32 x) { return __reduce_max_sync(0xffffffff, x); }

//: set_registers
template <int kCount, int kGrows> SF_INLINE void set_registers() {
  if constexpr (kGrows) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
  else asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

//: init_barriers
template <int kCount, int kArrivals> SF_INLINE void init_barriers(i64* first) {
  SF_UNROLL for (int i = 0; i < kCount; ++i) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(first + i)), "n"(kArrivals)
                 : "memory");
  }
}

//: publish_barriers
SF_INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

//: await_phase
#if __CUDA_ARCH__ >= 900
#define SF_WAIT "try_wait"
#else
#define SF_WAIT "test_wait"
#endif
SF_INLINE void await_phase(i64* barrier, u32 phase) {
  asm volatile("{ .reg .pred p; again: mbarrier." SF_WAIT
               ".parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(shared_address(barrier)),
               "r"(phase & 1)
               : "memory");
}

//: expect_bytes
SF_INLINE void expect_bytes(i64* barrier, i32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

//: arrive
SF_INLINE void arrive(i64* barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier))
               : "memory");
}

//: arrive_after_copies
SF_INLINE void arrive_after_copies(i64* barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(barrier)) : "memory");
  arrive(barrier);
}

//: arrive_as_warp
template <int kBlocks> SF_INLINE void arrive_as_warp(i64* barrier) {
  __syncwarp();
  const u32 lane = threadIdx.x % 32;
  if (lane >= kBlocks) return;
  if constexpr (kBlocks == 1) {
    arrive(barrier);
  } else {
    asm volatile(
        "{ .reg .b32 to; mapa.shared::cluster.u32 to, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [to]; "
        "}" ::"r"(shared_address(barrier)),
        "r"(lane)
        : "memory");
  }
}

//: fence_proxy
SF_INLINE void fence_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

//: TensorMap
struct alignas(64) TensorMap {
  u64 opaque[16];
};

//: prefetch_map
SF_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

//: prefetch_line
SF_INLINE void prefetch_line(const void* at) { asm volatile("prefetch.global.L1 [%0];" ::"l"(at)); }

//: copy_box
#define SF_COPY_BOX(rank, coordinates)                                                            \
  if constexpr (kBlocks == 1) {                                                                   \
    asm volatile("cp.async.bulk.tensor." rank                                                     \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes"                           \
                 " [%0], [%1, {" coordinates "}], [%2];" ::SF_BOX_OPERANDS                        \
                 : "memory");                                                                     \
  } else {                                                                                        \
    asm volatile("cp.async.bulk.tensor." rank                                                     \
                 ".shared::cluster.global.mbarrier::complete_tx::bytes"                           \
                 ".multicast::cluster [%0], [%1, {" coordinates "}], [%2], %3;" ::SF_BOX_OPERANDS \
                 : "memory");                                                                     \
  }
#define SF_BOX_OPERANDS                                                                                 \
  "r"(shared_address(to.start)), "l"(&map), "r"(shared_address(barrier)), "h"(u16((1 << kBlocks) - 1)), \
      "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
template <int kBlocks, class To, class... Coordinates>
SF_INLINE void copy_box(To to, const TensorMap& map, i64* barrier, Coordinates... coordinates) {
  const i32 at[4] = {i32(coordinates)...};
  if constexpr (sizeof...(coordinates) == 2) {
    SF_COPY_BOX("2d", "%4, %5")
  } else if constexpr (sizeof...(coordinates) == 3) {
    SF_COPY_BOX("3d", "%4, %5, %6")
  } else {
    SF_COPY_BOX("4d", "%4, %5, %6, %7")
  }
}
