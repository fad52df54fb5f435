// Add each element of x to each element of y. The grid and its blocks have two axes. Rows lie one after
// another in memory, so a thread that passes the end of its row writes into the next one.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim N=40,M=20 --tile N=16,M=8

__global__ void outer_sum(const float* x, const float* y, float* z, int n, int m) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  // z has m rows of n elements.
}
