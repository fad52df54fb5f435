// Multiply by weights of four bits. A byte holds two of them, the first in its low half. Each group of 16
// weights in a row has a scale and a zero point: a weight stands for scale * (bits - zero).
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=20,G=3,N=24 --tile N=16,M=8

#include <cstdint>

constexpr int kGroup = 16;

__global__ void quantized_matmul(const uint8_t* packed, const float* scale, const uint8_t* zero,
                                 const float* x, float* z, int m, int groups, int n) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  // Sum within a group first, so that its scale is applied once.
}
