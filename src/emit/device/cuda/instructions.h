// The operations that need PTX or an intrinsic of CUDA's. Pure ones are not volatile, so that the
// compiler shares and hoists them.

//: exchange
SF_INLINE u32 exchange(u32 word, i32 bits) { return __shfl_xor_sync(0xffffffff, word, bits); }

//: rank_in_warp
// How many keys with this digit of 8 bits the warp has had before this one. It keeps count in `counts`.
SF_INLINE i32 rank_in_warp(i32* counts, i32 digit) {
  u32 peers = 0xffffffff;
  SF_UNROLL for (int bit = 1; bit < 256; bit *= 2) {
    const bool is_set = digit & bit;
    const u32 votes = __ballot_sync(0xffffffff, is_set);
    peers &= is_set ? votes : ~votes;
  }
  const i32 rank = __popc(peers & ((1u << threadIdx.x % 32) - 1));
  i32 earlier = 0;
  if (rank == 0) earlier = atomicAdd(counts + digit, __popc(peers));
  return __shfl_sync(0xffffffff, earlier, __ffs(peers) - 1) + rank;
}

//: sync_cluster
SF_INLINE void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

//: shared_address
SF_INLINE u32 shared_address(const void* at) { return __cvta_generic_to_shared(at); }

//: init_mbarrier
SF_INLINE void init_mbarrier(i64* mbarrier, i32 bytes) {
  if (threadIdx.x != 0) return;
  asm volatile(
      "mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
      "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(mbarrier)),
      "r"(bytes)
      : "memory");
}

//: cluster_arrive
// A full release would make every warp wait for a fence across the GPU.
SF_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }

//: cluster_wait
SF_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

//: store_async
#define SF_STORE_ASYNC(type)                                                                        \
  "{ .reg .b32 to, bar; mapa.shared::cluster.u32 to, %1, %3; mapa.shared::cluster.u32 bar, %2, %3;" \
  "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes." type " [to], %0, [bar]; }"
template <class T> SF_INLINE void store_async(T value, T* to, i32 rank, i64* mbarrier) {
  const u32 place = shared_address(to), counter = shared_address(mbarrier);
  if constexpr (sizeof(T) == 4) {
    asm volatile(SF_STORE_ASYNC("b32")::"r"(reinterpret<u32>(value)), "r"(place), "r"(counter), "r"(rank)
                 : "memory");
  } else {
    asm volatile(SF_STORE_ASYNC("b64")::"l"(reinterpret<u64>(value)), "r"(place), "r"(counter), "r"(rank)
                 : "memory");
  }
}

//: await_mbarrier
SF_INLINE void await_mbarrier(i64* mbarrier) {
  for (u32 done = 0; !done;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], 0;"
        "selp.b32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(shared_address(mbarrier))
        : "memory");
  }
}

//: launch_dependents
SF_INLINE void launch_dependents() { asm volatile("griddepcontrol.launch_dependents;"); }

//: await_dependencies
SF_INLINE void await_dependencies() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

//: prefetch
SF_INLINE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }

//: copy_async
// Without the mask it reads nothing, and writes zeros.
template <int N, class T> SF_INLINE void copy_async(T* to, const T* from, bool mask) {
  constexpr int kBytes = N * sizeof(T);
  const u32 place = shared_address(to);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(mask ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from), "n"(kBytes),
                 "r"(mask ? kBytes : 0)
                 : "memory");
  }
}

//: await_copies
SF_INLINE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

//: in_block
// The same place in the shared memory of another block of the cluster.
template <class T> SF_INLINE T* in_block(T* shared, i32 rank) {
  T* remote;
  asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(shared), "r"(rank));
  return remote;
}

//: trap
extern "C" {
__device__ char surefuse_fault_sites[512];  // the runtime writes the user's operators and lines here
__device__ void __assertfail(const char*, const char*, unsigned, const char*, unsigned long);
}
SF_INLINE void trap(const char* fault) {
  __assertfail(fault, "surefuse", 0, surefuse_fault_sites, 1);
  __trap();
}

//: read_if
// A predicated load. Given a branch, the compiler moves the load's first use into it, and waits there. What
// is awaited must be read after the wait, and not through the non-coherent cache.
#define SF_LOAD_IF(mask, load, ...)                                                                  \
  if constexpr (is_awaited) {                                                                        \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " mask ", 0; @p ld.global" load "; }" __VA_ARGS__); \
  } else {                                                                                           \
    asm("{ .reg .pred p; setp.ne.b32 p, " mask ", 0; @p ld.global.nc" load "; }" __VA_ARGS__);       \
  }
