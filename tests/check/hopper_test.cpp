// The example of a Hopper pipeline passes, and each fault that is planted in it is found.
#include "checking.h"
#include "support/format.h"

namespace surefuse::check {
namespace {

constexpr const char* kMaps = "map:A:64x64:swizzle=128,map:B:64x64:swizzle=128,map:C:64x64:swizzle=128,K";

class Hopper : public Checking {
 protected:
  /// Its tiles are ragged on every axis, and it goes round its ring more than twice.
  CommandResult run(const std::string& source, const std::string& options = "",
                    const std::string& arguments = kMaps) const {
    return check(
        source, read_file("examples/hopper/matmul.fuse"),
        formatted("--dim M=200,N=72,K=600 --tile M=128,N=128 --block 384 --shared 164864 --args {} {}",
                  arguments, options));
  }

  const std::string example_ = read_file("examples/hopper/matmul.cu");
};

TEST_F(Hopper, TheExamplePassesOnItsTargetAndNoOther) {
  EXPECT_THAT(run(example_), Passes());
  EXPECT_THAT(run(example_, "--target sm_90a --input-kinds small"), Passes());
  EXPECT_THAT(run(example_, "--target sm_90"), IsRefusedWith("sm_90a"));
}

struct Fault {
  const char* name;
  const char* right;
  const char* wrong;
  const char* finding;
};

void PrintTo(const Fault& fault, std::ostream* stream) { *stream << fault.name; }

constexpr Fault kFaults[] = {
    {"AccumulatorsReadBeforeTheLastWait", "aligned 0;", "aligned 1;", "race: this reads an accumulator"},
    {"SlotReleasedWhileAProductReadsIt", "aligned 1;", "aligned 2;", "that wgmma may still be reading"},
    {"SlotReleasedByTooFewConsumers", "[%0], 4;", "[%0], 2;", "that wgmma may still be reading"},
    {"SlotReadBeforeItIsFull", "step / kStages & 1);\n    PTX(\"wgmma", "0);\n    PTX(\"wgmma", "race: "},
    {"NoProxyFenceBeforeTheStore", "fence.proxy.async.shared::cta;", "", "no fence.proxy.async"},
    {"TooManyBytesExpected", "(4 * kBox)", "(5 * kBox)", "expects 40960 bytes, and 32768 arrive"},
    {"TheOtherBlocksBytesForgotten", "(4 * kBox)", "(3 * kBox)", "wrong byte count"},
    {"DescriptorThatLeavesSharedMemory", "1024ull / 16 << 32", "1024ull << 32", "which has 164864 bytes"},
    {"MapCopiedToTheStack", "const __grid_constant__ CUtensorMap c", "CUtensorMap c",
     "__grid_constant__ parameter"},
    {"MoreRegistersThanWereReleased", "u32 232", "u32 240", "setmaxnreg waits for 240 registers"},
    {"BlockThatLeavesItsCluster", "sync_cluster();  //", "//", "may have exited"},
    {"SharedMemoryBehindAnotherArray", "  Shared& s = memory[0];",
     "__shared__ volatile char pad[1024]; pad[threadIdx.x] = 0; Shared& s = *(Shared*)((char*)memory + 16);",
     "multiple of 128"},
};

class HopperFault : public Hopper, public ::testing::WithParamInterface<Fault> {};

TEST_P(HopperFault, IsFound) {
  const Fault& fault = GetParam();
  std::string source = example_;
  const std::size_t place = source.find(fault.right);
  ASSERT_NE(place, std::string::npos);
  EXPECT_THAT(run(source.replace(place, std::strlen(fault.right), fault.wrong)), FailsWith(fault.finding));
}

INSTANTIATE_TEST_SUITE_P(, HopperFault, ::testing::ValuesIn(kFaults), ::testing::PrintToStringParamName());

constexpr const char* kBoxCopy = R"(.version 8.3
.target sm_90
.address_size 64
.entry copy(.param .align 64 .b8 map[128], .param .u64 z) {
.reg .pred p; .reg .b64 a; .shared .align 128 .b8 box[64]; .shared .b64 barrier;
mbarrier.init.shared.b64 [barrier], 1; mbarrier.arrive.expect_tx.shared.b64 _, [barrier], 64;
mov.u64 a, map; cvta.param.u64 a, a;
cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [a, {4, 1}], [barrier];
again: mbarrier.try_wait.parity.shared.b64 p, [barrier], 0; @!p bra again;
ld.param.u64 a, [z]; cp.async.bulk.global.shared::cta.bulk_group [a], [box], 64;
})";

class MapArguments : public Checking {
 protected:
  CommandResult run(const std::string& map, const std::string& result = "x[1:5, 4:8]") const {
    return check(kBoxCopy, formatted("input x: f32[8, 12]\nz = {}\noutput z\n", result),
                 formatted("--block 1 --args {},z", map), "k.ptx");
  }
};

TEST_F(MapArguments, GiveABoxOfAnyViewOfATensor) {
  EXPECT_THAT(run("map:x:4x4"), Passes());
  EXPECT_THAT(run("map:x:4x4:shape=12x8", "reshape(x, [12, 8])[1:5, 4:8]"), Passes());
  EXPECT_THAT(run("map:x:2x8:shape=4x12:strides=24x1", "x[2:6:2, 4:12]"), Passes());
  EXPECT_THAT(run("map:x:4x4:shape=1x12:fill=nan", "full([4, 4], nan, f32)"), Passes());
  EXPECT_THAT(run("map:x:4x4:strides=24x1"), FailsWith("out-of-bounds"));
}

TEST_F(MapArguments, AreRefusedWithTheReason) {
  EXPECT_THAT(run("map:x:4x3"),
              IsRefusedWith("the driver would refuse the tensor map 'map:x:4x3': a row of the box"));
  EXPECT_THAT(run("map:x:4x4:strides=6x1"), IsRefusedWith("a stride is a multiple of 16 bytes"));
  EXPECT_THAT(run("map:x:1x16:swizzle=32"), IsRefusedWith("more than its swizzle of 32"));
  EXPECT_THAT(run("map:x"), IsRefusedWith("needs a tensor and a box"));
  EXPECT_THAT(run("map:x:4"), IsRefusedWith("each of the 2 axes"));
  EXPECT_THAT(run("map:x:4xfour"), IsRefusedWith("must be whole numbers"));
  EXPECT_THAT(run("map:x:4x4:swizzle=16"), IsRefusedWith("'swizzle=16' is none of"));
  EXPECT_THAT(run("map:y:4x4"), IsRefusedWith("no tensor 'y'"));
  EXPECT_THAT(run("x"), IsRefusedWith("a tensor map is given as in map:x:"));
}

TEST_F(Checking, ALaunchNeedsTheRegistersThatTheAssemblerGives) {
  const char* source = R"(
__global__ void BOUNDS hoard(const volatile float* x, float* z) {
  float kept[100], sum = 0, square = 0;
#pragma unroll
  for (int i = 0; i < 100; ++i) sum += kept[i] = x[i];
#pragma unroll
  for (int i = 0; i < 100; ++i) square += kept[i] * sum;
  if (threadIdx.x == 0) *z = square;
})";
  const char* spec = "input x: f32[100]\nz = sum(x) * sum(x)\noutput z\n";
  EXPECT_THAT(check(source, spec, "-DBOUNDS= --block 1024"),
              IsRefusedWith("a block of 1024 threads can have 64"));
  EXPECT_THAT(check(source, spec, "-DBOUNDS= --block 288"), Passes());
  EXPECT_THAT(check(source, spec, "-DBOUNDS=__launch_bounds__(1024) --block 1024"), Passes());
}

TEST_F(Checking, ALaunchNeedsTheSharedMemoryOfItsTarget) {
  const char* source = "__global__ void k(float* z) { *z = 1; }";
  const char* spec = "z = f32(1)\noutput z\n";
  EXPECT_THAT(check(source, spec, "--block 1 --shared 110000 --target sm_80"), Passes());
  EXPECT_THAT(check(source, spec, "--block 1 --shared 110000 --target sm_86"), IsRefusedWith("101376 bytes"));
}

}  // namespace
}  // namespace surefuse::check
