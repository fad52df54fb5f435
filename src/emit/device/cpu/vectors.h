// Vectors on a CPU, in the extensions of GCC and Clang. Clang retires x86 built-ins from release to release,
// so each is asked for, and has a general form to fall back on.
//
// A part is at most one register, since GCC keeps wider vectors in memory and compares them lane by lane.
// Elements of under 32 bits are extended to i32 lanes, and a true bool is -1 there.

//: run_block
// Fast math would reorder sums, and drop the tests for NaN.
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || (defined(__GCC_IEC_559) && __GCC_IEC_559 == 0)
#error "This kernel gives wrong results under fast math. Compile it with -fno-fast-math."
#elif defined(__clang__) && defined(__x86_64__)
// No macro tells of the lesser kinds, such as Intel's default, but this pragma is an error under them.
#pragma float_control(except, on, push)  // fast math is on: compile with -fno-fast-math
#pragma float_control(pop)
#if __has_warning("-Wnan-infinity-disabled")
#pragma clang diagnostic error "-Wnan-infinity-disabled"
static_assert(__builtin_isnan(__builtin_nanf("")) && __builtin_isinf(__builtin_inff()));
#endif
#endif

//: SF_INLINE
#define SF_INLINE inline __attribute__((always_inline))
//: SF_OUTLINE
#define SF_OUTLINE static __attribute__((noinline))
//: SF_UNROLL
#define SF_UNROLL _Pragma("GCC unroll 64")
//: SF_TABLE
#define SF_TABLE static constexpr

//: SF_ASSIGNMENT
// GCC would copy a vector into an array through the stack, 16 bytes at a time.
#define SF_ASSIGNMENT \
  SF_INLINE void operator=(const Parts& other) { ((part[I] = other.part[I]), ...); }

//: kRegisterBytes
#if defined(__AVX512F__)
constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
constexpr int kRegisterBytes = 32;
#else
constexpr int kRegisterBytes = 16;
#endif

//: reinterpret
template <class To, class From> SF_INLINE To reinterpret(From x) { return __builtin_bit_cast(To, x); }

//: Native
template <class T, int K> struct Extension { typedef T Type __attribute__((vector_size(sizeof(T) * K))); };
template <class T> struct Extension<T, 1> { using Type = T; };
template <class T, int K> using Native = typename Extension<T, K>::Type;

//: Shape
template <class V, class = void> struct Shape {
  using Type = V;
  static constexpr int kCount = 1;
};
template <class V> struct Shape<V, decltype(void(V()[0]))> {
  using Type = decltype(+V()[0]);
  static constexpr int kCount = sizeof(V) / sizeof(Type);
};

//: Like
template <class T, class V> using Like = Native<T, kLanes<V>>;

//: Mask
template <class V> using Mask = Signed<V>;

//: Vec Lane Register
template <class T> using Lane = Choose<(sizeof(T) < 4), i32, T>;
template <class T, int N> using Register =
    Native<Lane<T>, (N * sizeof(Lane<T>) < kRegisterBytes ? N : kRegisterBytes / sizeof(Lane<T>))>;
template <class T, int N> using Vec = Choose<N == 1, T, Repeat<Register<T, N>, N / kLanes<Register<T, N>>>>;

//: broadcast
template <class V, class T> SF_INLINE V broadcast(T x) {
  if constexpr (kSame<T, V>) return x;
  else return V() == V() ? Element<V>(x) : V();
}

//: to_lane
template <class T> SF_INLINE Lane<T> to_lane(T x) { return kSame<T, bool> ? -Lane<T>(x) : Lane<T>(x); }

//: splat
template <int N, class T> SF_INLINE Vec<T, N> splat(T x) {
  return Vec<T, N>::of([&](int) { return broadcast<Register<T, N>>(to_lane(x)); });
}

//: lane_of
template <class T> SF_INLINE T lane_of(T x, int) { return x; }
template <class P, int... I> SF_INLINE Element<P> lane_of(const Parts<P, I...>& v, int i) {
  return v.part[i / kLanes<P>][i % kLanes<P>];
}

//: build
template <class V, class F, int... J> SF_INLINE V build(F f, Parts<int, J...>*) {
  // For most processors, GCC would put integers together on the stack.
  if constexpr (kSame<Element<V>, i32>) return V(Like<f32, V>{reinterpret<f32>(i32(f(J)))...});
  else return V{Element<V>(f(J))...};
}
template <class V, class F> SF_INLINE V build(F f) { return build<V>(f, (Repeat<int, kLanes<V>>*)nullptr); }

//: generate
template <class T, int N, class F> SF_INLINE Vec<T, N> generate(F f) {
  using P = Register<T, N>;
  if constexpr (N == 1) return T(f(0));
  else
    return Vec<T, N>::of(
        [&](int p) { return build<P>([&](int j) { return to_lane(T(f(p * kLanes<P> + j))); }); });
}

