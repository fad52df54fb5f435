// CUDA's approximations. `fast_NAME` stands in for NAME at `Accuracy::Full`, and `coarse_NAME` for an f32 at
// `Accuracy::Coarse`. docs/functions.md has their bounds.

//: SF_APPROXIMATION
#define SF_APPROXIMATION(name, instruction)         \
  SF_INLINE f32 name(f32 x) {                       \
    asm(instruction " %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                       \
  }

//: normal_reciprocal
SF_APPROXIMATION(normal_reciprocal, "rcp.approx.ftz.f32")

//: normal_exp2
SF_APPROXIMATION(normal_exp2, "ex2.approx.ftz.f32")

//: fast_sqrt
SF_APPROXIMATION(fast_sqrt, "sqrt.approx.f32")

//: fast_div
// As div.full.f32, but with all the work on the divisor in the open, where it is done once if that repeats.
SF_INLINE f32 fast_div(f32 a, f32 b) {
  const f32 factor = magnitude(b) > 0x1p126f ? 0.25f : magnitude(b) < 0x1p-126f ? 0x1p24f : 1.0f;
  return times(a * factor, normal_reciprocal(b * factor));
}

//: coarse_exp
// Squaring reaches the subnormals, which the instruction does not, for less than a test and two scalings.
SF_INLINE f32 coarse_exp(f32 x) {
  const f32 root = normal_exp2(x * 0.7213475f);
  return times(root, root);
}

//: fast_rsqrt
SF_LIBRARY(fast_rsqrt, rsqrt)
//: fast_exp
SF_LIBRARY(fast_exp, exp)
//: fast_exp2
SF_LIBRARY(fast_exp2, exp2)
//: fast_expm1
SF_LIBRARY(fast_expm1, expm1)
//: fast_log
SF_LIBRARY(fast_log, log)
//: fast_log2
SF_LIBRARY(fast_log2, log2)
//: fast_log10
SF_LIBRARY(fast_log10, log10)
//: fast_log1p
SF_LIBRARY(fast_log1p, log1p)
//: fast_sin
SF_LIBRARY(fast_sin, sin)
//: fast_cos
SF_LIBRARY(fast_cos, cos)
//: fast_tan
SF_LIBRARY(fast_tan, tan)
//: fast_asin
SF_LIBRARY(fast_asin, asin)
//: fast_acos
SF_LIBRARY(fast_acos, acos)
//: fast_atan
SF_LIBRARY(fast_atan, atan)
//: fast_sinh
SF_LIBRARY(fast_sinh, sinh)
//: fast_cosh
SF_LIBRARY(fast_cosh, cosh)
//: fast_tanh
SF_LIBRARY(fast_tanh, tanh)
//: fast_asinh
SF_LIBRARY(fast_asinh, asinh)
//: fast_acosh
SF_LIBRARY(fast_acosh, acosh)
//: fast_atanh
SF_LIBRARY(fast_atanh, atanh)
//: fast_erf
SF_LIBRARY(fast_erf, erf)
//: fast_erfc
SF_LIBRARY(fast_erfc, erfc)
//: fast_pow
SF_LIBRARY_2(fast_pow, pow)
//: fast_atan2
SF_LIBRARY_2(fast_atan2, atan2)
