// Arithmetic on two 16-bit floats at once, for sm_80 and later. src/lower/peephole.h says when it is used.

//: SF_PAIRS
// The operands are %1 and %2, and `k` is a spare register.
#define SF_PAIRS(name, instructions)                                                               \
  SF_INLINE u32 name(u32 a, u32 b) {                                                               \
    asm("{ .reg .b32 k; " instructions "; }" : "=r"(a) : "r"(a), "r"(b));                          \
    return a;                                                                                      \
  }                                                                                                \
  template <class P, int... I> SF_INLINE Parts<P, I...> name(Parts<P, I...> a, Parts<P, I...> b) { \
    return {{P{name(a.part[I].bits, b.part[I].bits)}...}};                                         \
  }

//: add_bf16
SF_PAIRS(add_bf16, "mov.b32 k, 0x3f803f80; fma.rn.bf16x2 %0, %2, k, %1")
//: sub_bf16
SF_PAIRS(sub_bf16, "mov.b32 k, 0xbf80bf80; fma.rn.bf16x2 %0, %2, k, %1")
//: mul_bf16
SF_PAIRS(mul_bf16, "mov.b32 k, 0x80008000; fma.rn.bf16x2 %0, %1, %2, k")
//: maximum_bf16
SF_PAIRS(maximum_bf16, "max.NaN.bf16x2 %0, %1, %2")
//: minimum_bf16
SF_PAIRS(minimum_bf16, "min.NaN.bf16x2 %0, %1, %2")

//: add_f16
SF_PAIRS(add_f16, "mov.b32 k, 0x3c003c00; fma.rn.f16x2 %0, %2, k, %1")
//: sub_f16
SF_PAIRS(sub_f16, "mov.b32 k, 0xbc00bc00; fma.rn.f16x2 %0, %2, k, %1")
//: mul_f16
SF_PAIRS(mul_f16, "mov.b32 k, 0x80008000; fma.rn.f16x2 %0, %1, %2, k")
//: maximum_f16
SF_PAIRS(maximum_f16, "max.NaN.f16x2 %0, %1, %2")
//: minimum_f16
SF_PAIRS(minimum_f16, "min.NaN.f16x2 %0, %1, %2")