//: shuffle
// Lanes `J` of two registers in a row.
template <int... J, class V> SF_INLINE auto shuffle(V a, V b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, J...);
#else  // GCC 11's own cannot change the length
  constexpr int K = sizeof a / sizeof a[0];
  if constexpr (sizeof...(J) == K) return __builtin_shuffle(a, b, decltype(a == b){J...});
  else return Native<Element<V>, sizeof...(J)>{(J < K ? a : b)[J % K]...};
#endif
}

//: window
// Lanes `first` to `first + K` of two registers in a row.
template <int first, class V, int... J> SF_INLINE auto window(V a, V b, Parts<int, J...>*) {
  // GCC 12 can crash when it sees that part of a reinterpreted vector was built from scalars.
  if constexpr (sizeof...(J) < kLanes<V> && sizeof(V) >= 16) {
#if defined(__x86_64__)
    asm("" : "+v"(a));
#elif defined(__aarch64__)
    asm("" : "+w"(a));
#endif
  }
  return shuffle<(first + J)...>(a, b);
}
template <int first, int K, class V> SF_INLINE Native<Element<V>, K> window(V a, V b) {
  if constexpr (K == 1) return a[first];
  else return window<first>(a, b, (Repeat<int, K>*)nullptr);
}

//: interleave
// Takes a lane of each vector in turn, and gives the vector `n` of that sequence.
template <int first, int source, int count, class P, int... J>
SF_INLINE P merge_lanes(P merged, P next, Parts<int, J...>*) {
  constexpr int K = sizeof...(J);
  // The first merge also moves the lanes of source 0 into place.
  return shuffle<((first + J) % count == source ? K + (first + J) / count % K
                  : source == 1                 ? (first + J) / count % K
                                                : J)...>(merged, next);
}
template <int r, class P, int... S, class... V>
SF_INLINE P interleaved_register(P merged, Parts<int, S...>*, V... rest) {
  constexpr int K = kLanes<P>, kCount = sizeof...(S) + 1;
  ((merged = merge_lanes<r * K, S + 1, kCount>(merged, rest.part[r / kCount], (Repeat<int, K>*)nullptr)),
   ...);
  return merged;
}
template <int n, class P, int... I, class... V> SF_INLINE auto interleave(Parts<P, I...> first, V... rest) {
  constexpr int kParts = sizeof...(I), kRest = sizeof...(V);
  return Parts<P, I...>{{interleaved_register<n * kParts + I>(first.part[(n * kParts + I) / (kRest + 1)],
                                                              (Repeat<int, kRest>*)nullptr, rest...)...}};
}

//: half_of
template <int upper, class P, int... I> SF_INLINE auto half_of(Parts<P, I...> v) {
  constexpr int kParts = sizeof...(I) / 2, K = kLanes<P> / 2;
  if constexpr (kParts > 0) return Repeat<P, kParts>::of([&](int p) { return v.part[upper * kParts + p]; });
  else return Parts<Native<Element<P>, K>, 0>{{window<upper * K, K>(v.part[0], v.part[0])}};
}

//: cast
template <class T, class V> SF_INLINE auto cast(V x) {
  if constexpr (kLanes<V> == 1) return T(x);
  else return __builtin_convertvector(x, Like<T, V>);
}
template <class T, class P, int... I> SF_INLINE auto cast(Parts<P, I...> v) {
  constexpr int K = kLanes<P>, N = K * sizeof...(I);
  using To = Register<T, N>;
  return Vec<T, N>::of([&](int p) {
    To x;
    if constexpr (kLanes<To> == K) {
      x = cast<Lane<T>>(v.part[p]);
    } else if constexpr (kLanes<To> > K) {
      x = window<0, 2 * K>(cast<Lane<T>>(v.part[2 * p]), cast<Lane<T>>(v.part[2 * p + 1]));
    } else {
      const P both = v.part[p / 2];
      x = cast<Lane<T>>(p % 2 ? window<K / 2, K / 2>(both, both) : window<0, K / 2>(both, both));
    }
    constexpr int kSpare = sizeof(T) < 4 ? 32 - 8 * sizeof(T) : 0;
    if constexpr (kSpare == 0 || kSame<T, bool>) return x;
    else if constexpr (T(-1) < 0) return To(Unsigned<To>(x) << kSpare) >> kSpare;
    else return x & T(-1);
  });
}

//: as_stored
// For i32 values that fit a `T`.
template <class T, class V> SF_INLINE Vec<T, kLanes<V>> as_stored(V v) { return Vec<T, kLanes<V>>(v); }

