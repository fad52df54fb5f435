// Add 10 to each element. There is one block, with a thread for each element.
//
//   surefuse check skeleton.cu --spec spec.fuse --block 32

__global__ void add_constant(const float* x, float* z) {
  const int i = threadIdx.x;
  // Read element i of x, and write element i of z.
}
