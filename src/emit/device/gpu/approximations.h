// A GPU's approximations. For an f32, `fast_NAME` stands in for NAME at `Accuracy::Full`, and `coarse_NAME`
// at `Accuracy::Coarse`. docs/reference/functions.md has their bounds.
//
// The instructions named `normal_` take subnormal operands and results for zero.

//: fast_div
// Scales both sides by a power of two near 1 / sqrt(|b|), after which any divisor has a normal reciprocal. If
// the divisor repeats, all but two products are done once.
SF_INLINE f32 fast_div(f32 a, f32 b) {
  const f32 factor = reinterpret<f32>(((~reinterpret<u32>(b) & 0x7f000000) >> 1) + 0x1f800000);
  return times(a * factor, normal_reciprocal(b * factor));
}

//: coarse_exp2
SF_INLINE f32 coarse_exp2(f32 x) { return squared(normal_exp2(x * 0.5f)); }

//: coarse_exp
SF_INLINE f32 coarse_exp(f32 x) { return squared(normal_exp2(x * (0.5f * kLog2E<f32>))); }

//: coarse_normal_exp
SF_INLINE f32 coarse_normal_exp(f32 x) { return normal_exp2(x * kLog2E<f32>); }

//: coarse_normal_div
// The reciprocal of a huge divisor would be flushed, but not its root.
SF_INLINE f32 coarse_normal_div(f32 a, f32 b) {
  const f32 root = normal_rsqrt(b);
  return times(a, root * root);
}

//: rough_log
// log(x), where x = 1 + f. Near 1 the instruction's error is absolute, so a series takes over.
SF_INLINE f32 rough_log(f32 x, f32 f) {
  return magnitude(f) < 0.0625f ? f * polynomial(f, -0.25f, 1.0f / 3, -0.5f, 1.0f)
                                : rough_log2(x) * kLn2<f32>;
}

//: coarse_log
SF_INLINE f32 coarse_log(f32 x) { return rough_log(x, x - 1); }
//: coarse_log1p
SF_INLINE f32 coarse_log1p(f32 x) { return rough_log(1 + x, x); }

//: fast_erfc
SF_INLINE f32 fast_erfc(f32 x) {
  const f32 a = erfc_range(x);
  return erfc_from(x, a, normal_reciprocal(fma(a, 0.5f, 1)));
}

//: fast_exp
SF_INLINE f32 fast_exp(f32 x) { return ::expf(x); }
//: fast_log1p
SF_INLINE f32 fast_log1p(f32 x) { return ::log1pf(x); }
//: fast_pow
SF_INLINE f32 fast_pow(f32 x, f32 y) { return ::powf(x, y); }
//: outlined_fast_pow
SF_OUTLINE f32 outlined_fast_pow(f32 x, f32 y) { return fast_pow(x, y); }
//: fast_asin
SF_INLINE f32 fast_asin(f32 x) { return ::asinf(x); }
//: fast_acos
SF_INLINE f32 fast_acos(f32 x) { return ::acosf(x); }
//: fast_atan
SF_INLINE f32 fast_atan(f32 x) { return ::atanf(x); }
//: fast_sinh
SF_INLINE f32 fast_sinh(f32 x) { return ::sinhf(x); }
//: fast_cosh
SF_INLINE f32 fast_cosh(f32 x) { return ::coshf(x); }
//: fast_asinh
SF_INLINE f32 fast_asinh(f32 x) { return ::asinhf(x); }
//: fast_tanh
SF_INLINE f32 fast_tanh(f32 x) { return ::tanhf(x); }
