// A CPU's cheaper exponentials of f32. src/emit/operations.cpp says which accuracy takes which prefix.

//: Power
// 2^(x `factor`) as `scale` times twice 2^`rest`, with one scaling only: under 2^-125 it may give 0.
template <class V> struct Power {
  V scale, rest;
  SF_INLINE Power(V x, f64 factor, bool exactly) {
    constexpr f32 kOffset = kRounder<f32> + 126;
    const f32 high = f32(factor), low = f32(factor - high);
    x = at_most(at_least(x, f32(-126 / factor)), f32(129 / factor));
    const V biased = fma(x, high, kOffset);
    scale = reinterpret<V>(reinterpret<Unsigned<V>>(biased) << 23);
    rest = fma(x, high, kOffset - biased);
    if (exactly && low != 0) rest = fma(x, low, rest);
  }
};

//: normal_power
template <class V> SF_INLINE V normal_power(V x, f64 factor) {
  const Power<V> p(x, factor, true);
  return fma(exp2_series(p.rest, f32()), p.rest, 2) * p.scale;
}

//: coarse_power
template <class V> SF_INLINE V coarse_power(V x, f64 factor) {
  const Power<V> p(x, factor, false);
  return fma(coarse_exp2_series(p.rest, f32()), p.rest, 2) * p.scale;
}

//: normal_exp2
template <class V> SF_INLINE V normal_exp2(V x) { return normal_power(x, 1); }
//: normal_exp
template <class V> SF_INLINE V normal_exp(V x) { return normal_power(x, kLog2E<f64>); }
//: coarse_normal_exp2
template <class V> SF_INLINE V coarse_normal_exp2(V x) { return coarse_power(x, 1); }
//: coarse_normal_exp
template <class V> SF_INLINE V coarse_normal_exp(V x) { return coarse_power(x, kLog2E<f64>); }
//: coarse_exp2
template <class V> SF_INLINE V coarse_exp2(V x) { return squared(coarse_power(x, 0.5)); }
//: coarse_exp
template <class V> SF_INLINE V coarse_exp(V x) { return squared(coarse_power(x, kLog2E<f64> / 2)); }
