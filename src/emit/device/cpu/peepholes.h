// Cheaper forms of exact operations. src/lower/peephole.h says when each is used.

//: raised_to
// The maximum, for a limit that is neither NaN nor -0.
template <class V> SF_INLINE V raised_to(V x, V limit) { return x <= limit ? limit : x; }

//: lowered_to
// The minimum, for the same limits.
template <class V> SF_INLINE V lowered_to(V x, V limit) { return lesser(limit, x); }

//: round_plain_bf16
// To the nearest bf16, as an f32. The low half of a NaN must be zero, or it may carry.
template <class V> SF_INLINE V round_plain_bf16(V x) {
  const auto bits = reinterpret<Unsigned<V>>(x);
#ifdef __AVX512F__  // the or and the and are one instruction
  return reinterpret<V>(((bits | (bits >> 16 & 1)) + 0x7fff) & 0xffff0000);
#else
  return reinterpret<V>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
#endif
}

//: round_bf16
template <class V> SF_INLINE V round_bf16(V x) { return x == x ? round_plain_bf16(x) : not_a_number<f32>(); }

//: encode_exact_bf16
template <class V> SF_INLINE Signed<V> encode_exact_bf16(V x) {
  return x == x ? Signed<V>(reinterpret<Unsigned<V>>(x) >> 16) : 0x7fff;
}

//: nibble_minus
// Of each lane's four lowest bits. With AVX-512, one permutation of a table does the work of three
// operations.
template <int offset, class V> SF_INLINE Like<f32, V> nibble_minus(V words) {
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64) {
    Like<f32, V> codes = build<Like<f32, V>>([](int j) { return f32(j - offset); });
    asm("vpermps %1, %2, %0" : "=v"(codes) : "v"(codes), "v"(words));
    return codes;
  }
#endif
  return __builtin_convertvector((words & 15) - offset, Like<f32, V>);
}

//: low_nibble
template <class V> SF_INLINE auto low_nibble(V words) { return nibble_minus<0>(words); }
//: high_nibble
template <class V> SF_INLINE auto high_nibble(V words) { return nibble_minus<0>(words >> 4); }
//: centered_low_nibble
template <class V> SF_INLINE auto centered_low_nibble(V words) { return nibble_minus<8>(words); }
//: centered_high_nibble
template <class V> SF_INLINE auto centered_high_nibble(V words) { return nibble_minus<8>(words >> 4); }
