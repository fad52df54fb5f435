// Vectors on a GPU. A part is one lane, or a 32-bit word of 8- or 16-bit lanes. Nothing here is CUDA's alone.

//: SF_INLINE
#define SF_INLINE __device__ __forceinline__
//: SF_OUTLINE
#define SF_OUTLINE __device__ __noinline__
//: SF_UNROLL
#define SF_UNROLL _Pragma("unroll")
//: SF_ASSIGNMENT
#define SF_ASSIGNMENT
//: SF_TABLE
#define SF_TABLE static __device__ const

//: reinterpret
template <class To, class From> SF_INLINE To reinterpret(From x) {
  union {
    From from;
    To to;
  } both = {x};
  return both.to;
}

//: Shape Word
template <class V> struct Shape {
  using Type = V;
  static constexpr int kCount = 1;
};
template <class T, int K> struct Word { u32 bits; };
template <class T, int K> struct Shape<Word<T, K>> {
  using Type = T;
  static constexpr int kCount = K;
};

//: Like
template <class T, class V> using Like = T;

//: Mask
template <class V> using Mask = bool;

//: Vec Register
template <class T, int N> struct Layout {
  static constexpr int kInWord = N * sizeof(T) < 4 ? N : 4 / sizeof(T);
  using Register = Choose<(sizeof(T) >= 4 || kSame<T, bool>), T, Word<T, kInWord>>;
  using Type = Choose<N == 1, T, Repeat<Register, N / kLanes<Register>>>;
};
template <class T, int N> using Register = typename Layout<T, N>::Register;
template <class T, int N> using Vec = typename Layout<T, N>::Type;

//: broadcast
template <class V, class T> SF_INLINE V broadcast(T x) { return V(x); }

//: lane_of
template <class T> SF_INLINE T lane_of(T x, int) { return x; }
template <class P, int... I> SF_INLINE Element<P> lane_of(const Parts<P, I...>& v, int i) {
  if constexpr (kLanes<P> == 1) return v.part[i];
  else return Element<P>(v.part[i / kLanes<P>].bits >> (i % kLanes<P> * 8 * sizeof(Element<P>)));
}

//: generate
template <class T, int N, class F> SF_INLINE Vec<T, N> generate(F f) {
  using P = Register<T, N>;
  if constexpr (N == 1) return T(f(0));
  else if constexpr (kLanes<P> == 1) return Vec<T, N>::of([&](int i) { return T(f(i)); });
  else
    return Vec<T, N>::of([&](int p) {
      const auto code = [&](int j) { return u32(Choose<sizeof(T) == 1, u8, u16>(T(f(p * kLanes<P> + j)))); };
      if constexpr (kLanes<P> == 2) return P{code(0) | code(1) << 8 * sizeof(T)};
      else return P{code(0) | code(1) << 8 | code(2) << 16 | code(3) << 24};
    });
}

//: vector_of
template <class T, class... Lanes> SF_INLINE Vec<T, sizeof...(Lanes)> vector_of(Lanes... each) {
  const T lanes[] = {T(each)...};
  return generate<T, sizeof...(Lanes)>([&](int i) { return lanes[i]; });
}

//: splat
template <int N, class T> SF_INLINE Vec<T, N> splat(T x) {
  if constexpr (kSame<Register<T, N>, T>) return Vec<T, N>::filled(x);
  else return generate<T, N>([&](int) { return x; });
}

//: half_of
template <int upper, class P, int... I> SF_INLINE auto half_of(Parts<P, I...> v) {
  constexpr int kParts = sizeof...(I) / 2, K = kLanes<P> / 2;
  if constexpr (kParts > 0) return Repeat<P, kParts>::copied(v.part + upper * kParts);
  else return generate<Element<P>, K>([&](int i) { return lane_of(v, upper * K + i); });
}

