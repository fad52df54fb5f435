constexpr int kTile = 16;

__global__ void transpose(const float* x, float* z, int m, int n) {
  __shared__ float tile[kTile][kTile + 1];  // the spare column spreads a column over the banks
  const int first_column = blockIdx.x * kTile;
  const int first_row = blockIdx.y * kTile;
  const int i = threadIdx.y;
  const int j = threadIdx.x;

  if (first_row + i < m && first_column + j < n) tile[i][j] = x[(first_row + i) * n + first_column + j];
  __syncthreads();
  if (first_column + i < n && first_row + j < m) z[(first_column + i) * m + first_row + j] = tile[j][i];
}
