__global__ void add_constant(const float* x, float* z) {
  const int i = threadIdx.x;
  z[i] = x[i] + 10;
}
