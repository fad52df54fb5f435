// Operations on a word of bytes at once, for the sake of quantized weights.

//: and_u8
template <class P, int... I> SF_INLINE Parts<P, I...> and_u8(Parts<P, I...> a, Parts<P, I...> b) {
  return {{P{a.part[I].bits & b.part[I].bits}...}};
}

//: and_i8
template <class V> SF_INLINE V and_i8(V a, V b) { return and_u8(a, b); }

//: shift_right_u8
// One stage for each bit of the counts. These are constants as a rule, and most of it then folds away.
SF_INLINE u32 shift_right_u8(u32 word, u32 counts) {
  constexpr u32 kOnes = 0x01010101;
  SF_UNROLL for (int bit = 0; bit < 8; ++bit) {
    const u32 moves = (counts >> bit & kOnes) * 0xff;
    const u32 moved = bit < 3 ? word >> (1 << bit % 3) & kOnes * (0xff >> (1 << bit % 3)) : 0;
    word = (moved & moves) | (word & ~moves);
  }
  return word;
}
template <class P, int... I>
SF_INLINE Parts<P, I...> shift_right_u8(Parts<P, I...> a, Parts<P, I...> counts) {
  return {{P{shift_right_u8(a.part[I].bits, counts.part[I].bits)}...}};
}

//: under_exponent
// Two of a word's bytes, each as the low half of a 16-bit float.
SF_INLINE u32 under_exponent(u32 word, u32 upper_byte, int pair) {
  return __byte_perm(word, upper_byte, pair ? 0x4342 : 0x4140);
}

//: bytes_to_bf16
// A bf16 from 128 on has room for seven bits. The eighth makes the other term 128 or 256.
template <class V> SF_INLINE Vec<bf16, kLanes<V>> bytes_to_bf16(V v) {
  return Vec<bf16, kLanes<V>>::of([&](int i) {
    const u32 word = v.part[i / 2].bits;
    const u32 low = under_exponent(word & 0x7f7f7f7f, 0x43, i % 2);
    const u32 high = under_exponent(word & 0x80808080, 0x43, i % 2);
    return Register<bf16, 2>{kSame<Element<V>, i8> ? sub_bf16(low, high)
                                                   : add_bf16(low, sub_bf16(high, 0x43804380))};
  });
}

//: bytes_to_f16
// An f16 from 1,024 on has room for the whole byte, once that is made unsigned.
template <class V> SF_INLINE Vec<f16, kLanes<V>> bytes_to_f16(V v) {
  constexpr u32 kSigns = kSame<Element<V>, i8> ? 0x80808080 : 0;
  return Vec<f16, kLanes<V>>::of([&](int i) {
    return Register<f16, 2>{
        sub_f16(under_exponent(v.part[i / 2].bits ^ kSigns, 0x64, i % 2), under_exponent(kSigns, 0x64, 0))};
  });
}
