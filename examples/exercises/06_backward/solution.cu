__global__ void backward(const float* x, const float* y, const float* dz, float* dx, float* dy, int m,
                         int n) {
  const int row = blockIdx.x;
  float sum = 0;
  for (int column = threadIdx.x; column < n; column += 32) {
    const int i = row * n + column;
    const float passed = x[i] * y[row] > 0 ? dz[i] : 0;
    dx[i] = passed * y[row];
    sum += passed * x[i];
  }
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
  if (threadIdx.x == 0) dy[row] = sum;
}