//: where
template <class V> SF_INLINE V where(bool condition, V a, V b) { return condition ? a : b; }
// Part by part, or GCC would choose between two copies on the stack.
template <class P, int... I>
SF_INLINE Parts<P, I...> where(bool condition, Parts<P, I...> a, Parts<P, I...> b) {
  return {{(condition ? a.part[I] : b.part[I])...}};
}
template <class M, int... J, class P, int... I, class B>
SF_INLINE Parts<P, I...> where(Parts<M, J...> condition, Parts<P, I...> a, B b) {
  const auto mask = cast<Element<Signed<P>>>(condition);
  if constexpr (kSame<B, bool>) return where(condition, a, to_lane(b));
  else return {{(mask.part[I] != 0 ? a.part[I] : part_of<P>(b, I))...}};
}

//: lane_bits
// Bit i is lane i of a vector of bools.
template <class V> SF_INLINE u64 lane_bits(V mask) {
  constexpr int K = kLanes<V> / 2;
  if constexpr (K == 0) return mask & 1;
#if defined(__AVX512DQ__) && __has_builtin(__builtin_ia32_cvtd2mask512)
  else if constexpr (sizeof(V) == 64) return u16(__builtin_ia32_cvtd2mask512(mask));
#endif
#if defined(__AVX__) && __has_builtin(__builtin_ia32_movmskps256)
  else if constexpr (sizeof(V) == 32) return __builtin_ia32_movmskps256(reinterpret<Native<f32, 8>>(mask));
#endif
#if defined(__SSE__) && __has_builtin(__builtin_ia32_movmskps)
  else if constexpr (sizeof(V) == 16) return __builtin_ia32_movmskps(reinterpret<Native<f32, 4>>(mask));
#endif
  else return lane_bits(window<0, K>(mask, mask)) | lane_bits(window<K, K>(mask, mask)) << K;
}
template <class P, int... I> SF_INLINE u64 lane_bits(Parts<P, I...> mask) {
  return ((lane_bits(mask.part[I]) << I * kLanes<P>) | ...);
}

//: all
// For what a comparison of one register gives.
template <class V> SF_INLINE bool all(V mask) {
  if constexpr (kLanes<V> == 1) return mask != 0;
  else return lane_bits(reinterpret<Native<i32, sizeof(V) / 4>>(mask)) == (1 << sizeof(V) / 4) - 1;
}

//: any
template <class P, int... I> SF_INLINE bool any(Parts<P, I...> mask) {
  return lane_bits((mask.part[I] | ...)) != 0;
}

//: parameter
template <class T> SF_INLINE T parameter(const void* parameters, int offset) {
  T value;
  __builtin_memcpy(&value, static_cast<const char*>(parameters) + offset, sizeof value);
  return value;
}

//: transpose
// Within each group of `G` lanes, a half of `a` interleaved with that of `b`.
template <int G, int upper, class V, int... J> SF_INLINE V interleave(V a, V b, Parts<int, J...>*) {
  return shuffle<(J / G * G + upper * G / 2 + J % G / 2 + J % 2 * kLanes<V>)...>(a, b);
}
template <int G, int odd, class V, int... J> SF_INLINE V every_other_group(V a, V b, Parts<int, J...>*) {
  return shuffle<((J / G * 2 + odd) * G + J % G)...>(a, b);
}
// First within groups of 16 bytes, and then the groups. Each step is one instruction with no table.
template <class P, int K> SF_INLINE void transpose_registers(P (&now)[K]) {
  constexpr int G = sizeof(P) > 16 ? 16 / sizeof(Element<P>) : K;
  constexpr Repeat<int, K>* lanes = nullptr;
  P next[K];
  SF_UNROLL for (int bit = 0; bit < __builtin_ctz(K); ++bit) {
    SF_UNROLL for (int pair = 0; pair < K / 2; ++pair) {
      if (bit < __builtin_ctz(G)) {
        const int from = pair / (G / 2) * G + pair % (G / 2);
        next[2 * pair] = interleave<G, 0>(now[from], now[from + G / 2], lanes);
        next[2 * pair + 1] = interleave<G, 1>(now[from], now[from + G / 2], lanes);
      } else if constexpr (K > G) {
        const int from = pair / G * 2 * G + pair % G;
        next[pair] = every_other_group<G, 0>(now[from], now[from + G], lanes);
        next[pair + K / 2] = every_other_group<G, 1>(now[from], now[from + G], lanes);
      }
    }
    SF_UNROLL for (int j = 0; j < K; ++j) now[j] = next[j];
  }
}
template <class P, int... I, int N> SF_INLINE void transpose(Parts<P, I...> (&rows)[N]) {
  constexpr int K = kLanes<P>;
  Parts<P, I...> turned[N];
  for (int square = 0; square < N / K * (N / K); ++square) {
    const int down = square / (N / K), across = square % (N / K);
    P now[K];
    SF_UNROLL for (int j = 0; j < K; ++j) now[j] = rows[down * K + j].part[across];
    transpose_registers(now);
    SF_UNROLL for (int j = 0; j < K; ++j) turned[across * K + j].part[down] = now[j];
  }
  SF_UNROLL for (int j = 0; j < N; ++j) rows[j] = turned[j];
}
