// The CPU's instructions that vector extensions do not reach. Each has a lane-by-lane form for other CPUs.

//: fma
template <class V, class B, class C> SF_INLINE V fma(V a, B factor, C addend) {
  const V b = broadcast<V>(factor), c = broadcast<V>(addend);
  if constexpr (kSame<V, f32>) return __builtin_fmaf(a, b, c);
  else if constexpr (kSame<V, f64>) return __builtin_fma(a, b, c);
#if __has_builtin(__builtin_elementwise_fma)
  else return __builtin_elementwise_fma(a, b, c);
#else
#if defined(__AVX512F__)
  else if constexpr (sizeof(V) == 64 && kIsWide<V>) return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, 4);
  else if constexpr (sizeof(V) == 64) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#endif
#if defined(__FMA__)
  else if constexpr (sizeof(V) == 32 && kIsWide<V>) return __builtin_ia32_vfmaddpd256(a, b, c);
  else if constexpr (sizeof(V) == 32) return __builtin_ia32_vfmaddps256(a, b, c);
  else if constexpr (sizeof(V) == 16 && kIsWide<V>) return __builtin_ia32_vfmaddpd(a, b, c);
  else if constexpr (sizeof(V) == 16) return __builtin_ia32_vfmaddps(a, b, c);
#elif defined(__aarch64__)
  else if constexpr (sizeof(V) == 16) {
    V sum = c;
    if constexpr (kIsWide<V>) asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(sum) : "w"(a), "w"(b));
    else asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }
#endif
  else return build<V>([&](int j) { return fma(a[j], b[j], c[j]); });
#endif
}

//: SF_INSTRUCTION
// Defines a function of one float register from its names in C, AVX-512, AVX and Arm, and its x86 immediate.
#if defined(__AVX__)
#define SF_WHOLE_REGISTER(avx512, avx, immediate, arm)                                                    \
  if constexpr (sizeof(V) == 64 && kIsWide<V>) asm(avx512 "pd " immediate "%1, %0" : "=v"(x) : "v"(x));   \
  else if constexpr (sizeof(V) == 64) asm(avx512 "ps " immediate "%1, %0" : "=v"(x) : "v"(x));            \
  else if constexpr (sizeof(V) >= 16 && kIsWide<V>) asm(avx "pd " immediate "%1, %0" : "=x"(x) : "x"(x)); \
  else if constexpr (sizeof(V) >= 16) asm(avx "ps " immediate "%1, %0" : "=x"(x) : "x"(x));               \
  else
#elif defined(__aarch64__)
#define SF_WHOLE_REGISTER(avx512, avx, immediate, arm)                                      \
  if constexpr (sizeof(V) == 16 && kIsWide<V>) asm(arm " %0.2d, %1.2d" : "=w"(x) : "w"(x)); \
  else if constexpr (sizeof(V) == 16) asm(arm " %0.4s, %1.4s" : "=w"(x) : "w"(x));          \
  else
