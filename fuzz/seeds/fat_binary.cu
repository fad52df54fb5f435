__constant__ int factor;
__device__ int total;

__global__ void add(const int* x) { total += factor * *x; }
