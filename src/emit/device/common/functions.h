// The elementary functions, from the C library.

//: SF_C_FUNCTION
#if defined(__CUDACC__)
#define SF_C_NAME(c) ::c
#else
#define SF_C_NAME(c) __builtin_##c
#endif
#define SF_C_FUNCTION(name)                                                                \
  template <class V, class... W> SF_INLINE V name(V x, W... y) {                           \
    if constexpr (kLanes<V> == 1) return V(SF_C_NAME(name)(f64(x), f64(y)...));            \
    else {                                                                                 \
      for (int j = 0; j < kLanes<V>; ++j) x[j] = SF_C_NAME(name)(f64(x[j]), f64(y[j])...); \
      return x;                                                                            \
    }                                                                                      \
  }

//: rsqrt
template <class V> SF_INLINE V rsqrt(V x) { return 1 / sqrt(x); }
//: exp
SF_C_FUNCTION(exp)
//: exp2
SF_C_FUNCTION(exp2)
//: expm1
SF_C_FUNCTION(expm1)
//: log
SF_C_FUNCTION(log)
//: log2
SF_C_FUNCTION(log2)
//: log10
SF_C_FUNCTION(log10)
//: log1p
SF_C_FUNCTION(log1p)
//: sin
SF_C_FUNCTION(sin)
//: cos
SF_C_FUNCTION(cos)
//: tan
SF_C_FUNCTION(tan)
//: asin
SF_C_FUNCTION(asin)
//: acos
SF_C_FUNCTION(acos)
//: atan
SF_C_FUNCTION(atan)
//: sinh
SF_C_FUNCTION(sinh)
//: cosh
SF_C_FUNCTION(cosh)
//: tanh
SF_C_FUNCTION(tanh)
//: asinh
SF_C_FUNCTION(asinh)
//: acosh
SF_C_FUNCTION(acosh)
//: atanh
SF_C_FUNCTION(atanh)
//: erf
SF_C_FUNCTION(erf)
//: erfc
SF_C_FUNCTION(erfc)
//: pow
SF_C_FUNCTION(pow)
//: atan2
SF_C_FUNCTION(atan2)
