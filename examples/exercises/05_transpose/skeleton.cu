// Transpose a matrix through shared memory, so that neighbouring threads read neighbouring elements and
// write neighbouring elements too. A thread then needs what another thread has stored.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=40,N=56 --tile N=16,M=16

constexpr int kTile = 16;

__global__ void transpose(const float* x, float* z, int m, int n) {
  __shared__ float tile[kTile][kTile + 1];  // the spare column spreads a column over the banks
  const int first_column = blockIdx.x * kTile;
  const int first_row = blockIdx.y * kTile;
  const int i = threadIdx.y;
  const int j = threadIdx.x;

  if (first_row + i < m && first_column + j < n) tile[i][j] = x[(first_row + i) * n + first_column + j];
  // Write the tile to z, with j running along z's rows.
}
