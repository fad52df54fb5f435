// Arithmetic on two 16-bit floats at once, for sm_80 and later. src/emit/packing.h says when it is used.

//: SF_PAIRS
// The operands are %1 and %2, and `k` is a spare register.
#define SF_PAIRS(name, instructions)                                                                     \
  template <class V> SF_INLINE V name(V a, V b) {                                                        \
    return V::of([&](int p) {                                                                            \
      auto pair = a.part[p];                                                                             \
      asm("{ .reg .b32 k; " instructions "; }" : "=r"(pair.bits) : "r"(pair.bits), "r"(b.part[p].bits)); \
      return pair;                                                                                       \
    });                                                                                                  \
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
