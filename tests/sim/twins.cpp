#include "twins.h"

#include "support/format.h"

namespace surefuse::sim {
namespace {

constexpr const char* kPrelude = R"(
__device__ unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
template <class T> __device__ T* in_block(T* p, unsigned rank) { return (T*)__cluster_map_shared_rank(p, rank); }
__device__ void copy_async(void* to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(shared_address(to)), "l"(from) : "memory");
}
__device__ void mbarrier_init(void* barrier, unsigned count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(count) : "memory");
}
__device__ void mbarrier_arrive(void* barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}
__device__ void mbarrier_wait(void* barrier, unsigned parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }"
               :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}
__device__ void add_by_swapping(int* sum, int value) {
  int old = *sum, assumed;
  do {
    assumed = old;
    old = atomicCAS(sum, assumed, assumed + value);
  } while (old != assumed);
}
#define PTX(...) asm volatile(__VA_ARGS__ ::: "memory")
)";

constexpr const char* kOpening = R"(
extern "C" __global__ void kernel(const float* x, float* y, float* scratch, int* flags, int n) {
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
)";

Outcome run_twin(const Twins& twins, bool faulty) {
  const std::string source =
      formatted("{}{}{}{}\n}}", kPrelude, twins.prelude ? twins.prelude : "", kOpening, twins.body);
  const int count = static_cast<int>(twins.blocks * twins.threads);
  const std::vector<float> x = small_numbers(count);
  std::vector<float> y(count);
  std::vector<float> scratch(count);
  std::vector<int> flags(8);
  Trial trial(compile_to_ptx(source, {formatted("-DFAULTY={}", int{faulty})},
                             twins.prelude ? "compute_90a" : "compute_90"),
              {twins.blocks}, {twins.threads});
  trial.input("x", x).output("y", y).buffer("scratch", Role::Scratch, scratch);
  trial.buffer("flags", Role::Scratch, flags, true).value(count);
  trial.launch.cluster = Dim3{twins.cluster};
  trial.launch.dynamic_shared_bytes = twins.threads * sizeof(float);
  trial.launch.step_limit = 2'000'000;
  Outcome outcome = trial.run();
  EXPECT_EQ(x, small_numbers(count)) << "the input must be left as it was";
  return outcome;
}

TEST_P(Twin, FaultyOneGetsItsFinding) {
  const Outcome outcome = run_twin(GetParam(), true);
  EXPECT_THAT(kinds(outcome), testing::ElementsAre(GetParam().kind)) << problems(outcome);
  EXPECT_THAT(problems(outcome), testing::HasSubstr(GetParam().message));
}

TEST_P(Twin, CorrectedOneGetsNothing) {
  const Outcome outcome = run_twin(GetParam(), false);
  EXPECT_TRUE(outcome.clean()) << problems(outcome);
}

}  // namespace
}  // namespace surefuse::sim