template <bool is_awaited, class A> SF_INLINE A read_if(bool mask, const A* at) {
  struct {
    u32 word[(sizeof(A) + 3) / 4];
  } x = {};
  u32* w = x.word;
  if constexpr (sizeof(A) == 16) {
    SF_LOAD_IF("%5", ".v4.u32 {%0, %1, %2, %3}, [%4]",
               : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
               : "l"(at), "r"(i32(mask)))
  } else if constexpr (sizeof(A) == 8) {
    SF_LOAD_IF("%3", ".v2.u32 {%0, %1}, [%2]", : "+r"(w[0]), "+r"(w[1]) : "l"(at), "r"(i32(mask)))
  } else if constexpr (sizeof(A) == 4) {
    SF_LOAD_IF("%2", ".u32 %0, [%1]", : "+r"(w[0]) : "l"(at), "r"(i32(mask)))
  } else if constexpr (sizeof(A) == 2) {
    SF_LOAD_IF("%2", ".u16 %0, [%1]", : "+r"(w[0]) : "l"(at), "r"(i32(mask)))
  } else {
    SF_LOAD_IF("%2", ".u8 %0, [%1]", : "+r"(w[0]) : "l"(at), "r"(i32(mask)))
  }
  if constexpr (sizeof(A) < 4) return A(w[0]);
  else return reinterpret<A>(x);
}

//: quotient_by
// For an index, and a divisor that is no power of two. NVRTC may spend 15 instructions on that.
template <u32 n> constexpr int kLog2 = 1 + kLog2<n / 2>;
template <> constexpr int kLog2<1> = 0;
template <u32 divisor> SF_INLINE i32 quotient_by(i32 a) {
  return __umulhi(a, (u64(1) << (32 + kLog2<divisor>)) / divisor + 1) >> kLog2<divisor>;
}

//: times
// A product that is never contracted into an FMA, whatever the compiler's flags.
template <class V> SF_INLINE V times(V a, V b) {
  if constexpr (kSame<V, f32>) return __fmul_rn(a, b);
  else if constexpr (kSame<V, f64>) return __dmul_rn(a, b);
  else return a * b;
}

//: maximum
template <class V> SF_INLINE V maximum(V a, V b) { return generic_maximum(a, b); }
#if __CUDA_ARCH__ >= 800
SF_INLINE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
#endif

//: minimum
template <class V> SF_INLINE V minimum(V a, V b) { return generic_minimum(a, b); }
#if __CUDA_ARCH__ >= 800
SF_INLINE f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
}
#endif

//: saturated
SF_INLINE i32 saturated(f32 x) { return __float2int_rz(x); }
SF_INLINE i64 saturated(f64 x) { return x == x ? __double2ll_rz(x) : 0; }
SF_UNARY(saturated)

//: in_pairs
// Narrows floats two at a time. `convert(low, high)` gives both codes in the low bits of a word.
template <class V, class F, class P, int... I>
SF_INLINE Parts<P, I...> in_pairs(V v, F convert, Parts<P, I...>*) {
  const f32* x = v.part;
  if constexpr (kLanes<P> == 2) return {{P{convert(x[2 * I], x[2 * I + 1])}...}};
  else return {{P{convert(x[4 * I], x[4 * I + 1]) | convert(x[4 * I + 2], x[4 * I + 3]) << 16}...}};
}
template <class T, class V, class F> SF_INLINE Vec<T, kLanes<V>> in_pairs(V v, F convert) {
  if constexpr (kLanes<V> == 1) return T(convert(v, v));
  else return in_pairs(v, convert, (Vec<T, kLanes<V>>*)nullptr);
}

//: to_bf16
template <class V> SF_INLINE auto to_bf16(V v) {
#if __CUDA_ARCH__ >= 800
  return in_pairs<bf16>(v, [](f32 low, f32 high) {
    u32 codes;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(high), "f"(low));
    return codes;
  });
#else
  return cast<bf16>(encode_bf16(v));
#endif
}

//: to_f16
template <class V> SF_INLINE auto to_f16(V v) {
  return in_pairs<f16>(v, [](f32 low, f32 high) {
    u32 codes;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(codes) : "f"(high), "f"(low));
#else
    asm("{ .reg .b16 l, h; cvt.rn.f16.f32 h, %1; cvt.rn.f16.f32 l, %2; mov.b32 %0, {l, h}; }"
        : "=r"(codes) : "f"(high), "f"(low));
#endif
    return codes;
  });
}

