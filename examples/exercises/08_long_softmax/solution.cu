#include <cfloat>

constexpr float kScale = 200;

__global__ void long_softmax(const float* x, float* z, int m, int n) {
  x += blockIdx.x * n;
  z += blockIdx.x * n;
  float maximum = -FLT_MAX;
  float sum = 0;
  const auto merge = [&](float other_maximum, float other_sum) {
    const float larger = fmaxf(maximum, other_maximum);
    sum = sum * expf(maximum - larger) + other_sum * expf(other_maximum - larger);
    maximum = larger;
  };

  for (int i = threadIdx.x; i < n; i += 32) merge(kScale * x[i], 1);
  for (int distance = 16; distance > 0; distance /= 2)
    merge(__shfl_xor_sync(0xffffffff, maximum, distance), __shfl_xor_sync(0xffffffff, sum, distance));
  for (int i = threadIdx.x; i < n; i += 32) z[i] = expf(kScale * x[i] - maximum) / sum;
}
