// Tiles in shared memory, and the three ways to multiply them. src/plan/tiles.h describes their layout.
//
// All three leave the same layout in the accumulators, which are pairs of neighbouring columns: by rows of
// 16, then by columns of 8, and last by the upper or lower 8 rows. Lane t has row t / 4 and columns 2 * (t %
// 4) on.

//: Tile tile
template <class T, int rows, int depth, int chunk, bool depth_is_inner> struct Tile {
  static constexpr int kRows = rows, kDepth = depth;
  static constexpr bool kDepthIsInner = depth_is_inner;
  static constexpr u32 kWidth = chunk * sizeof(T);
  static constexpr u32 kChunkBytes = (depth_is_inner ? rows : depth) * kWidth;
  static constexpr int kStep = 32 / sizeof(T);
  const u8* start;

  static SF_INLINE constexpr u32 unswizzled(u32 row, u32 k) {
    const u32 inner = depth_is_inner ? k : row, outer = depth_is_inner ? row : k;
    return inner / chunk * kChunkBytes + outer * kWidth + inner % chunk * sizeof(T);
  }
  static SF_INLINE constexpr u32 place(u32 row, u32 k) {
    return unswizzled(row, k) ^ (unswizzled(row, k) >> 3 & kWidth - 16);
  }
  // From a lane's `place`, by constants that share no bits with it within a swizzle.
  SF_INLINE const u8* at(u32 base, u32 row, u32 k) const {
    return start + (base ^ (place(row, k) & kWidth - 16)) + (place(row, k) & ~(kWidth - 16));
  }
};
template <int rows, int depth, int chunk, bool depth_is_inner, class T> SF_INLINE auto tile(const T* start) {
  return Tile<T, rows, depth, chunk, depth_is_inner>{reinterpret_cast<const u8*>(start)};
}

//: SF_PAIR
#define SF_PAIR(i) "+f"(d[i].part[0]), "+f"(d[i].part[1])

//: round_to_tf32
SF_INLINE f32 round_to_tf32(f32 x) {
  u32 bits;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));  // as the copy engine does
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
  return __uint_as_float(bits);
}

//: descriptor_of
// A left tile that is narrower than 64 rows along its inner axis is repeated.
template <class A> SF_INLINE u64 descriptor_of(A tile, u32 row) {
  constexpr u64 kSwizzle = A::kWidth == 128 ? 1 : A::kWidth == 64 ? 2 : 3;
  constexpr u64 kNextChunk =
      A::kDepthIsInner || A::unswizzled(A::kRows, 0) == A::kChunkBytes ? 0 : A::kChunkBytes;
  const u32 start = (shared_address(tile.start) & 0x3ffff) + A::unswizzled(row, 0);
  return kSwizzle << 62 | u64(8 * A::kWidth / 16) << 32 | kNextChunk / 16 << 16 | start / 16;
}

