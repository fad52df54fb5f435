constexpr int kTile = 16;

__global__ void matmul(const float* a, const float* b, float* z, int m, int k, int n) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];
  const int i = threadIdx.y;
  const int j = threadIdx.x;
  const int row = blockIdx.y * kTile + i;
  const int column = blockIdx.x * kTile + j;

  float sum = 0;
  for (int first = 0; first < k; first += kTile) {
    a_tile[i][j] = row < m && first + j < k ? a[row * k + first + j] : 0;
    b_tile[i][j] = first + i < k && column < n ? b[(first + i) * n + column] : 0;
    __syncthreads();
    for (int step = 0; step < kTile; ++step) sum += a_tile[i][step] * b_tile[step][j];
    __syncthreads();
  }
  if (row < m && column < n) z[row * n + column] = sum;
}
