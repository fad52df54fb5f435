// The circular functions, and their inverses.

//: half_pi
template <class V> SF_INLINE Pair<V> half_pi() {
  return pair_constant<V>(1.5707963267948966, 6.123233995736766e-17);
}

//: kHugeAngle
// From here on, three parts of pi are too few.
template <class V> constexpr Element<V> kHugeAngle = kIsWide<V> ? 1e12 : 1e5;

//: Angle
// Quarter turns, of which only the two low bits count, and a rest of pi / 4 or little more to either side.
template <class V> struct Angle {
  Signed<V> quarters;
  Pair<V> rest;
};

//: upper_product
SF_INLINE u64 upper_product(u64 a, u64 b) {
  const u64 a0 = u32(a), a1 = a >> 32, b0 = u32(b), b1 = b >> 32;
  const u64 middle = a1 * b0 + (a0 * b0 >> 32);
  return a1 * b1 + (middle >> 32) + ((a0 * b1 + u32(middle)) >> 32);
}

//: reduce_huge_angle
// Payne and Hanek's method: multiplies by just those bits of 2 / pi that matter modulo 4.
SF_OUTLINE Angle<f64> reduce_huge_angle(f64 a) {
  const u64 bits = reinterpret<u64>(a), significand = (bits << 12 >> 12) | 1ULL << 52;
  const int first = int(bits >> 52) - 1013;
  const u64* words = kTwoOverPiBits + first / 64;
  const auto word = [&](int i) { return words[i] << first % 64 | words[i + 1] >> 1 >> (63 - first % 64); };
  const u64 carried = upper_product(significand, word(2)), lower = significand * word(1) + carried;
  const u64 upper = significand * word(0) + upper_product(significand, word(1)) + (lower < carried);
  // 2 bits before the point and 126 after it, in three parts that an f64 holds exactly.
  Pair<f64> fraction =
      exact_sum(f64(i64(upper << 2) >> 11) * 0x1p-53, f64(i64((upper & 511) << 44 | lower >> 20)) * 0x1p-106);
  fraction.low += f64(i64(lower & 0xfffff)) * 0x1p-126;
  const Pair<f64> rest = pair_product(fraction, half_pi<f64>());
  return {i64((upper + (1ULL << 61)) >> 62), ordered_sum(rest.high, rest.low)};
}

//: reduce_angle
// For a >= 0. Subtracts a multiple of pi / 2 in three parts, the first of them exactly.
template <class V> SF_INLINE Angle<V> reduce_angle(V a) {
  using T = Element<V>;
  const V rounded = fma(a, T(0.6366197723675814), kRounder<V>), k = kRounder<V> - rounded;
  const Pair<V> first_two = half_pi<V>();
  const T third = by_precision<V>(-1.7151244994428829e-15, -1.4973849048591698e-33);
  const Pair<V> sum =
      pair_sum(Pair<V>{fma(k, first_two.high, a), k * third}, exact_product(k, first_two.low));
  Angle<V> angle{bits_of(rounded), ordered_sum(sum.high, sum.low)};

  const T limit = kHugeAngle<V>;
  if (all(a < limit)) return angle;
  for (int j = 0; j < kLanes<V>; ++j) {
    T lane;
    if constexpr (kLanes<V> == 1) lane = a;
    else lane = a[j];
    if (!(lane >= limit && lane < infinity<T>())) continue;
    const Angle<f64> exact = reduce_huge_angle(lane);
    const Pair<T> rest = pair_constant<T>(exact.rest.high, exact.rest.low);
    if constexpr (kLanes<V> == 1) angle = {Signed<V>(exact.quarters), rest};
    else angle.quarters[j] = exact.quarters, angle.rest.high[j] = rest.high, angle.rest.low[j] = rest.low;
  }
  return angle;
}

//: sine_of
template <class V> SF_INLINE V sine_of(Signed<V> quarters, Pair<V> rest) {
  const V r = rest.high, z = r * r;
  const V y = (quarters & 1) != 0 ? fma(z, cos_series(z, Element<V>()), 1)
                                  : r + fma(r * z, sin_series(z, Element<V>()), rest.low);
  return (quarters & 2) != 0 ? -y : y;
}

//: sin
template <class V> SF_INLINE V sin(V x) {
  const Angle<V> angle = reduce_angle(magnitude(x));
  const V y = sine_of(angle.quarters, angle.rest);
  return bits_of(x) < 0 ? -y : y;
}

