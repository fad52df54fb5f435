// Conversions that C++ lacks or leaves undefined, in integer arithmetic that any target has.

//: bitcast
template <class T, class V> SF_INLINE Vec<T, kLanes<V>> bitcast(V v) {
  if constexpr (sizeof(T) < 4) return cast<T>(v);
  else if constexpr (kLanes<V> == 1) return reinterpret<T>(v);
  else
    return Vec<T, kLanes<V>>::of(
        [&](int p) { return reinterpret<Like<T, decltype(+v.part[0])>>(v.part[p]); });
}

//: generic_saturated
template <class V> SF_INLINE Signed<V> generic_saturated(V x) {
  using Integer = Element<Signed<V>>;
  constexpr Element<V> kLimit = -Element<V>(~kMagnitudeBits<V>);
  const Signed<V> inside = cast<Integer>(magnitude(x) < kLimit ? x : V());
  return x >= kLimit ? kMagnitudeBits<V> : x <= -kLimit ? ~kMagnitudeBits<V> : inside;
}

//: saturated
template <class V> SF_INLINE Signed<V> saturated(V x) { return generic_saturated(x); }
SF_UNARY(saturated)

//: within_i32
template <class V> SF_INLINE V within_i32(V x) {
  return x > 2147483647.0 ? 2147483647.0 : x < -2147483648.0 ? -2147483648.0 : x == x ? x : V();
}
SF_UNARY(within_i32)

//: saturate
// Truncates a float to an integer. NaN gives 0.
template <class T, class V> SF_INLINE auto saturate(V v) {
  if constexpr (sizeof(T) == 8) return saturated(cast<f64>(v));
  else if constexpr (kIsWide<V>) return cast<i32>(within_i32(v));
  else return saturated(v);
}

//: decode_bf16
template <class V> SF_INLINE Like<f32, V> decode_bf16(V code) {
  return reinterpret<Like<f32, V>>(Unsigned<V>(code) << 16);
}
SF_UNARY(decode_bf16)

//: encode_bf16
template <class V> SF_INLINE Signed<V> encode_bf16(V x) {
  const auto bits = reinterpret<Unsigned<V>>(x);
  // The shift comes last, where it cancels against that of a decoding.
  return Signed<V>((x == x ? bits + 0x7fff + (bits >> 16 & 1) : 0x7fff0000) >> 16);
}
SF_UNARY(encode_bf16)

//: NarrowFloat
// A float with a sign, `E` bits of exponent and `F` of fraction. `kOverflow` is the first code that is not
// finite.
template <int E, int F, int kOverflow> struct NarrowFloat {
  static constexpr int kSign = 1 << (E + F), kDropped = 23 - F, kRebias = (128 - (1 << (E - 1))) << 23;
  static constexpr int kLeastNormal = kRebias + (1 << 23);
  // The f32 whose last place is worth our least subnormal.
  static constexpr int kSubnormalBase = kLeastNormal + (kDropped << 23);
};

//: decode_narrow
template <int E, int F, int kOverflow, class V> SF_INLINE Like<f32, V> decode_narrow(V code) {
  using Format = NarrowFloat<E, F, kOverflow>;
  const V size = code & (Format::kSign - 1);
  const V subnormal = bits_of(reinterpret<Like<f32, V>>(size + Format::kSubnormalBase) -
                              reinterpret<f32>(Format::kSubnormalBase));
  const V shifted = size << Format::kDropped;
  const V bits = size >= kOverflow ? shifted | 0x7f800000
                 : size >= 1 << F  ? shifted + Format::kRebias
                                   : subnormal;
  return reinterpret<Like<f32, V>>(Unsigned<V>(bits) | Unsigned<V>(code ^ size) << (31 - E - F));
}

//: encode_narrow
template <int E, int F, int kOverflow, class V> SF_INLINE Signed<V> encode_narrow(V x) {
  using Format = NarrowFloat<E, F, kOverflow>;
  const Signed<V> size = bits_of(magnitude(x));
  const Signed<V> subnormal =
      bits_of(magnitude(x) + reinterpret<f32>(Format::kSubnormalBase)) - Format::kSubnormalBase;
  const Signed<V> normal =
      (size - Format::kRebias + ((1 << (Format::kDropped - 1)) - 1) + (size >> Format::kDropped & 1)) >>
      Format::kDropped;
  const Signed<V> code = size < Format::kLeastNormal ? subnormal : normal < kOverflow ? normal : kOverflow;
  return x == x ? code | (bits_of(x) >> 31 & Format::kSign) : Format::kSign - 1;
}

//: decode_f8e4m3
template <class V> SF_INLINE Like<f32, V> decode_f8e4m3(V code) { return decode_narrow<4, 3, 0x7f>(code); }
SF_UNARY(decode_f8e4m3)

//: encode_f8e4m3
template <class V> SF_INLINE Signed<V> encode_f8e4m3(V x) { return encode_narrow<4, 3, 0x7f>(x); }
SF_UNARY(encode_f8e4m3)

//: decode_f8e5m2
// The upper byte of an f16.
template <class V> SF_INLINE Like<f32, V> decode_f8e5m2(V code) { return decode_f16(code << 8); }
SF_UNARY(decode_f8e5m2)

//: encode_f8e5m2
template <class V> SF_INLINE Signed<V> encode_f8e5m2(V x) { return encode_narrow<5, 2, 0x7c>(x); }
SF_UNARY(encode_f8e5m2)

//: from_bf16
template <class V> SF_INLINE auto from_bf16(V v) { return decode_bf16(cast<i32>(v)); }

//: from_f16
template <class V> SF_INLINE auto from_f16(V v) { return decode_f16(cast<i32>(v)); }

//: from_f8e4m3
template <class V> SF_INLINE auto from_f8e4m3(V v) { return decode_f8e4m3(cast<i32>(v)); }

//: from_f8e5m2
template <class V> SF_INLINE auto from_f8e5m2(V v) { return decode_f8e5m2(cast<i32>(v)); }

//: to_bf16
template <class V> SF_INLINE auto to_bf16(V v) { return as_stored<bf16>(encode_bf16(v)); }

//: to_f16
template <class V> SF_INLINE auto to_f16(V v) { return as_stored<f16>(encode_f16(v)); }

//: to_f8e4m3
template <class V> SF_INLINE auto to_f8e4m3(V v) { return as_stored<f8e4m3>(encode_f8e4m3(v)); }

//: to_f8e5m2
template <class V> SF_INLINE auto to_f8e5m2(V v) { return as_stored<f8e5m2>(encode_f8e5m2(v)); }