//: decode_f16
SF_INLINE f32 decode_f16(i32 code) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(code)));
  return x;
}
SF_UNARY(decode_f16)

//: to_f8e4m3
template <class V> SF_INLINE auto to_f8e4m3(V v) {
#if __CUDA_ARCH__ >= 890
  return in_pairs<f8e4m3>(v, [](f32 low, f32 high) {
    u16 codes;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    // The instruction stops at the greatest finite code. The next one is NaN.
    return u32(codes) + (magnitude(low) > 464.0f ? 1 : 0) + (magnitude(high) > 464.0f ? 256 : 0);
  });
#else
  return cast<f8e4m3>(encode_f8e4m3(v));
#endif
}

//: to_f8e5m2
template <class V> SF_INLINE auto to_f8e5m2(V v) {
#if __CUDA_ARCH__ >= 890
  return in_pairs<f8e5m2>(v, [](f32 low, f32 high) {
    u16 codes;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
    // The instruction stops at the greatest finite code. The next one is infinity.
    return u32(codes) + (magnitude(low) >= 61440.0f ? 1 : 0) + (magnitude(high) >= 61440.0f ? 256 : 0);
  });
#else
  return cast<f8e5m2>(encode_f8e5m2(v));
#endif
}

//: rare_quotient
SF_OUTLINE f32 rare_quotient(f32 a, f32 b) { return a / b; }

//: divide_all
// Correctly rounded quotients from one reciprocal and an exact remainder each (Markstein). The ranges keep
// every step from overflowing, and from underflowing inexactly. A comparison costs as much as two sums, so
// each end of the range takes one for all the lanes.
template <int... I> SF_INLINE Parts<f32, I...> divide_all(Parts<f32, I...> a, f32 b) {
  // Grows as a magnitude shrinks, but is least for zero.
  const auto tininess = [](f32 x) { return reinterpret<u32>(x) * -2u; };
  u32 tiniest = 0;
  ((tiniest = ::max(tiniest, tininess(a.part[I]))), ...);
  const f32 size = magnitude(b), total = (magnitude(a.part[I]) + ...);
  const bool is_ordinary =
      (size >= 0x1p-32f) & (size <= 0x1p32f) & (tiniest <= tininess(0x1p-92f)) & (total <= 0x1p92f);
  if (__builtin_expect(!is_ordinary, 0)) return {{rare_quotient(a.part[I], b)...}};

  const f32 estimate = normal_reciprocal(size), reciprocal = fma(estimate, fma(-size, estimate, 1), estimate);
  // With a positive divisor, these steps keep the sign of a zero.
  const auto divide = [&](f32 x) {
    const f32 near = times(x, reciprocal);
    return fma(-fma(size, near, -x), reciprocal, near);
  };
  return {{divide(a.part[I] * ::copysignf(1, b))...}};
}

//: opaque
// Its operand, of which even the assembler then knows nothing. No grid has 2^31 blocks.
SF_INLINE f32 opaque(f32 x) {
  u32 blocks;
  asm("mov.u32 %0, %%nctaid.x;" : "=r"(blocks));
  return reinterpret<f32>(reinterpret<u32>(x) ^ blocks >> 31);
}

//: SF_APPROXIMATION
#define SF_APPROXIMATION(name, instruction)         \
  SF_INLINE f32 name(f32 x) {                       \
    asm(instruction " %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                       \
  }

//: normal_reciprocal
SF_APPROXIMATION(normal_reciprocal, "rcp.approx.ftz.f32")
//: normal_rsqrt
SF_APPROXIMATION(normal_rsqrt, "rsqrt.approx.ftz.f32")
//: normal_exp2
SF_APPROXIMATION(normal_exp2, "ex2.approx.ftz.f32")
//: rough_log2
SF_APPROXIMATION(rough_log2, "lg2.approx.f32")
//: fast_sqrt
SF_APPROXIMATION(fast_sqrt, "sqrt.approx.f32")
//: fast_rsqrt
SF_APPROXIMATION(fast_rsqrt, "rsqrt.approx.f32")
//: fast_erf
SF_INLINE f32 fast_erf(f32 x) { return ::erff(x); }
//: fast_exp2
SF_APPROXIMATION(fast_exp2, "ex2.approx.f32")
