// What the elementary functions are built from. `V` is f32, f64 or, on a CPU, one register of them.
//
// Only correctly rounded operations appear, and no lane's result depends on another lane, so every target and
// every width of vector gives the same bits. docs/reference/functions.md has the bounds.

//: by_precision
template <class V> SF_INLINE Element<V> by_precision(f64 single, f64 wide) {
  return Element<V>(kIsWide<V> ? wide : single);
}

//: kFractionBits
template <class V> constexpr int kFractionBits = kIsWide<V> ? 52 : 23;

//: kRounder
// Adding this rounds to a whole number, which the low bits of the sum then hold.
template <class V> constexpr Element<V> kRounder = kIsWide<V> ? 0x1.8p52 : 0x1.8p23;

//: kLn2
template <class V> constexpr Element<V> kLn2 = Element<V>(0.6931471805599453);

//: kLn2Low
template <class V>
constexpr Element<V> kLn2Low = Element<V>(0.6931471805599453 - kLn2<V> + 2.3190468138462996e-17);

//: kLog2E
template <class V> constexpr Element<V> kLog2E = Element<V>(1.4426950408889634);

//: not_a_number
template <class T> SF_INLINE T not_a_number() { return T(reinterpret<f32>(0x7fc00000)); }

//: one_nan
template <class V> SF_INLINE V one_nan(V x) {
  return reinterpret<V>(x == x ? bits_of(x) : bits_of(not_a_number<Element<V>>()));
}

//: at_most
// Keeps a NaN.
template <class V> SF_INLINE V at_most(V x, Element<V> limit) { return lesser(broadcast<V>(limit), x); }

//: at_least
// Keeps a NaN.
template <class V> SF_INLINE V at_least(V x, Element<V> limit) { return greater(broadcast<V>(limit), x); }

//: polynomial
// The coefficients run from the highest power down.
template <class V, class T, class... Rest> SF_INLINE V polynomial(V x, T first, Rest... rest) {
  V sum = broadcast<V>(first);
  ((sum = fma(sum, x, rest)), ...);
  return sum;
}

//: kBiasedRounder
// As `kRounder`, and the sum holds two exponent biases more.
template <class V> constexpr Element<V> kBiasedRounder = kRounder<V> + (kIsWide<V> ? 2046 : 254);

//: generic_scaled
// In two steps, since the power alone may be out of range. Only the second rounds.
template <class V> SF_INLINE V generic_scaled(V x, V biased) {
  using U = Unsigned<V>;
  const U both = reinterpret<U>(biased), first = both >> 1 << kFractionBits<V>;
  return x * reinterpret<V>(first) * reinterpret<V>((both << kFractionBits<V>)-first);
}

//: scaled_by_biased
// x 2^exponent, for a whole exponent that is also given plus `kBiasedRounder`.
template <class V> SF_INLINE V scaled_by_biased(V x, V, V biased) { return generic_scaled(x, biased); }

//: scaled
// x 2^exponent, for a whole exponent.
template <class V> SF_INLINE V scaled(V x, V exponent) {
  return scaled_by_biased(x, exponent, exponent + kBiasedRounder<V>);
}

//: Pair
// A number of twice the precision, as a sum.
template <class V> struct Pair { V high, low; };

//: pair_constant
// From the nearest f64 and what that leaves.
template <class V> SF_INLINE Pair<V> pair_constant(f64 high, f64 low) {
  using T = Element<V>;
  return {broadcast<V>(T(high)), broadcast<V>(T(high - T(high) + low))};
}

//: exact_sum
template <class V> SF_INLINE Pair<V> exact_sum(V a, V b) {
  const V sum = a + b, taken = sum - a;
  return {sum, (a - (sum - taken)) + (b - taken)};
}

//: ordered_sum
// Exact if `a` has the greater exponent, or is 0.
template <class V> SF_INLINE Pair<V> ordered_sum(V a, V b) { return {a + b, b - ((a + b) - a)}; }

//: exact_product
template <class V> SF_INLINE Pair<V> exact_product(V a, V b) { return {a * b, fma(a, b, -(a * b))}; }

//: pair_sum
template <class V> SF_INLINE Pair<V> pair_sum(Pair<V> a, Pair<V> b) {
  const Pair<V> sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

//: pair_product
template <class V> SF_INLINE Pair<V> pair_product(Pair<V> a, Pair<V> b) {
  const Pair<V> product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

//: rsqrt
template <class V> SF_INLINE V rsqrt(V x) { return 1 / sqrt(x); }

//: normal_reciprocal
// For a normal number whose reciprocal is one too.
template <class V> SF_INLINE V normal_reciprocal(V x) { return 1 / x; }
