// Exponentials, and the functions that rest on them.

//: exp_range
// Beyond these, exp is 0 or infinite.
template <class V> SF_INLINE V exp_range(V x) {
  return at_most(at_least(x, by_precision<V>(-104, -746)), by_precision<V>(90, 711));
}

//: exp2_range
template <class V> SF_INLINE V exp2_range(V x) {
  return at_most(at_least(x, by_precision<V>(-151, -1076)), by_precision<V>(129, 1025));
}

//: biased_doublings
// `kBiasedRounder` plus the whole k nearest to x / ln 2. Then fma(k, -kLn2, x) is exact.
template <class V> SF_INLINE V biased_doublings(V x) { return fma(x, kLog2E<V>, kBiasedRounder<V>); }

//: exp_near_zero
template <class V> SF_INLINE V exp_near_zero(V r) {
  return fma(fma(exp_series(r, Element<V>()), r, 1), r, 1);
}

//: exp
template <class V> SF_INLINE V exp(V x) {
  x = exp_range(x);
  const V biased = biased_doublings(x), k = biased - kBiasedRounder<V>;
  return scaled_by_biased(exp_near_zero(fma(k, -kLn2Low<V>, fma(k, -kLn2<V>, x))), k, biased);
}

//: exp2
template <class V> SF_INLINE V exp2(V x) {
  x = exp2_range(x);
  const V biased = x + kBiasedRounder<V>, k = biased - kBiasedRounder<V>;
  return scaled_by_biased(exp_near_zero((x - k) * kLn2<V>), k, biased);
}

//: squared
// Reaches the subnormals for less than a second scaling.
template <class V> SF_INLINE V squared(V root) { return times(root, root); }

//: ExpParts exp_parts
// exp(x) = 2^k (1 + head + tail), where `head` is exact.
template <class V> struct ExpParts { V k, head, tail; };
template <class V> SF_INLINE ExpParts<V> exp_parts(Pair<V> x) {
  const V k = biased_doublings(x.high) - kBiasedRounder<V>;
  const V head = fma(k, -kLn2<V>, x.high), low = fma(k, -kLn2Low<V>, x.low);
  const V r = head + low;
  return {k, head, fma(r * r, exp_series(r, Element<V>()), low)};
}

//: expm1
template <class V> SF_INLINE V expm1(V x) {
  using T = Element<V>;
  const ExpParts<V> e = exp_parts(Pair<V>{at_least(exp_range(x), -40), V()});
  // In halves, since 2^k may overflow where the result does not.
  const V unit = scaled(broadcast<V>(T(0.5)), e.k);
  const V y = 2 * fma(unit, e.tail, fma(unit, e.head, unit - T(0.5)));
  return magnitude(x) < T(0x1p-60) ? x : x > by_precision<V>(89, 710) ? infinity<T>() : y;
}

//: half_exp
// exp(a) / 2, for a >= 0.
template <class V> SF_INLINE V half_exp(V a) {
  const ExpParts<V> e = exp_parts(Pair<V>{exp_range(a), V()});
  return scaled(1 + (e.head + e.tail), e.k - 1);
}

//: sinh
template <class V> SF_INLINE V sinh(V x) {
  const V a = magnitude(x), z = x * x, h = half_exp(a);
  return copysign(a < 2 ? fma(a * z, sinh_series(z, Element<V>()), a) : h - Element<V>(0.25) / h, x);
}

//: cosh
template <class V> SF_INLINE V cosh(V x) {
  const V h = half_exp(magnitude(x));
  return h + Element<V>(0.25) / h;
}

//: tanh
template <class V> SF_INLINE V tanh(V x) {
  using T = Element<V>;
  const V a = magnitude(x), z = x * x;
  return copysign(a < T(0.625) ? fma(a * z, tanh_series(z, T()), a) : 1 - 2 / (exp(a + a) + 1), x);
}

//: erf
template <class V> SF_INLINE V erf(V x) {
  using T = Element<V>;
  const V a = magnitude(x), rest = exp(erf_tail_series(at_most(a - 1, by_precision<V>(3, 5)), T()));
  return copysign(a < 1 ? fma(a, erf_series(x * x, T()), a) : 1 - rest, x);
}

//: erfc_range
// Beyond this, erfc is 0 or 2.
template <class V> SF_INLINE V erfc_range(V x) { return at_most(magnitude(x), by_precision<V>(10.1, 27.3)); }

//: erfc_from
// Given a = erfc_range(x) and t, close to 2 / (2 + a): erfc(a) = t / 4 exp(t - a^2 + series).
template <class V> SF_INLINE V erfc_from(V x, V a, V t) {
  using T = Element<V>;
  const Pair<V> square = exact_product(a, -a);
  const Pair<V> partial = exact_sum(square.high, t);
  const Pair<V> exponent = exact_sum(partial.high, erfc_series(t - T(0.5), T()));
  // The relative error of t, and the slope of the result's logarithm in that of t.
  const Pair<V> divisor = exact_sum(a * T(0.5), broadcast<V>(T(1)));
  const V miss = fma(-t, divisor.low, fma(-t, divisor.high, 1)), slope = fma(t, T(1.33), 1);
  const ExpParts<V> e =
      exp_parts(Pair<V>{exponent.high, fma(miss, slope, square.low + partial.low + exponent.low)});
  const V y = scaled(fma(t, e.head + e.tail, t), e.k - 2);
  return x < 0 ? 2 - y : y;
}

//: erfc
template <class V> SF_INLINE V erfc(V x) {
  const V a = erfc_range(x);
  return erfc_from(x, a, 2 / (2 + a));
}

//: coarse_erfc
template <class V> SF_INLINE V coarse_erfc(V x) {
  const V a = erfc_range(x), t = normal_reciprocal(fma(a, 0.5f, 1));
  const V y = t * coarse_exp(fma(a, -a, coarse_erfc_series(t, f32())));
  return x < 0 ? 2 - y : y;
}
