// The exact operations. `V` is a scalar or, on a CPU, one vector register: of i32, i64, f32 or f64.

//: wrapping_add
template <class V> SF_INLINE V wrapping_add(V a, V b) { return V(Unsigned<V>(a) + Unsigned<V>(b)); }

//: wrapping_sub
template <class V> SF_INLINE V wrapping_sub(V a, V b) { return V(Unsigned<V>(a) - Unsigned<V>(b)); }

//: wrapping_mul
template <class V> SF_INLINE V wrapping_mul(V a, V b) { return V(Unsigned<V>(a) * Unsigned<V>(b)); }

//: wrapping_neg
template <class V> SF_INLINE V wrapping_neg(V a) { return wrapping_sub(V(), a); }

//: times
template <class V> SF_INLINE V times(V a, V b) { return a * b; }

//: kMagnitudeBits
template <class V> constexpr Element<Signed<V>> kMagnitudeBits = Element<Unsigned<V>>(-1) >> 1;

//: magnitude
template <class V> SF_INLINE V magnitude(V x) { return reinterpret<V>(bits_of(x) & kMagnitudeBits<V>); }

//: abs
template <class V> SF_INLINE V abs(V x) {
  if constexpr (kIsFloat<V>) return magnitude(x);
  else return x < 0 ? wrapping_neg(x) : x;
}

//: copysign
template <class V> SF_INLINE V copysign(V x, V sign) {
  return reinterpret<V>((bits_of(x) & kMagnitudeBits<V>) | (bits_of(sign) & ~kMagnitudeBits<V>));
}

//: greater
// `b` if they are equal or either is NaN.
template <class V> SF_INLINE V greater(V a, V b) { return a > b ? a : b; }

//: lesser
// `b` if they are equal or either is NaN.
template <class V> SF_INLINE V lesser(V a, V b) { return a < b ? a : b; }

//: generic_maximum
template <class V> SF_INLINE V generic_maximum(V a, V b) {
  if constexpr (kIsFloat<V>) {
    // The two differ only for zeros and NaNs, and then are `b` and `a`. Or-ing keeps a NaN.
    const auto x = bits_of(greater(a, b)), y = bits_of(greater(b, a));
    return reinterpret<V>((x | y) & ((x & y) | kMagnitudeBits<V>));
  } else {
    return a > b ? a : b;
  }
}

//: generic_minimum
template <class V> SF_INLINE V generic_minimum(V a, V b) {
  // The two differ only for zeros and NaNs, and then are `b` and `a`. Or-ing keeps a NaN, and a minus sign.
  if constexpr (kIsFloat<V>) return reinterpret<V>(bits_of(lesser(a, b)) | bits_of(lesser(b, a)));
  else return a < b ? a : b;
}

//: maximum
template <class V> SF_INLINE V maximum(V a, V b) { return generic_maximum(a, b); }

//: minimum
template <class V> SF_INLINE V minimum(V a, V b) { return generic_minimum(a, b); }

//: quotient
// For indices: unsigned division is the cheaper. A divisor of 0 must not trap, though the result is unused.
template <class V> SF_INLINE V quotient(V a, V b) {
  return V(Unsigned<V>(a) / Unsigned<V>(b == 0 ? b + 1 : b));
}

//: quotient_by_inverse
SF_INLINE i32 quotient_by_inverse(i32 a, i32 inverse, i32 shift) {
  return i32((u32(u64(u32(a)) * u32(inverse) >> 32) + u32(a)) >> shift);
}

//: integer_div
template <class V> SF_INLINE V integer_div(V a, V b) {
  const auto traps = (b == 0) | (b == -1);
  return traps ? wrapping_mul(a, b) : a / (traps ? broadcast<V>(1) : b);
}

//: integer_fmod
template <class V> SF_INLINE V integer_fmod(V a, V b) {
  return a % (((b == 0) | (b == -1)) ? broadcast<V>(1) : b);
}

//: integer_pow
template <class V> SF_INLINE V integer_pow(V base, V exponent) {
  V power = ((exponent < 0) & (base != 1) & (base != -1)) ? V() : broadcast<V>(1);
  for (V rest = exponent < 0 ? exponent & 1 : exponent; !all(rest == 0); rest >>= 1) {
    power = (rest & 1) != 0 ? wrapping_mul(power, base) : power;
    base = wrapping_mul(base, base);
  }
  return power;
}

//: shift_left
template <class V> SF_INLINE V shift_left(V a, V count) {
  constexpr int kLast = 8 * sizeof(Element<V>) - 1;
  return (count & ~kLast) == 0 ? V(Unsigned<V>(a) << Unsigned<V>(count & kLast)) : V();
}

//: shift_right
template <class V> SF_INLINE V shift_right(V a, V count) {
  constexpr int kLast = 8 * sizeof(Element<V>) - 1;
  return a >> ((count & ~kLast) == 0 ? count : broadcast<V>(kLast));
}

//: philox_block
// Philox4x32-10, with each 32-bit word in the low half of a 64-bit lane.
template <class U> struct PhiloxBlock { U word[4]; };
template <class U> SF_INLINE PhiloxBlock<U> philox_block(U key, U number) {
  constexpr u64 kLow = 0xffffffff;
  U k0 = key, k1 = key >> 32;
  U c0 = number, c1 = number >> 32, c2 = U(), c3 = U();
  SF_UNROLL for (int step = 0; step < 10; ++step) {
    const U p0 = (c0 & kLow) * 0xd2511f53u, p1 = (c2 & kLow) * 0xcd9e8d57u;
    c0 = (p1 >> 32) ^ c1 ^ k0, c1 = p1, c2 = (p0 >> 32) ^ c3 ^ k1, c3 = p0;
    k0 += 0x9e3779b9u, k1 += 0xbb67ae85u;
  }
  return {{c0, c1, c2, c3}};
}

//: philox
template <class V> SF_INLINE V philox(V key, V counter) {
  const auto block = philox_block(Unsigned<V>(key), Unsigned<V>(counter) >> 2);
  const auto odd = (counter & 1) != 0;
  return V((counter & 2) != 0 ? (odd ? block.word[3] : block.word[2])
                              : (odd ? block.word[1] : block.word[0]));
}

//: philox_words
// The words of N counters, from a multiple of 4 on.
template <int N> SF_INLINE Vec<i32, N> philox_words(i64 key, i64 counter) {
  PhiloxBlock<u64> blocks[N / 4];
  SF_UNROLL for (int i = 0; i < N / 4; ++i) blocks[i] = philox_block(u64(key), (u64(counter) >> 2) + i);
  return generate<i32, N>([&](int i) { return blocks[i / 4].word[i % 4]; });
}
