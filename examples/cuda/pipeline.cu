// An ordinary CUDA program: it blurs and sharpens an image in turn, through textures and surfaces.
#include <cstdio>

constexpr int kSize = 32;

struct Pass {
  int step;
  cudaTextureObject_t source;
  cudaSurfaceObject_t target;
};

__constant__ float strength;

__global__ void paint(cudaSurfaceObject_t target) {
  const int x = threadIdx.x, y = blockIdx.x;
  surf2Dwrite(static_cast<float>((x * x + 3 * y) % 17), target, x * sizeof(float), y);
}

__global__ void blur(Pass pass) {
  const int x = threadIdx.x, y = blockIdx.x;
  const float value = tex2D<float>(pass.source, x + 0.8f, y + 0.3f);
  surf2Dwrite(value, pass.target, x * sizeof(float), y);
}

__global__ void sharpen(Pass pass, float* row_starts) {
  const int x = threadIdx.x, y = blockIdx.x;
  const float middle = tex2D<float>(pass.source, x + 0.5f, y + 0.5f);
  const float value = fmaf(middle - tex2D<float>(pass.source, x, y), strength, middle);
  surf2Dwrite(value, pass.target, x * sizeof(float), y);
  if (x == 0) row_starts[y] = value;
}

int main() {
  cudaTextureObject_t textures[2];
  cudaSurfaceObject_t surfaces[2];
  for (int i = 0; i < 2; ++i) {
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource{cudaResourceTypeArray};
    cudaMallocArray(&resource.res.array.array, &format, kSize, kSize, cudaArraySurfaceLoadStore);
    cudaTextureDesc sampler{};
    sampler.filterMode = cudaFilterModeLinear;
    cudaCreateTextureObject(&textures[i], &resource, &sampler, nullptr);
    cudaCreateSurfaceObject(&surfaces[i], &resource);
  }
  float* row_starts;
  cudaMalloc(&row_starts, kSize * sizeof(float));
  const float amount = 0.75f;
  cudaMemcpyToSymbol(strength, &amount, sizeof amount);

  paint<<<kSize, kSize>>>(surfaces[0]);
  for (int step = 0; step < 6; ++step) {
    blur<<<kSize, kSize>>>({step, textures[0], surfaces[1]});
    sharpen<<<kSize, kSize>>>({step, textures[1], surfaces[0]}, row_starts);
  }
  float result[kSize];
  if (cudaMemcpy(result, row_starts, sizeof result, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  std::printf("%.9g %.9g %.9g\n", result[0], result[kSize / 2], result[kSize - 1]);
}
