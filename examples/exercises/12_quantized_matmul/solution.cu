#include <cstdint>

constexpr int kGroup = 16;

__global__ void quantized_matmul(const uint8_t* packed, const float* scale, const uint8_t* zero,
                                 const float* x, float* z, int m, int groups, int n) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= m || column >= n) return;

  float total = 0;
  for (int g = 0; g < groups; ++g) {
    const int group = row * groups + g;
    const int offset = zero[group] & 15;
    float sum = 0;
    for (int i = 0; i < kGroup; ++i) {
      const int bits = packed[(group * kGroup + i) / 2] >> (i % 2 * 4) & 15;
      sum += (bits - offset) * x[(g * kGroup + i) * n + column];
    }
    total += scale[group] * sum;
  }
  z[row * n + column] = total;
}
