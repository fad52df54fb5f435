constexpr int kTile = 8;
constexpr int kPadded = kTile + 2;

__global__ void convolution(const float* x, const float* filter, float* z, int b, int h, int w) {
  __shared__ float tile[kPadded][kPadded];
  const int first_row = blockIdx.y * kTile;
  const int first_column = blockIdx.x * kTile;
  x += blockIdx.z * h * w;
  z += blockIdx.z * h * w;

  for (int i = threadIdx.y; i < kPadded; i += kTile) {
    for (int j = threadIdx.x; j < kPadded; j += kTile) {
      const int row = first_row + i - 1;
      const int column = first_column + j - 1;
      tile[i][j] = row >= 0 && row < h && column >= 0 && column < w ? x[row * w + column] : 0;
    }
  }
  __syncthreads();

  float sum = 0;
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) sum += tile[threadIdx.y + i][threadIdx.x + j] * filter[3 * i + j];
  }
  const int row = first_row + threadIdx.y;
  const int column = first_column + threadIdx.x;
  if (row < h && column < w) z[row * w + column] = sum;
}
