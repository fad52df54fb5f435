// Sum each row with a block of 128 threads. Each thread has its part of the sum already. Add those up in
// seven steps, halving their number each time. The lanes of a warp do not run in lockstep: they need a
// barrier too.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=4,N=1000 --tile M=1 --block 128

constexpr int kThreads = 128;

__global__ void long_sum(const float* x, float* z, int m, int n) {
  __shared__ float sums[kThreads];
  const int row = blockIdx.x;
  const int t = threadIdx.x;

  float sum = 0;
  for (int column = t; column < n; column += kThreads) sum += x[row * n + column];
  sums[t] = sum;
  // Fold the upper half of sums onto the lower, until one is left.
  if (t == 0) z[row] = sums[0];
}
