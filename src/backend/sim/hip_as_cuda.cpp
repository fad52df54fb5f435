#include "backend/sim/hip_as_cuda.h"

#include "backend/cuda/cuda_compiler.h"
#include "sim/simulator.h"

namespace surefuse::backend {
namespace {

constexpr std::string_view kBuiltIns = R"(
extern "C" __device__ unsigned __wave_exchange(unsigned value, unsigned lane);
#define __builtin_amdgcn_ds_bpermute(address, value) __wave_exchange(value, (address) >> 2)
#define __builtin_trap() __trap()
__device__ inline float amd_rcp(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
__device__ inline float amd_exp2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#define __builtin_amdgcn_rsqf rsqrtf
#define __builtin_amdgcn_rcpf amd_rcp
#define __builtin_amdgcn_exp2f amd_exp2
struct AmdHalf {
  unsigned short bits;
  AmdHalf() = default;
  __device__ explicit AmdHalf(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ explicit operator float() const { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x; }
};
#define _Float16 AmdHalf
#line 1
)";
static_assert(kBuiltIns.find(sim::kWaveExchange) != std::string_view::npos);

class HipAsCuda final : public Compiler {
 public:
  std::string version() const override { return cuda_->version(); }
  std::vector<std::string> flags(Format format) const override { return cuda_->flags(format); }

  Compiled compile(const std::string& name, const std::string& source, Format format) const override {
    if (format == Format::Source) return {source};
    return cuda_->compile(name, std::string(kBuiltIns) + source, format);
  }

 private:
  std::unique_ptr<Compiler> cuda_ = open_cuda_compiler(plan::find_target("sm_80"));
};

}  // namespace

std::unique_ptr<Compiler> open_hip_as_cuda_compiler() { return std::make_unique<HipAsCuda>(); }

}  // namespace surefuse::backend
