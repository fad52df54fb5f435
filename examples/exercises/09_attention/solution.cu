#include <cfloat>

constexpr int kHead = 32;

__global__ void attention(const float* q, const float* k, const float* v, float* z, int t) {
  const int query = blockIdx.x;
  const int lane = threadIdx.x;
  float maximum = -FLT_MAX;
  float sum = 0;
  float weighted = 0;
  for (int key = 0; key <= query; ++key) {
    float score = q[query * kHead + lane] * k[key * kHead + lane];
    for (int distance = 16; distance > 0; distance /= 2)
      score += __shfl_xor_sync(0xffffffff, score, distance);
    const float larger = fmaxf(maximum, score);
    const float rescale = expf(maximum - larger);
    const float weight = expf(score - larger);
    sum = sum * rescale + weight;
    weighted = weighted * rescale + weight * v[key * kHead + lane];
    maximum = larger;
  }
  z[query * kHead + lane] = weighted / sum;
}
