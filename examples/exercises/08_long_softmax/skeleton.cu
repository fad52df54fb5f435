// Take the softmax of rows too long to keep, reading each only twice. The logits are scaled so that exp
// overflows unless their maximum is taken off first. Keep the maximum so far and the sum of exp(value -
// maximum), and rescale the sum whenever the maximum rises.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=3,N=3000 --tile M=1 --block 32

#include <cfloat>

constexpr float kScale = 200;

__global__ void long_softmax(const float* x, float* z, int m, int n) {
  x += blockIdx.x * n;
  z += blockIdx.x * n;
  // First pass: each lane's maximum and sum. Merge them over the warp. Second pass: write the row.
}
