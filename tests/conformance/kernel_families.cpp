#include "kernel_forms.h"

namespace surefuse::conformance {
namespace {

#define MMA "mma.sync.aligned."
#define WMMA "wmma.mma.sync.aligned."
#define WGMMA "wgmma.mma_async.sync.aligned."
#define SPARSE "wgmma.mma_async.sp.sync.aligned."
#define FP8 "<e4m3|e5m2>.<e4m3|e5m2>"
#define EITHER_A " a=<shared|registers>"
#define SWIZZLES " swizzle=<0|32|64|128>"
#define INTEGER_WIDTHS "8|16|24|32|48|64|80|96|112|128|144|160|176|192|208|224|240|256"
#define WIDTHS "<" INTEGER_WIDTHS "|40|56|72|88|104|120|136|152|168|184|200|216|232|248>"
#define TYPES " type=<u8|u16|u32|s32|u64|s64|f16|f32|f64|bf16|f32.ftz|tf32|tf32.ftz>"
#define ALL_PAIRS " extents=64,64 box=64,64 at=0,0"
#define AXES                                                                                     \
  "<extents=100 box=32 at=80|extents=40,9 box=32,8 at=16,4|extents=24,5,3 box=16,4,2 at=16,2,2|" \
  "extents=16,3,4,3 box=16,2,3,2 at=0,2,1,0|extents=12,3,2,3,2 box=8,2,2,2,2 at=8,0,1,2,0>"
#define SWIZZLED_ROWS "<swizzle=32 box=16,20|swizzle=64 box=32,20|swizzle=128 box=64,20>"

// clang-format off
constexpr KernelFamily kFamilies[] = {
    // What a tensor core computes.
    {"MmaHalves", run_product, MMA "m16n8k<8|16>.row.col.f32.<f16.f16|bf16.bf16>.f32", 0x72b99b4f},
    {"MmaIntoHalves", run_product, MMA "m16n8k<8|16>.row.col.f16.f16.f16.f16", 0x24d1d468},
    {"MmaTf32", run_product, MMA "m16n8k<4|8>.row.col.f32.tf32.tf32.f32", 0x313a2b7b},
    {"MmaFp8", run_product, MMA "m16n8k<16|32>.row.col.f32." FP8 ".f32", 0x06166452},
    {"MmaFp8IntoHalves", run_product, MMA "m16n8k<16|32>.row.col.f16." FP8 ".f16", 0xc761e1a2},
    {"MmaF64", run_product, MMA "<m8n8k4|m16n8k4|m16n8k8|m16n8k16>.row.col.f64.f64.f64.f64", 0x51664a35},
    {"Wmma", run_product, WMMA "<row.col|col.row>.<m16n16k16|m32n8k16|m8n32k16>.<f32.f32|f16.f16|f32.bf16.bf16.f32|s32.s8.s8.s32>", 0xecc83f53},
    {"WmmaTf32", run_product, WMMA "<row.col|col.row>.m16n16k8.f32.tf32.tf32.f32", 0x6712b47a},
    {"WmmaF64", run_product, WMMA "row.col.m8n8k4.f64.f64.f64.f64", 0xc1106852},
    {"WgmmaHalves", run_product, WGMMA "m64n32k16.f32.<f16.f16|bf16.bf16>" EITHER_A, 0x1883da49},
    {"WgmmaIntoHalves", run_product, WGMMA "m64n32k16.f16.f16.f16" EITHER_A, 0xda76b369},
    {"WgmmaTf32", run_product, WGMMA "m64n32k8.f32.tf32.tf32" EITHER_A, 0xddcb910d},
    {"WgmmaFp8", run_product, WGMMA "m64n16k32.f32." FP8 EITHER_A, 0xfa58e41f},
    {"WgmmaFp8IntoHalves", run_product, WGMMA "m64n16k32.f16." FP8 EITHER_A, 0x64f53dc4},
    {"WgmmaIntegers", run_product, WGMMA "m64n8k32<|.satfinite>.s32.<s8|u8>.<s8|u8>" EITHER_A, 0xc29ed475},
    {"WgmmaBits", run_product, WGMMA "m64n8k256.s32.b1.b1.and.popc" EITHER_A, 0xb7122b03},
    {"WgmmaScales", run_product, WGMMA "m64n8<k16.f32.bf16.bf16|k16.f16.f16.f16|k8.f32.tf32.tf32|k32.f32.e4m3.e5m2> scales=<1,-1|-1,1|-1,-1> accumulates=<0|1>", 0x400c9c0e},
    {"SparseHalves", run_product, SPARSE "m64n8k32.<f32.f16.f16|f32.bf16.bf16|f16.f16.f16> selector=<0|1>" EITHER_A, 0x8966f9d4},
    {"SparseTf32", run_product, SPARSE "m64n8k16.f32.tf32.tf32 selector=<0|1>" EITHER_A, 0xcfb3e90a},
    {"SparseBytes", run_product, SPARSE "m64n8k64.<f32.e4m3.e5m2|f16.e5m2.e4m3|s32.s8.u8>" EITHER_A, 0xd183ef5a},

    // Where its operands lie.
    {"WidthsOfHalves", run_product, WGMMA "m64n" WIDTHS "k16.<f32.bf16.bf16|f16.f16.f16> swizzle=128 mixes=1", 0x6d6c16f6},
    {"WidthsOfOthers", run_product, WGMMA "m64n" WIDTHS "<k8.f32.tf32.tf32|k32.f32.e4m3.e4m3> swizzle=64 mixes=1", 0xaa10640a},
    {"WidthsOfIntegers", run_product, WGMMA "m64n<" INTEGER_WIDTHS "><k32.s32.s8.s8|k256.s32.b1.b1.and.popc> mixes=1", 0x2fdffb96},
    {"Swizzles", run_product, WGMMA "m64n<24|128>k16.f32.f16.f16 transposed=<|a|b|ab> mixes=1" SWIZZLES, 0x02c06848},
    {"SwizzlesOfOthers", run_product, WGMMA "m64n24<k8.f32.tf32.tf32|k32.s32.u8.s8> mixes=1" SWIZZLES, 0x4779974e},
    {"SwizzlesOfSparse", run_product, SPARSE "m64n80k32.f32.f16.f16 transposed=<|ab> mixes=1" SWIZZLES, 0x0ed7301d},
    {"StartsWithinASwizzle", run_product, WGMMA "m64n16k16.f32.f16.f16 transposed=<|ab> start=<32|96|128|384> mixes=1" SWIZZLES, 0x87070696},
    {"BaseOffsets", run_product, WGMMA "m64n16k16.f32.f16.f16 transposed=<|ab> <start=128 base=1|start=384 base=3|base=6> mixes=1" SWIZZLES, 0xb04559ad},

    // The copy engine.
    {"Axes", run_bulk_copy, "<load|store|add> type=<f16|u32> " AXES, 0x26c866cf},
    {"BoxesBeforeTheTensor", run_bulk_copy, "load type=bf16 extents=20,9,2 box=32,8,2 at=<-8,-3,0|-32,0,0|8,7,-1|24,0,0>", 0xc0e1ffde},
    {"Fills", run_bulk_copy, "load type=<f16|bf16|f32|f64|f32.ftz|tf32|tf32.ftz> extents=13,5 box=16,8 at=0,-1 fill=<zero|nan>", 0xb7cf645e},
    {"ElementTypes", run_bulk_copy, "<load|store>" TYPES ALL_PAIRS, 0xb5b5ef28},
    {"RaggedRows", run_bulk_copy, "<load|store|add> type=<f16|f32> extents=<13|17|23>,5 box=32,4 at=0,2", 0x6a3fd83d},
    {"SwizzledBoxes", run_bulk_copy, "<load|store> type=f16 extents=72,24 at=16,6 start=<0|128|640> " SWIZZLED_ROWS, 0x3e1747b9},
    {"RowsNarrowerThanTheSwizzle", run_bulk_copy, "<load|store> type=f16 extents=72,24 at=16,6 <box=8,20 swizzle=32|box=16,20 swizzle=64|box=16,20 swizzle=128|box=48,20 swizzle=128>", 0x8fe22603},
    {"ElementStrides", run_bulk_copy, "<load|store> type=u32 extents=20,12,5 box=16,7,4 at=4,6,0 steps=<1,2,1|1,3,2|1,8,3>", 0x27bfee77},
    {"InnermostElementStrides", run_bulk_copy, "<load|store> type=u32 extents=20,12 box=16,4 at=8,6 steps=<2,1|3,1|4,2|8,1>", 0xc32e78a8},
    {"IntegerReductions", run_bulk_copy, "<add type=u32|add type=s32|add type=u64|inc type=u32|dec type=u32>" ALL_PAIRS, 0x9ccd9d18},
    {"ExtremeReductions", run_bulk_copy, "<min|max> type=<u32|s32|u64|s64|f16|bf16>" ALL_PAIRS, 0xedf8167e},
    {"BitReductions", run_bulk_copy, "<and|or|xor> type=<u32|s32|u64>" ALL_PAIRS, 0x593f0b34},
    {"FloatReductions", run_bulk_copy, "add type=<f16|bf16|f32|f32.ftz|f64>" ALL_PAIRS, 0x5088404a},
    {"MapsThatAKernelMakes", run_bulk_copy, "<load|store> type=f16 map=<built|edited> " AXES, 0x79552bfa},
    {"FieldsThatAKernelSets", run_bulk_copy, "load map=built type=<f16|f32|f32.ftz|bf16|tf32|tf32.ftz|f64> extents=13,20 box=16,9 at=0,4 steps=1,2 swizzle=128 fill=nan", 0x2f5989b1},
    {"Ranges", run_bulk_copy, "<load|store> type=u32 extents=1000 start=16", 0xec19f5d3},
    {"RangeReductions", run_bulk_copy, "<add type=u32|add type=s32|add type=u64|inc type=u32|dec type=u32|and type=b32|or type=b64|xor type=b32|min type=s32|max type=u64|min type=s64> extents=4096", 0x324b6023},
    {"RangeFloatReductions", run_bulk_copy, "<add type=f32|add type=f64|add.noftz type=f16|add.noftz type=bf16|min type=f16|max type=bf16> extents=4096", 0x84e6de98},
};
// clang-format on

}  // namespace

std::span<const KernelFamily> kernel_families() { return kFamilies; }

}  // namespace surefuse::conformance