#else
#define SF_WHOLE_REGISTER(avx512, avx, immediate, arm)
#endif
#define SF_INSTRUCTION(name, c, ...)                                                \
  SF_INLINE f32 name(f32 x) { return __builtin_##c##f(x); }                         \
  SF_INLINE f64 name(f64 x) { return __builtin_##c(x); }                            \
  template <class V> SF_INLINE V name(V x) {                                        \
    SF_WHOLE_REGISTER(__VA_ARGS__) x = build<V>([&](int j) { return name(x[j]); }); \
    return x;                                                                       \
  }

//: sqrt
SF_INSTRUCTION(sqrt, sqrt, "vsqrt", "vsqrt", "", "fsqrt")
//: round
SF_INSTRUCTION(round, rint, "vrndscale", "vround", "$8, ", "frintn")
//: floor
SF_INSTRUCTION(floor, floor, "vrndscale", "vround", "$9, ", "frintm")
//: ceil
SF_INSTRUCTION(ceil, ceil, "vrndscale", "vround", "$10, ", "frintp")
//: trunc
SF_INSTRUCTION(trunc, trunc, "vrndscale", "vround", "$11, ", "frintz")

//: SF_CHOICE
// Defines `a op b ? a : b` for floats. x86 has it as one instruction, which GCC does not find.
#if defined(__AVX__)
#define SF_CHOICE(name, op, instruction)                                                        \
  template <class V> SF_INLINE V name(V a, V b) {                                               \
    if constexpr (sizeof(V) < 16) return a op b ? a : b;                                        \
    else if constexpr (kIsWide<V>) asm(instruction "pd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); \
    else asm(instruction "ps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));                           \
    return a;                                                                                   \
  }
#else
#define SF_CHOICE(name, op, instruction) \
  template <class V> SF_INLINE V name(V a, V b) { return a op b ? a : b; }
#endif

//: greater
SF_CHOICE(greater, >, "vmax")
//: lesser
SF_CHOICE(lesser, <, "vmin")

//: quotient
// For indices. A reciprocal leaves the loop, where a division would stay and take 20 cycles. The half keeps
// the product far from any whole number. A divisor of 0 must not trap, though the result is unused.
template <class V> SF_INLINE V quotient(V a, V b) {
  b = b == 0 ? b + 1 : b;
  if constexpr (!kIsWide<V>) {
    if (kLanes < V >> 1 || !__builtin_constant_p(b))
      return cast<i32>((cast<f64>(a) + 0.5) * (1 / cast<f64>(b)));
  }
  return V(Unsigned<V>(a) / Unsigned<V>(b));
}

//: fmod
template <class V> SF_OUTLINE V library_fmod(V a, V b) {
  if constexpr (kSame<V, f32>) return __builtin_fmodf(a, b);
  else if constexpr (kSame<V, f64>) return __builtin_fmod(a, b);
  else return build<V>([&](int j) { return library_fmod(a[j], b[j]); });
}
// While a quotient has a fraction, rounding makes its whole part at most 1 too large, and the rest is exact.
template <class V> SF_INLINE V fmod(V a, V b) {
  constexpr Element<V> kWhole = kIsWide<V> ? 0x1p52 : 0x1p23;
  const V x = magnitude(a), y = magnitude(b), quotient = trunc(x / y), rest = fma(-quotient, y, x);
  if (!all((quotient < kWhole) & (rest == rest))) return library_fmod(a, b);
  return copysign(rest < 0 ? rest + y : rest, a);
}

//: scaled_by_biased
// x 2^exponent, for a whole exponent that is also given plus `kBiasedRounder`.
template <class V> SF_INLINE V scaled_by_biased(V x, [[maybe_unused]] V exponent, V biased) {
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64) {
    if constexpr (kIsWide<V>) asm("vscalefpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(exponent));
    else asm("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(exponent));
    return x;
  }
#endif
  return generic_scaled(x, biased);
}

//: saturated
// x86 gives the least integer for whatever is out of range.
template <class V> SF_INLINE Signed<V> saturated(V x) {
#if defined(__AVX__)
  if constexpr (sizeof(V) >= 16 && !kIsWide<V>) {
    Signed<V> whole;
    asm("vcvttps2dq %1, %0" : "=v"(whole) : "v"(x));
    return x == x ? whole ^ (x >= 0x1p31f) : 0;
  }
#endif
  return generic_saturated(x);
}
SF_UNARY(saturated)

//: extend
// Widens a register of 8- or 16-bit integers to i32. GCC would take it apart.
template <class T, int K> SF_INLINE Native<i32, K> extend(const T* from) {
  Native<i32, K> x;
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (K >= 4) {
    const auto& memory = *reinterpret_cast<const char(*)[K * sizeof(T)]>(from);
    if constexpr (kSame<T, u8>) asm("vpmovzxbd %1, %0" : "=v"(x) : "m"(memory));
    else if constexpr (kSame<T, i8>) asm("vpmovsxbd %1, %0" : "=v"(x) : "m"(memory));
    else if constexpr (kSame<T, u16>) asm("vpmovzxwd %1, %0" : "=v"(x) : "m"(memory));
    else asm("vpmovsxwd %1, %0" : "=v"(x) : "m"(memory));
    return x;
  }
#endif
  Native<T, K> narrow;
  __builtin_memcpy(&narrow, from, sizeof narrow);
  x = __builtin_convertvector(narrow, Native<i32, K>);
  return x;
}

//: shorten
// Narrows i32 lanes. GCC vectorizes only conversions that halve.
template <class T, class V> SF_INLINE Like<T, V> shorten(V x) {
  return __builtin_convertvector(__builtin_convertvector(x, Like<u16, V>), Like<T, V>);
}

//: decode_f16
template <class V> SF_INLINE Like<f32, V> decode_f16(V code) {
#if defined(__F16C__)
  if constexpr (kLanes<V> >= 8) {
    Like<f32, V> x;
    asm("vcvtph2ps %1, %0" : "=v"(x) : "v"(shorten<u16>(code)));
    return x;
  }
#endif
  // The instruction makes every NaN quiet.
  const auto x = decode_narrow<5, 10, 0x7c00>(code);
  return x == x ? x : reinterpret<Like<f32, V>>(bits_of(x) | 0x400000);
}
SF_UNARY(decode_f16)

//: encode_f16
template <class V> SF_INLINE Signed<V> encode_f16(V x) {
#if defined(__F16C__)
  if constexpr (kLanes<V> >= 8) {
    Like<u16, V> halves;
    Signed<V> code;
    asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
    asm("vpmovzxwd %1, %0" : "=v"(code) : "v"(halves));
    return x == x ? code : 0x7fff;
  }
#endif
  return encode_narrow<5, 10, 0x7c00>(x);
}
SF_UNARY(encode_f16)
