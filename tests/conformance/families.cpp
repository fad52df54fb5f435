#include "families.h"

namespace surefuse::conformance {
namespace {

#define INTEGER "<u16|u32|u64|s16|s32|s64>"
#define ANY_INTEGER "<u8|u16|u32|u64|s8|s16|s32|s64>"
#define ROUNDING "<rn|rz|rm|rp>"
#define TO_INTEGER "<rni|rzi|rmi|rpi>"
#define RELATION "<eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan>"
#define FOUR_RESULTS "<{d,t1,t2,t3}|{t0,d,t2,t3}|{t0,t1,d,t3}|{t0,t1,t2,d}>"
#define MMA "mma.sync.aligned."
#define DEEP " " FOUR_RESULTS ", {x0,x1,x2,x3}, {x4,x5}, {x6,x7,x8,x9}"
#define SHALLOW " " FOUR_RESULTS ", {x0,x1}, {x4}, {x6,x7,x8,x9}"
#define FACTORS(sum, a, b) sum " " a " " a " " a " " a " " b " " b " " sum " " sum " " sum " " sum

// clang-format off
constexpr Family kExact[] = {
    // Integers.
    {"<add|sub|min|max>." INTEGER, "T T T", 0xfda5c410},
    {"<add|min|max>.<u16x2|s16x2>", "T T T", 0x7756cd09},
    {"<min|max>.relu.<s32|s16x2>", "T T T", 0x0b1846f5},
    {"<add|sub>.sat.s32", "T T T", 0xb4c4b8ca},
    {"mul.<lo|hi>." INTEGER, "T T T", 0x6fb9d8ac},
    {"mul.wide.<u16|s16>", "b32 T T", 0xe5232fac},
    {"mul.wide.<u32|s32>", "b64 T T", 0x35a9e44e},
    {"<mad.lo|mad.hi|sad>." INTEGER, "T T T T", 0x7fb8a15e},
    {"mad.wide.<u16|s16>", "b32 T T b32", 0x92972ab5},
    {"mad.wide.<u32|s32>", "b64 T T b64", 0x922d2511},
    {"<mad|mad24>.hi.sat.s32", "T T T T", 0x63fd6b12},
    {"mul24.<lo|hi>.<u32|s32>", "T T T", 0xfdbab24d},
    {"mad24.<lo|hi>.<u32|s32>", "T T T T", 0x29fd2b2f},
    {"<div|rem>." INTEGER, "T T T", 0x4387e7fb},
    {"<vabsdiff2|vabsdiff4>.u32.u32.u32<|.add>", "T T T T", 0x736c81db},
    {"<abs|neg>.<s16|s32|s64>", "T T", 0xef44c9b7},
    {"<dp4a|dp2a.lo|dp2a.hi>.<u32|s32>.<u32|s32>", "b32 b32 b32 b32", 0x00177fbc},
    {"add.cc.u32 t0, x0, x1; <addc|addc.cc>.u32 d, x2, x3", "T T T T T", 0xe04aa080},
    {"sub.cc.u32 t0, x0, x1; <subc|subc.cc>.u32 d, x2, x3", "T T T T T", 0x6e42b241},
    {"add.cc.u64 w, x0, x1; addc.cc.u64 w, x2, x3; addc.u64 d, 0, 0", "T T T T T", 0x2d0d6b2f},
    {"sub.cc.u64 w, x0, x1; subc.cc.u64 w, x2, x3; subc.u64 d, 0, 0", "T T T T T", 0x17578a85},
    {"mad.<lo|hi>.cc.<u32|s32> t0, x0, x1, x2; madc.<lo|hi>.<u32|s32> d, x0, x1, x3", "T T T T T", 0x06ab1ba4},
    {"mad.<lo|hi>.cc.<u64|s64> w, x0, x1, x2; madc.<lo|hi>.u64 d, x0, x1, x3", "T T T T T", 0xc37e292f},

    // Bits.
    {"<and|or|xor>.<pred|b16|b32|b64>", "T T T", 0x677a6f02},
    {"<not.pred|not.b16|not.b32|not.b64|cnot.b16|cnot.b32|cnot.b64|brev.b32|brev.b64>", "T T", 0xd89f04a6},
    {"lop3.b32 d, x0, x1, x2, <0x1a|0x80|0x96|0xe8>", "T T T T", 0x2529b575},
    {"lop3.<and|or>.b32 t0|d, x0, x1, x2, 0x80, x3", "pred T T T pred", 0x75ea14a0},
    {"<shl|shr>.<b16|b32|b64>", "T T u32", 0x38b120ab},
    {"shr." INTEGER, "T T u32", 0xbc4549e3},
    {"shf.<l|r>.<wrap|clamp>.b32", "T T T T", 0x135c501e},
    {"<popc|clz>.<b32|b64>", "u32 T", 0x9f1a8180},
    {"bfind<|.shiftamt>.<u32|u64|s32|s64>", "u32 T", 0x3b0504c8},
    {"and.b32 t0, x1, 31; sub.s32 t1, x2, 8; fns.b32 d, x0, t0, t1", "T T T T:small", 0xdc25354a},
    {"bfe.<u32|u64|s32|s64>", "T T u32:small u32:small", 0xa3bc05e2},
    {"bfi.<b32|b64>", "T T T u32:small u32:small", 0xa9a1565e},
    {"szext.<wrap|clamp>.<u32|s32>", "T T T", 0xb3fb6110},
    {"bmsk.<wrap|clamp>.b32", "T T T", 0x9ff04c6c},
    {"prmt.b32<|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16>", "T T T T", 0xc92aee9a},

    // f32 and f64.
    {"<add|sub|mul>." ROUNDING "<|.ftz><|.sat>.f32", "T T T", 0x41f1cf53},
    {"<add|sub|mul|div>." ROUNDING ".f64", "T T T", 0x1ba5d634},
    {"<fma|mad>." ROUNDING "<|.ftz><|.sat>.f32", "T T T T", 0xf20a8f43},
    {"<fma|mad>." ROUNDING ".f64", "T T T T", 0xb145dfa4},
    {"div." ROUNDING "<|.ftz>.f32", "T T T", 0x381c9e37},
    {"<rcp|sqrt>." ROUNDING "<.f32|.ftz.f32|.f64>", "T T", 0x77daf6a3},
    {"<abs|neg><.f32|.ftz.f32|.f64>", "T T", 0x2d206d7a},
    {"<min|max><|.ftz><|.NaN><|.xorsign.abs>.f32", "T T T", 0x2ded3520},
    {"<min.f64|max.f64|copysign.f32|copysign.f64>", "T T T", 0x323161c4},
    {"testp.<finite|infinite|number|notanumber|normal|subnormal>.<f32|f64>", "pred T", 0xf020989b},

    // f16 and bf16.
    {"<add|sub|mul>.rn<|.ftz><|.sat>.<f16|f16x2>", "T T T", 0x2cdfa4ee},
    {"<add|sub|mul>.rn.<bf16|bf16x2>", "T T T", 0x3d95aa3c},
    {"fma.rn<|.ftz><|.sat|.relu>.<f16|f16x2>", "T T T T", 0x323b9ae3},
    {"fma.rn<|.relu>.<bf16|bf16x2>", "T T T T", 0x1430870f},
    {"<abs|neg>.<f16|f16x2|ftz.f16|ftz.f16x2|bf16|bf16x2>", "T T", 0xacc19778},
    {"<min|max><|.ftz><|.NaN><|.xorsign.abs>.<f16|f16x2>", "T T T", 0x6953e6d5},
    {"<min|max><|.NaN><|.xorsign.abs>.<bf16|bf16x2>", "T T T", 0xacbc63b0},

    // Comparisons and selections.
    {"setp.<eq|ne|lt|le|gt|ge>." INTEGER, "pred T T", 0xfc0879ab},
    {"setp.<lo|ls|hi|hs>.<u16|u32|u64>", "pred T T", 0x00580468},
    {"setp." RELATION ".<f16|ftz.f16|bf16|f32|ftz.f32|f64>", "pred T T", 0xbe2979e5},
    {"setp.lt.<and|or|xor>.<s32|f32|f16x2|bf16x2> <d&p|p&d>, x0, x1, <x2|!x2>", "pred T T pred", 0x4c508e08},
    {"set.<lt|neu>.<u32|s32|f32>.<f32|f64>", "D T T", 0xcb611153},
    {"set.ge.<and|xor>.<u32|f32|f16>.<s16|u32|s64>", "D T T pred", 0xfc6129cd},
    {"set.<le|gtu>.<f16.f16|u16.f16|s32.f16|bf16.f32|f16x2.f16x2|u32.f16x2|bf16x2.bf16x2>", "D T T", 0xd4f39cd7},
    {"selp.<b16|b32|f32|f64>", "T T T pred", 0x7876432a},
    {"slct.<b16|f32|s64>.<s32|f32>", "D D D T", 0xfcffb3a7},
    {"slct.ftz.b32.f32", "D D D T", 0x27962d35},

    // Conversions.
    {"cvt." ANY_INTEGER "." ANY_INTEGER, "D T", 0x6361764e},
    {"cvt.sat.<u8|u16|u32|u64>.<s8|s16|s32|s64>", "D T", 0xd519060d},
    {"cvt.sat.<s8|s16|s32|s64|u8|u16|u32>.u64", "D T", 0xd1f1934b},
    {"cvt.sat.<s8|s16>.<u16|u32|s32|s64>", "D T", 0xd39170dd},
    {"cvt.sat.s32.<u32|s64>", "D T", 0xfb682b09},
    {"cvt.pack.sat.<u16|s16>.s32", "b32 s32 s32", 0xbba35e2c},
    {"cvt.pack.sat.<u8|s8>.s32.b32", "b32 s32 s32 b32", 0xe1a1d72f},
    {"cvt." ROUNDING ".<f16|f32|f64>." ANY_INTEGER, "D T", 0x2cb86f42},
    {"cvt." ROUNDING ".bf16." INTEGER, "D T", 0xeab46a9a},
    {"cvt.rn.sat.<f16|f32|f64>.s32", "D T", 0x3afadf2b},
    {"cvt." TO_INTEGER "." ANY_INTEGER ".<f16|f32|f64>", "D T", 0x597b17b0},
    {"cvt." TO_INTEGER "." INTEGER ".bf16", "D T", 0xe2b233ce},
    {"cvt." TO_INTEGER ".ftz.<s32|u64>.f32", "D T", 0xc1a7b598},
    {"cvt." TO_INTEGER ".<f16.f16|bf16.bf16|f32.f32|ftz.f32.f32|sat.f32.f32|f64.f64>", "D T", 0x0b0c225e},
    {"cvt.<ftz.f32.f32|sat.f32.f32|sat.f16.f16|sat.f64.f64>", "D T", 0x61b51ef2},
    {"cvt.<f32.f16|f32.bf16|f64.f16|f64.bf16|f64.f32|ftz.f64.f32|ftz.f32.f16|sat.f32.f16|sat.f64.f32>", "D T", 0x776fca8f},
    {"cvt." ROUNDING ".<f16.f32|bf16.f32|f16.f64|bf16.f64|f32.f64|f16.bf16|bf16.f16>", "D T", 0x6c5f9f4b},
    {"cvt." ROUNDING ".<ftz|sat>.<f16.f32|f32.f64>", "D T", 0x5041b1e2},
    {"cvt.<rm.ftz.bf16.f32|rp.ftz.bf16.f32|ftz.f32.bf16>", "D T", 0x0d578054},
    {"cvt.<rn|rz><|.relu><|.satfinite>.<f16|bf16>.f32", "D T", 0x4e390b2f},
    {"cvt.<rn|rz><|.relu><|.satfinite>.<f16x2|bf16x2>.f32", "D T T", 0xe49ccebb},
    {"cvt.<rna|rna.satfinite|rn|rz|rn.relu|rz.relu>.tf32.f32", "D T", 0xce661317},
    {"cvt.rn.satfinite<|.relu>.<e4m3x2|e5m2x2>.f32", "D T T", 0xfb850a83},
    {"cvt.rn.satfinite<|.relu>.<e4m3x2|e5m2x2>.f16x2", "D T", 0x3bc8f57f},
    {"cvt.rn<|.relu>.f16x2.<e4m3x2|e5m2x2>", "D T", 0x399efeda},

    // Atomics, on the place of the result or on a word of shared memory.
    {"st.b32 [slot], x0; atom.<add.u32|min.s32|max.u32|inc.u32|dec.u32|and.b32|or.b32|xor.b32|exch.b32> t0, [slot], x1; ld.b32 d, [slot]", "b32 b32 b32", 0xd9125ba9},
    {"st.b64 [slot], x0; atom.<add.u64|min.s64|max.u64|xor.b64> w, [slot], x1; ld.b64 d, [slot]", "b64 b64 b64", 0x6dd1c1c2},
    {"st.b32 [slot], x0; atom.cas.b32 t0, [slot], x1, x2; ld.b32 d, [slot]", "b32 b32 b32 b32", 0x491dd2bb},
    {"st.f32 [slot], x0; red.add.f32 [slot], x1; ld.f32 d, [slot]", "T T T", 0xbd9d3cac},
    {"st.shared.f32 [own], x0; red.shared.add.f32 [own], x1; ld.shared.f32 d, [own]", "T T T", 0x46bd5781},
    {"st.f64 [slot], x0; red.add.f64 [slot], x1; ld.f64 d, [slot]", "T T T", 0xda8e5834},
    {"st.b32 [slot], x0; red.add.noftz.f16x2 [slot], x1; ld.b32 d, [slot]", "f16x2 f16x2 f16x2", 0x5c74d067},
    {"st.b32 [slot], x0; red.add.noftz.bf16x2 [slot], x1; ld.b32 d, [slot]", "bf16x2 bf16x2 bf16x2", 0x6df82e57},

    // Whole warps.
    {"shfl.sync.<up|down|bfly|idx>.b32 d, x0, x1, x2, -1", "T T T T", 0xc6c7a6be},
    {"shfl.sync.<up|down|bfly|idx>.b32 t0|d, x0, x1, x2, -1", "pred T T T", 0x4970cfc0},
    {"setp.<lt|ge>.u32 p, x0, 2; vote.sync.<all|any|uni>.pred d, p, -1", "pred u32:small", 0x2eb06969},
    {"vote.sync.ballot.b32 d, <x0|!x0>, -1", "b32 pred", 0x500a63dc},
    {"match.<any|all>.sync.<b32|b64> d, x0, -1", "b32 T", 0x51bfd620},
    {"redux.sync.<add.u32|add.s32|min.u32|min.s32|max.u32|max.s32|and.b32|or.b32|xor.b32> d, x0, -1", "T T", 0x9506fcdc},
    {"movmatrix.sync.aligned.m8n8.trans.b16", "b32 b32", 0xed8875b8},

    // Matrix products whose sums are exact in any order. `kernel_families.cpp` has the others.
    {MMA "m16n8k16.row.col.f32.f16.f16.f32" DEEP, FACTORS("f32:whole", "f16x2:whole", "f16x2:whole"), 0xe678dd0d},
    {MMA "m16n8k16.row.col.f32.bf16.bf16.f32" DEEP, FACTORS("f32:whole", "bf16x2:whole", "bf16x2:whole"), 0xe678dd0d},
    {MMA "m16n8k8.row.col.f32.f16.f16.f32" SHALLOW, FACTORS("f32:whole", "f16x2:whole", "f16x2:whole"), 0x11d2d73d},
    {MMA "m16n8k8.row.col.f32.tf32.tf32.f32" DEEP, FACTORS("f32:whole", "f32:whole", "f32:whole"), 0x7e90a8b7},
    {MMA "m16n8k4.row.col.f32.tf32.tf32.f32" SHALLOW, FACTORS("f32:whole", "f32:whole", "f32:whole"), 0xf8ccfa34},
    {MMA "m16n8k16.row.col.f16.f16.f16.f16 <{d,t1}|{t0,d}>, {x0,x1,x2,x3}, {x4,x5}, {x6,x7}", FACTORS("f16x2:whole", "f16x2:whole", "f16x2:whole"), 0xfd6e789f},
    {MMA "m16n8k32.row.col.f32.e4m3.e5m2.f32" DEEP, FACTORS("f32:whole", "e4m3x4:whole", "e5m2x4:whole"), 0xf08b4bad},
    {MMA "m16n8k32.row.col<|.satfinite>.s32.<s8|u8>.<s8|u8>.s32" DEEP, FACTORS("s32", "b32", "b32"), 0xd043f444},
    {MMA "m16n8k16.row.col.s32.s8.u8.s32" SHALLOW, FACTORS("s32", "b32", "b32"), 0x49ee7d56},
    {MMA "m8n8k16.row.col.s32.s8.s8.s32 <{d,t1}|{t0,d}>, {x0}, {x1}, {x2,x3}", "s32 b32 b32 s32 s32", 0xc090f50b},
    {MMA "m16n8k8.row.col.f32.bf16.bf16.f32" SHALLOW, FACTORS("f32:whole", "bf16x2:whole", "bf16x2:whole"), 0x11d2d73d},
    {MMA "m16n8k8.row.col.f64.f64.f64.f64 <{d,w1,w2,w}|{w,w1,w2,d}>, {x0,x1,x2,x3}, {x4,x5}, {x6,x7,x8,x9}", FACTORS("f64:whole", "f64:whole", "f64:whole"), 0xa6ad7b5c},
    {MMA "m8n8k4.row.col.f64.f64.f64.f64 <{d,w}|{w,d}>, {x0}, {x1}, {x2,x3}", "T T:unit T:unit T:unit T:unit", 0x5be05323},
};

// The bounds are the PTX manual's, but for the subnormal's step that `ex2.approx.f16` needs on an H200.
constexpr Family kApproximate[] = {
    {"div.<approx|full><|.ftz>.f32", "T T T", 0, {.ulps = 2}},
    {"rcp.approx<|.ftz>.f32", "T T", 0, {.ulps = 1}},
    {"sqrt.approx<|.ftz>.f32", "T T", 0, {.relative = 0x1p-23}},
    {"rsqrt.approx<|.ftz>.f32", "T T", 0, {.relative = 0x1.126p-23}},  // 2^-22.9
    {"<sin|cos>.approx<|.ftz>.f32", "T T:angle", 0, {.absolute = 0x1.6ap-21}},  // 2^-20.5
    {"lg2.approx<|.ftz>.f32", "T T", 0, {.relative = 0x1p-22, .absolute = 0x1p-22}},
    {"ex2.approx<|.ftz>.f32", "T T", 0, {.ulps = 2}},
    {"tanh.approx.f32", "T T", 0, {.relative = 0x1p-11}},
    {"ex2.approx.<f16|f16x2>", "T T", 0, {.relative = 0x1.126p-10, .absolute = 0x1p-24}},  // 2^-9.9, or a subnormal's step
    {"ex2.approx.ftz.<bf16|bf16x2>", "T T", 0, {.relative = 0x1p-7}},
    {"tanh.approx.<f16|f16x2>", "T T", 0, {.absolute = 0x1.025p-11}},  // 2^-10.987
    {"tanh.approx.<bf16|bf16x2>", "T T", 0, {.absolute = 0x1p-8}},
    // The manual gives no bound for these. The first two compute only the upper word, with 20 bits of fraction.
    {"<rcp|rsqrt>.approx.ftz.f64", "T T", 0, {.relative = 0x1p-19}},
    {"rsqrt.approx.f64", "T T", 0, {.ulps = 2}},
};
// clang-format on

}  // namespace

std::span<const Family> exact_families() { return kExact; }
std::span<const Family> approximate_families() { return kApproximate; }

}  // namespace surefuse::conformance
