// The forward pass was z = relu(x * y[:, None]). Given dz, find the gradients of x and y. A block of one
// warp takes a row. Every element of the row adds to dy, so the lanes must combine their sums: use
// __shfl_xor_sync.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=6,N=90 --tile M=1 --block 32

__global__ void backward(const float* x, const float* y, const float* dz, float* dx, float* dy, int m,
                         int n) {
  const int row = blockIdx.x;
  // Walk along the row in steps of 32. Let one lane write dy.
}
