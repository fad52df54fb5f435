// Logarithms, and the functions that rest on them.

//: LogParts log_parts
// A positive, finite x is 2^k (1 + f), where 1 + f is within a factor sqrt(2) of 1.
template <class V> struct LogParts { V k, f; };
template <class V> SF_INLINE LogParts<V> log_parts(V x) {
  using T = Element<V>;
  using U = Unsigned<V>;
  constexpr Element<U> kOne = kIsWide<V> ? 0x3ff0000000000000 : 0x3f800000;
  constexpr Element<U> kLeast = kIsWide<V> ? 0x3fe6a09e667f3bcd : 0x3f3504f3;
  const auto subnormal = x < by_precision<V>(0x1p-126, 0x1p-1022);
  const U bits = reinterpret<U>(subnormal ? x * T(0x1p60) : x);
  const U biased = (bits + (kOne - kLeast)) >> kFractionBits<V>;
  const V k = reinterpret<V>(biased + reinterpret<Element<U>>(kRounder<V>)) -
              (kRounder<V> + T(kOne >> kFractionBits<V>));
  return {subnormal ? k - 60 : k, reinterpret<V>(bits + kOne - (biased << kFractionBits<V>)) - 1};
}

//: log_or_limit
// `y` where x is positive and finite.
template <class V> SF_INLINE V log_or_limit(V x, V y) {
  using T = Element<V>;
  return x > 0 ? (x < infinity<T>() ? y : x) : x == 0 ? -infinity<T>() : not_a_number<T>();
}

//: log
template <class V> SF_INLINE V log(V x) {
  const LogParts<V> p = log_parts(x);
  return log_or_limit(x, fma(p.k, kLn2<V>, fma(p.f * p.f, log_series(p.f, Element<V>()), p.f)));
}

//: log_in_base
// Given the logarithms of 2 and e in that base.
template <class V> SF_INLINE V log_in_base(V x, Pair<V> of_2, Pair<V> of_e) {
  const LogParts<V> p = log_parts(x);
  const V whole = p.k * of_2.high, head = fma(p.f, of_e.high, whole);
  const V lows = fma(p.f, of_e.low, fma(p.k, of_2.low, fma(p.f, of_e.high, whole - head)));
  return log_or_limit(x, head + fma(p.f * p.f * log_series(p.f, Element<V>()), of_e.high, lows));
}

//: log2
template <class V> SF_INLINE V log2(V x) {
  return log_in_base(x, pair_constant<V>(1, 0), pair_constant<V>(1.4426950408889634, 2.0355273740931033e-17));
}

//: log10
template <class V> SF_INLINE V log10(V x) {
  // With its last bits zero, so that every multiple is exact.
  constexpr f64 kOf2 = 0x1.344p-2;
  return log_in_base(x, Pair<V>{broadcast<V>(kOf2), broadcast<V>(4.605038981195214e-06)},
                     pair_constant<V>(0.4342944819032518, 1.098319650216765e-17));
}

//: log_of_pair
// log(x 2^shift), where `x.low` is a few last places of `x.high` at most.
template <class V> SF_INLINE V log_of_pair(Pair<V> x, V shift = V()) {
  const LogParts<V> p = log_parts(x.high);
  const V low = scaled(x.low * fma(p.f, p.f - 1, 1), -p.k);  // nearly low / high
  const V tail = fma(p.f * p.f, log_series(p.f, Element<V>()), low);
  return log_or_limit(x.high, fma(p.k + shift, kLn2<V>, p.f + tail));
}

//: log1p
template <class V> SF_INLINE V log1p(V x) {
  return x == 0 ? x : log_of_pair(ordered_sum(broadcast<V>(1), x));
}

//: log_with_root
// log(a + sqrt(a^2 + one)), where `one` is 1 or -1.
template <class V> SF_INLINE V log_with_root(V a, Element<V> one) {
  using T = Element<V>;
  const Pair<V> square = pair_sum(exact_product(a, a), Pair<V>{broadcast<V>(one), V()});
  const V root = sqrt(square.high + square.low);
  const V root_low = (fma(-root, root, square.high) + square.low) / fma(root, 2, T(0x1p-100));
  const Pair<V> sum = exact_sum(a, root);
  const auto huge = a > T(0x1p30);  // the sum is 2 a, though the square may overflow
  return log_of_pair(Pair<V>{huge ? a : sum.high, huge ? V() : sum.low + root_low}, V(huge ? T(1) : T(0)));
}

//: asinh
template <class V> SF_INLINE V asinh(V x) { return copysign(log_with_root(magnitude(x), 1), x); }

//: acosh
template <class V> SF_INLINE V acosh(V x) {
  return x >= 1 ? log_with_root(x, -1) : not_a_number<Element<V>>();
}

//: atanh
// log(1 + q) / 2, where q = 2 a / (1 - a).
template <class V> SF_INLINE V atanh(V x) {
  using T = Element<V>;
  const V a = magnitude(x), one = broadcast<V>(1);
  const Pair<V> divisor = ordered_sum(one, -a);
  const V q = (a + a) / divisor.high;
  const V q_low = fma(-q, divisor.low, fma(-q, divisor.high, a + a)) * fma(q, T(0.5), 1);
  return copysign(T(0.5) * log_of_pair(pair_sum(Pair<V>{one, V()}, Pair<V>{q, q_low})), x);
}

//: precise_log
// For a positive, finite x, with the dozen more bits that a power needs: log(1 + f) = 2 atanh(f / (2 + f)).
template <class V> SF_INLINE Pair<V> precise_log(V x) {
  const LogParts<V> p = log_parts(x);
  const Pair<V> divisor = ordered_sum(broadcast<V>(2), p.f);
  const V inverse = 1 / divisor.high, ratio = p.f * inverse;
  const Pair<V> s{ratio, fma(-ratio, divisor.low, fma(-ratio, divisor.high, p.f)) * inverse};
  const Pair<V> z = pair_product(s, s);
  const Pair<V> factor = pair_sum(pair_constant<V>(1.0 / 3, 1.850371707708594e-17),
                                  Pair<V>{z.high * atanh_series(z.high, Element<V>()), V()});
  const Pair<V> area = pair_sum(s, pair_product(pair_product(s, z), factor));
  const Pair<V> ln2{broadcast<V>(kLn2<V>), broadcast<V>(kLn2Low<V>)};
  return pair_sum(pair_product(Pair<V>{p.k, V()}, ln2), Pair<V>{2 * area.high, 2 * area.low});
}

//: pow
template <class V> SF_INLINE V pow(V x, V y) {
  using T = Element<V>;
  const V a = magnitude(x);
  const Pair<V> logarithm = precise_log(a);
  const Pair<V> exponent =
      pair_product(Pair<V>{log_or_limit(a, logarithm.high), logarithm.low}, Pair<V>{y, V()});
  const V limited = exp_range(exponent.high);
  const ExpParts<V> e = exp_parts(Pair<V>{limited, limited == exponent.high ? exponent.low : V()});
  const V size = (a == 1) & (y == y) ? T(1) : scaled(1 + (e.head + e.tail), e.k);

  const auto whole = trunc(y) == y;
  const V power = whole & (2 * trunc(y * T(0.5)) != y) ? copysign(size, x) : size;
  const auto is_complex = (x < 0) & (a < infinity<T>()) & (trunc(y) != y);
  return (x == 1) | (y == 0) ? T(1) : is_complex ? not_a_number<T>() : power;
}
