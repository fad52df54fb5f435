// Compute relu(a * x + y) with four elements to a thread. A float4 moves 16 bytes in one access, but all
// of them must lie in the tensor, and N is not a multiple of four.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim N=1003 --tile N=256 --block 64

__global__ void scaled_add_relu(const float* x, const float* y, float a, float* z, int n) {
  const int first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  // Use float4 where four elements are left, and single floats for the rest.
}