//: cos
template <class V> SF_INLINE V cos(V x) {
  const Angle<V> angle = reduce_angle(magnitude(x));
  return sine_of((angle.quarters & 3) + 1, angle.rest);
}

//: sine_of_rest
// sin(x - turns pi) for f32, negated if `rounded` is odd. One series serves all that is left, up to pi / 2.
template <class V> SF_INLINE V sine_of_rest(V x, V turns, V rounded) {
  // The parts of pi are all positive, which keeps a zero's sign.
  const V rest = fma(turns, -1.07806059e-14f, fma(turns, -1.50995788e-07f, fma(turns, -3.1415925f, x)));
  const V z = rest * rest, size = at_most(magnitude(rest) * fma(z, wide_sin_series(z, f32()), 1), 1);
  return copysign(size,
                  reinterpret<V>(reinterpret<Unsigned<V>>(rest) ^ reinterpret<Unsigned<V>>(rounded) << 31));
}

//: fast_sin
template <class V> SF_INLINE V fast_sin(V x) {
  const V rounded = fma(x, 0.318309886f, kRounder<V>), y = sine_of_rest(x, rounded - kRounder<V>, rounded);
  const auto is_usual = magnitude(x) < kHugeAngle<V>;
  return all(is_usual) ? y : is_usual ? y : outlined_sin(x);
}

//: fast_cos
template <class V> SF_INLINE V fast_cos(V x) {
  const V a = magnitude(x), rounded = fma(a, 0.318309886f, 0.5f) + kRounder<V>;
  const V y = sine_of_rest(a, rounded - kRounder<V> - 0.5f, rounded);
  const auto is_usual = a < kHugeAngle<V>;
  return all(is_usual) ? y : is_usual ? y : outlined_cos(x);
}

//: tan
template <class V> SF_INLINE V tan(V x) {
  const Angle<V> angle = reduce_angle(magnitude(x));
  const V r = angle.rest.high, low = angle.rest.low, z = r * r;
  const Pair<V> t = ordered_sum(r, fma(r * z, tan_series(z, Element<V>()), fma(low, z, low)));
  const V q = -1 / t.high;
  const V y = (angle.quarters & 1) != 0 ? fma(q, fma(q, t.low, fma(q, t.high, 1)), q) : t.high;
  return bits_of(x) < 0 ? -y : y;
}

//: turned
// quarters pi / 2 + factor angle.
template <class V> SF_INLINE V turned(V quarters, V factor, Pair<V> angle) {
  const Pair<V> unit = half_pi<V>();
  const Pair<V> head = ordered_sum(quarters * unit.high, factor * angle.high);
  return head.high + fma(factor, angle.low, fma(quarters, unit.low, head.low));
}

//: folded_asin
// asin(a) up to 1/2, and beyond that asin(sqrt((1 - a) / 2)), which is acos(a) / 2.
template <class V> SF_INLINE Pair<V> folded_asin(V a) {
  using T = Element<V>;
  const V z = a > T(0.5) ? fma(a, T(-0.5), T(0.5)) : a * a, s = a > T(0.5) ? sqrt(z) : a;
  return {s, s * z * asin_series(z, T())};
}

//: asin
template <class V> SF_INLINE V asin(V x) {
  using T = Element<V>;
  const auto folded = magnitude(x) > T(0.5);
  return copysign(turned<V>(folded ? T(1) : T(0), folded ? T(-2) : T(1), folded_asin(magnitude(x))), x);
}

//: acos
template <class V> SF_INLINE V acos(V x) {
  using T = Element<V>;
  const auto folded = magnitude(x) > T(0.5);
  const V sign = copysign(broadcast<V>(1), x);
  return turned<V>(folded ? 1 - sign : T(1), folded ? 2 * sign : -sign, folded_asin(magnitude(x)));
}

//: atan2
template <class V> SF_INLINE V atan2(V y, V x) {
  using T = Element<V>;
  const auto steep = magnitude(y) > magnitude(x);
  const V rise = magnitude(steep ? x : y), run = magnitude(steep ? y : x);
  const V t = rise != run ? rise / run : run == 0 ? T(0) : T(1), z = t * t;
  const V sign = copysign(broadcast<V>(1), x);
  const Pair<V> angle{t, t * z * atan_series(z, T())};
  return copysign(turned<V>(steep ? T(1) : 1 - sign, steep ? -sign : sign, angle), y);
}

//: atan
template <class V> SF_INLINE V atan(V x) { return atan2(x, broadcast<V>(1)); }
