__global__ void outer_sum(const float* x, const float* y, float* z, int n, int m) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column < n && row < m) z[row * n + column] = x[column] + y[row];
}
