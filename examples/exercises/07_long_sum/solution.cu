constexpr int kThreads = 128;

__global__ void long_sum(const float* x, float* z, int m, int n) {
  __shared__ float sums[kThreads];
  const int row = blockIdx.x;
  const int t = threadIdx.x;

  float sum = 0;
  for (int column = t; column < n; column += kThreads) sum += x[row * n + column];
  sums[t] = sum;
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half) sums[t] += sums[t + half];
  }
  if (t == 0) z[row] = sums[0];
}