//: from_bf16
template <class V, int... I> SF_INLINE Parts<f32, I...> from_bf16(V v, Parts<f32, I...>*) {
  return {{__uint_as_float(I % 2 ? v.part[I / 2].bits & 0xffff0000 : v.part[I / 2].bits << 16)...}};
}
template <class V> SF_INLINE Vec<f32, kLanes<V>> from_bf16(V v) {
  if constexpr (kLanes<V> == 1) return __uint_as_float(u32(v) << 16);
  else return from_bf16(v, (Vec<f32, kLanes<V>>*)nullptr);
}

//: cast
template <class T, class V> SF_INLINE auto cast(V v) {
  if constexpr (kSame<T, Element<V>>) return v;
  // A byte is added to the last bits of 1.5 * 2^23. The conversion instruction has an eighth of that rate.
  else if constexpr (kSame<T, f32> && (kSame<Element<V>, i8> || kSame<Element<V>, u8>))
    return generate<T, kLanes<V>>(
        [&](int i) { return __uint_as_float(0x4b400000 + lane_of(v, i)) - 0x1.8p23f; });
  else return generate<T, kLanes<V>>([&](int i) { return lane_of(v, i); });
}

//: as_stored
template <class T, class V> SF_INLINE auto as_stored(V v) { return cast<T>(v); }

//: where
template <class V> SF_INLINE V where(bool condition, V a, V b) { return condition ? a : b; }
template <int... I, class V, class B> SF_INLINE V where(Parts<bool, I...> condition, V a, B b) {
  if constexpr (sizeof(Element<V>) >= 4 && kSame<V, B>)
    return {{(condition.part[I] ? a.part[I] : b.part[I])...}};
  else
    return generate<Element<V>, kLanes<V>>(
        [&](int i) { return where<Element<V>>(condition.part[i], lane_of(a, i), lane_of(b, i)); });
}

//: all
SF_INLINE bool all(bool mask) { return mask; }
template <int... I> SF_INLINE bool all(Parts<bool, I...> mask) { return (mask.part[I] & ...); }

//: any
template <int... I> SF_INLINE bool any(Parts<bool, I...> mask) { return (mask.part[I] | ...); }

//: shuffle
// The value of the thread whose index is ours xor `bits`.
template <class V> SF_INLINE V shuffle(V v, i32 bits) {
  if constexpr (sizeof(V) < 4) return V(exchange(u32(v), bits));
  else if constexpr (sizeof(V) == 4) return reinterpret<V>(exchange(reinterpret<u32>(v), bits));
  else {
    const u64 both = reinterpret<u64>(v);
    return reinterpret<V>(exchange(u32(both), bits) | u64(exchange(u32(both >> 32), bits)) << 32);
  }
}
template <class P, int... I> SF_INLINE Parts<P, I...> shuffle(Parts<P, I...> v, i32 bits) {
  return {{shuffle(v.part[I], bits)...}};
}

//: SF_LIBRARY
// Defines a function from the one that the vendor's library names as C does.
#define SF_LIBRARY(name, c)                       \
  SF_INLINE f32 name(f32 x) { return ::c##f(x); } \
  SF_INLINE f64 name(f64 x) { return ::c(x); }

//: SF_LIBRARY_2
#define SF_LIBRARY_2(name, c)                               \
  SF_INLINE f32 name(f32 x, f32 y) { return ::c##f(x, y); } \
  SF_INLINE f64 name(f64 x, f64 y) { return ::c(x, y); }

//: magnitude
SF_LIBRARY(magnitude, fabs)
//: sqrt
SF_LIBRARY(sqrt, sqrt)
//: round
SF_LIBRARY(round, rint)
//: floor
SF_LIBRARY(floor, floor)
//: ceil
SF_LIBRARY(ceil, ceil)
//: trunc
SF_LIBRARY(trunc, trunc)
//: fmod
SF_LIBRARY_2(fmod, fmod)

//: fma
template <class V, class B, class C> SF_INLINE V fma(V a, B b, C c) {
  if constexpr (kIsWide<V>) return ::fma(a, V(b), V(c));
  else return ::fmaf(a, V(b), V(c));
}
