// Add 10 again, now with seven blocks of 32 threads for 200 elements. This kernel gets every result right,
// and still fails. See what its last block touches, and mend it.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim N=200 --tile N=32

__global__ void add_constant(const float* x, float* z, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  z[i] = x[i] + 10;
}
