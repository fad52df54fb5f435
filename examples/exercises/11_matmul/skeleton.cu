// Multiply two matrices, a tile of each at a time. No extent is a multiple of the tile. Each step needs
// two barriers: one before the tiles are read, and one before they are overwritten.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim M=40,K=50,N=24 --tile N=16,M=16

constexpr int kTile = 16;

__global__ void matmul(const float* a, const float* b, float* z, int m, int k, int n) {
  __shared__ float a_tile[kTile][kTile];
  __shared__ float b_tile[kTile][kTile];
  const int i = threadIdx.y;
  const int j = threadIdx.x;
  const int row = blockIdx.y * kTile + i;
  const int column = blockIdx.x * kTile + j;
  // Walk along k in steps of kTile.
}