//: multiply_with_wgmma
template <class Core, int, int, int, class A, class B>
SF_INLINE void multiply_with_wgmma(Vec<f32, 2>* sums, A a, B b, u32 row, u32, i32 step) {
  const u64 left = descriptor_of(a, row / 64 * 64), right = descriptor_of(b, 0);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  SF_UNROLL for (int k = 0; k < A::kDepth; k += A::kStep) {
    Core::step(sums, left + A::unswizzled(0, k) / 16, right + B::unswizzled(0, k) / 16, k > 0 ? 1 : step);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

//: pin
// Keeps the compiler from moving a use of the registers past this point.
template <int kPairs> SF_INLINE void pin(Vec<f32, 2> (&d)[kPairs]) {
  SF_UNROLL for (int i = 0; i < kPairs; ++i) asm volatile("" : SF_PAIR(i)::"memory");
}
template <int kPairs> SF_INLINE void pin(Vec<u16, 2> (&pairs)[kPairs]) {
  SF_UNROLL for (int i = 0; i < kPairs; ++i) asm volatile("" : "+r"(pairs[i].part[0].bits)::"memory");
}

//: multiply_registers
template <class Core, int kSums, int kPairs, class T, int rows, int depth, int chunk>
SF_INLINE void multiply_registers(Vec<f32, 2> (&sums)[kSums], Vec<u16, 2> (&a)[kPairs],
                                  Tile<T, rows, depth, chunk, true> b) {
  using Transposed = Tile<T, depth, rows, chunk, false>;
  const u64 right = descriptor_of(Transposed{b.start}, 0);
  pin(sums);
  pin(a);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  SF_UNROLL for (int i = 0; i < kPairs; i += 4) {
    const u32 left[] = {a[i].part[0].bits, a[i + 1].part[0].bits, a[i + 2].part[0].bits,
                        a[i + 3].part[0].bits};
    Core::step(sums, left, right + Transposed::unswizzled(0, 4 * i) / 16, 1);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

//: await_products
template <int kPending, class... Registers> SF_INLINE void await_products(Registers&... registers) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  (pin(registers), ...);
}

//: transpose_quads
template <int kVectors>
SF_INLINE void transpose_quads(Vec<u16, 8> (&vectors)[kVectors], const Vec<u16, 2>* pairs) {
  SF_UNROLL for (int v = 0; v < kVectors; ++v) {
    auto* words = vectors[v].part;
    SF_UNROLL for (int i = 0; i < 4; ++i) words[i] = pairs[v / 2 * 8 + 2 * i + v % 2].part[0];
    SF_UNROLL for (int bit = 1; bit <= 2; ++bit) {
      const bool is_upper = threadIdx.x & bit;
      SF_UNROLL for (int i = 0; i < 4; ++i) {
        if (i & bit) continue;
        const u32 low = words[i].bits, high = words[i + bit].bits,
                  other = exchange(is_upper ? low : high, bit);
        words[i].bits = is_upper ? other : low;
        words[i + bit].bits = is_upper ? high : other;
      }
    }
  }
}

//: multiply_with_mma
// Loads 16 rows by one step, as four squares. `mma.sync` wants those of its left operand in the order of
// their rows first, and those of its right one in the order of K first.
template <class A, bool kIsLeft> struct Fragments {
  A tile;
  u32 base;

  SF_INLINE Fragments(A tile, u32 row) : tile(tile) {
    const u32 line = threadIdx.x % 8, second = threadIdx.x / 8 % 2, last_two = threadIdx.x / 16 % 2;
    row += 8 * (kIsLeft ? second : last_two);
    const u32 k = A::kStep / 2 * (kIsLeft ? last_two : second);
    base = A::kDepthIsInner ? A::place(row + line, k) : A::place(row, k + line);
  }
  SF_INLINE void read(u32* to, int row, int k) const {
    const u32 from = shared_address(tile.at(base, row, k));
    if constexpr (A::kDepthIsInner) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(from)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(from)
                   : "memory");
    }
    if constexpr (A::kStep == 8) {
      SF_UNROLL for (int i = 0; i < 4; ++i) to[i] = __float_as_uint(round_to_tf32(__uint_as_float(to[i])));
    }
  }
};
template <class Core, int kRows, int kColumns, int kParts, class A, class B>
SF_INLINE void multiply_with_mma(Vec<f32, 2>* sums, A a, B b, u32 row, u32 column, i32) {
  const Fragments<A, true> left(a, row);
  const Fragments<B, false> right(b, column);
  SF_UNROLL for (int k = 0; k < A::kDepth; k += A::kStep) {
    u32 x[kRows / 16][4], y[4];
    SF_UNROLL for (int i = 0; i < kRows / 16; ++i) left.read(x[i], 16 * i, k);
    SF_UNROLL for (int j = 0; j < kParts * kColumns; j += 16) {
      right.read(y, j / kColumns * (B::kRows / kParts) + j % kColumns, k);
      SF_UNROLL for (int i = 0; i < kRows / 16; ++i) {
        Vec<f32, 2>* d = sums + (i * kParts * kColumns + j) / 4;
        Core::step(d, x[i], y[0], y[1]);
        Core::step(d + 2, x[i], y[2], y[3]);
      }
    }
  }
}

//: multiply_with_fma
// Four terms of one row.
template <class A> SF_INLINE Vec<f32, 4> read_terms(A tile, u32 base, int row, int k) {
  if constexpr (A::kDepthIsInner) return load<4>(reinterpret_cast<const f32*>(tile.at(base, row, k)));
  else
    return Vec<f32, 4>::of([&](int i) { return *reinterpret_cast<const f32*>(tile.at(base, row, k + i)); });
}
template <int kRows, int kColumns, int kParts, class A, class B>
SF_INLINE void multiply_with_fma(Vec<f32, 2>* sums, A a, B b, u32 row, u32 column, i32) {
  row += threadIdx.x % 32 / 4;
  column += threadIdx.x % 4 * 2;
  // A small tile needs the next terms on their way, and a large one would only take longer to compile.
  constexpr int kUnrolled = kRows * kColumns * kParts <= 256 ? 8 : 1;
#pragma unroll kUnrolled
  for (u32 first = 0; first < A::kDepth; first += 8) {
    const u32 left = A::place(row, first), even = B::place(column, first), odd = B::place(column + 1, first);
    SF_UNROLL for (int k = 0; k < 8; k += 4) {
      Vec<f32, 4> x[kRows / 8];
      SF_UNROLL for (int i = 0; i < kRows / 8; ++i) x[i] = read_terms(a, left, 8 * i, k);
      SF_UNROLL for (int j = 0; j < kParts * kColumns; j += 8) {
        const int at = j / kColumns * (B::kRows / kParts) + j % kColumns;
        Vec<f32, 4> y[2];
        if constexpr (B::kDepthIsInner) {
          y[0] = read_terms(b, even, at, k), y[1] = read_terms(b, odd, at, k);
        } else {
          SF_UNROLL for (int t = 0; t < 4; ++t) {
            const Vec<f32, 2> pair = load<2>(reinterpret_cast<const f32*>(b.at(even, at, k + t)));
            y[0].part[t] = pair.part[0], y[1].part[t] = pair.part[1];
          }
        }
        SF_UNROLL for (int t = 0; t < 4; ++t) {
          SF_UNROLL for (int i = 0; i < kRows / 8; ++i) {
            f32* d = sums[(i / 2 * kParts * kColumns + j) / 4 + i % 2].part;
            d[0] = __fmaf_rn(x[i].part[t], y[0].part[t], d[0]);
            d[1] = __fmaf_rn(x[i].part[t], y[1].part[t], d[1]);
          }
        }
      }
    }
  }
}
