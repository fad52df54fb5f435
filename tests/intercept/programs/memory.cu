// Every kind of memory, the device's description, printing, and errors that a program expects.
#include "common.cuh"

__global__ void scale_and_add(int n, float a, const float* x, float* y) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] = fmaf(a, x[i], y[i]);
}

__global__ void greet(const float* y) { printf("the kernel sees %.1f and %s\n", y[7], "text"); }

int kind_of(const void* pointer) {
  cudaPointerAttributes attributes;
  CHECK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

int main() {
  cudaDeviceProp gpu;
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  std::printf("sm_%d%d, %d threads, warps of %d, %zu and %zu shared bytes, surfaces of %d, clusters %d\n",
              gpu.major, gpu.minor, gpu.maxThreadsPerBlock, gpu.warpSize, gpu.sharedMemPerBlock,
              gpu.sharedMemPerBlockOptin, gpu.maxSurface3D[2], gpu.clusterLaunch);

  constexpr int n = 1000;
  const std::vector<float> start = random_numbers<float>(n, 100);
  std::vector<float> registered = start;
  float *managed, *pinned, *pooled;
  CHECK(cudaMallocManaged(&managed, n * sizeof(float)));
  CHECK(cudaMallocHost(&pinned, n * sizeof(float)));
  CHECK(cudaMallocAsync(&pooled, n * sizeof(float), 0));
  CHECK(cudaHostRegister(registered.data(), n * sizeof(float), cudaHostRegisterMapped));
  float* mapped;
  CHECK(cudaHostGetDevicePointer(&mapped, registered.data(), 0));
  for (int i = 0; i < n; ++i) managed[i] = pinned[i] = i;
  CHECK(cudaMemsetAsync(pooled, 0, n * sizeof(float)));

  float* x = upload(start);
  for (float* y : {managed, pinned, pooled, mapped}) scale_and_add<<<3, 128>>>(n, 0.5f, x, y);
  greet<<<1, 1>>>(managed);
  std::printf("the host goes on\n");
  CHECK(cudaDeviceSynchronize());
  std::printf("%g %g %g %g\n", managed[999], pinned[998], download(pooled, n)[997], registered[996]);
  std::printf("kinds: %d %d %d %d\n", kind_of(&gpu), kind_of(pinned), kind_of(x + 1), kind_of(managed));

  void* vast;
  std::printf("%s\n", cudaGetErrorString(cudaMalloc(&vast, size_t{1} << 50)));
  std::printf("%s\n", cudaGetErrorName(cudaGetLastError()));
  std::printf("%s\n", cudaGetErrorName(cudaGetLastError()));
  std::printf("%s\n", cudaGetErrorString(cudaSetDevice(99)));

  CHECK(cudaHostUnregister(registered.data()));
  CHECK(cudaFreeAsync(pooled, 0));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaFree(managed));
  CHECK(cudaDeviceReset());
}
