// The argument chooses a fault. The comment on a line names the faults that must be found there.
#include <cassert>
#include <csignal>
#include <functional>
#include <map>
#include <string>

#include <cooperative_groups.h>

#include "common.cuh"

constexpr int n = 256;

__global__ void twice(const float* x, float* y, int count) {  // large-block large-shared
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float value = x[i];  // unwritten unwritten-copy unwritten-half freed host-pointer streams
  y[i] = 2 * value;          // short-allocation short-grid
}

__global__ void reverse(float* x, bool waits) {
  extern __shared__ float tile[];
  tile[threadIdx.x] = x[threadIdx.x];  // short-shared
  if (waits) __syncthreads();
  x[threadIdx.x] = tile[n - 1 - threadIdx.x];  // race
}

__global__ void spill(float* x) {
  __shared__ float tile[n];
  if (threadIdx.x < n / 2) tile[threadIdx.x] = 1;
  __syncthreads();
  x[threadIdx.x] = tile[threadIdx.x];  // tainted
}

__global__ void branch(const float* x) {
  if (x[threadIdx.x] > 1) printf("large\n");  // tainted-use
}

__global__ void insist(int value) {
  assert(value == 1);  // assert
}

__global__ void meet() {
  cooperative_groups::this_grid().sync();  // not-cooperative
}

__global__ void copy_texel(cudaTextureObject_t texture, cudaSurfaceObject_t surface, int x) {
  const float texel = tex2D<float>(texture, 0.5f, 1.5f);  // unwritten-texel destroyed-texture
  surf2Dwrite(texel, surface, x, 0);                      // surface-edge surface-texels
}

struct Padded {
  char tag;
  double value;
};

__global__ void swap_padded(Padded* result) {
  __shared__ Padded pair[2];
  pair[threadIdx.x].tag = 1;
  pair[threadIdx.x].value = threadIdx.x;
  __syncthreads();
  result[threadIdx.x] = pair[1 - threadIdx.x];
}

__global__ void tag(Padded* items) { items[threadIdx.x].tag = 1; }

struct WithSpare {
  float* used;
  float* spare;
};

__global__ void mark(WithSpare pointers) { *pointers.used = 1; }

void use_images(bool fills, bool destroys, int x) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource{cudaResourceTypeArray};
  CHECK(cudaMallocArray(&resource.res.array.array, &format, 4, 4, cudaArraySurfaceLoadStore));
  const float texels[16] = {};
  if (fills)
    CHECK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 16, 16, 4, cudaMemcpyHostToDevice));
  const cudaTextureDesc sampler{};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  if (destroys) CHECK(cudaDestroyTextureObject(texture));
  copy_texel<<<1, 1>>>(texture, surface, x);
}

int main(int, char** arguments) {
  std::vector<float> host = random_numbers<float>(n, 1000);
  float* x = upload(host);
  float* y = allocate<float>(n);
  float* z = allocate<float>(n);
  const auto in_two_streams = [&](bool waits) {
    cudaStream_t first, second;
    cudaEvent_t done;
    cudaStreamCreate(&first), cudaStreamCreate(&second), cudaEventCreate(&done);
    twice<<<1, n, 0, first>>>(x, y, n);
    cudaEventRecord(done, first);
    if (waits) cudaStreamWaitEvent(second, done);
    twice<<<1, n, 0, second>>>(y, z, n);
  };
  const std::map<std::string, std::function<void()>> faults{
      {"race", [&] { reverse<<<1, n, n * 4>>>(x, false); }},
      {"short-shared", [&] { reverse<<<1, n, n>>>(x, true); }},
      {"short-allocation", [&] { twice<<<1, n>>>(x, allocate<float>(n - 1), n); }},
      {"short-grid", [&] { twice<<<n / 100, 100>>>(x, y, n), download(y, n); }},
      {"large-block", [&] { twice<<<1, 2048>>>(x, y, n); }},
      {"large-shared", [&] { twice<<<1, n, 60000>>>(x, y, n); }},
      {"host-pointer", [&] { twice<<<1, n>>>(host.data(), y, n); }},
      {"freed", [&] { cudaFree(x), allocate<float>(n), twice<<<1, n>>>(x, y, n); }},
      {"unwritten", [&] { twice<<<1, n>>>(y, z, n); }},
      {"unwritten-copy", [&] { cudaMemcpy(x, y, 4, cudaMemcpyDeviceToDevice), twice<<<1, n>>>(x, z, n); }},
      {"unwritten-half", [&] { twice<<<1, n>>>(x, y, n / 2), twice<<<1, n>>>(y, z, n); }},
      {"tainted", [&] { spill<<<1, n>>>(y), twice<<<1, n>>>(y, z, n), download(z, n); }},
      {"tainted-use", [&] { spill<<<1, n>>>(y), branch<<<1, n>>>(y); }},
      {"streams", [&] { in_two_streams(false); }},
      {"assert", [&] { insist<<<1, 1>>>(0); }},
      {"not-cooperative", [&] { meet<<<2, 32>>>(); }},
      {"unwritten-texel", [&] { use_images(false, false, 0); }},
      {"destroyed-texture", [&] { use_images(true, true, 0); }},
      {"surface-edge", [&] { use_images(true, false, 16); }},
      {"surface-texels", [&] { use_images(true, false, 3); }},
      {"long-copy", [&] { cudaMemcpy(y, x, 4 * n + 4, cudaMemcpyDeviceToDevice); }},        // long-copy
      {"wrong-direction", [&] { cudaMemcpy(host.data(), x, 4, cudaMemcpyHostToDevice); }},  // wrong-direction
      {"double-free", [&] { cudaFree(x), cudaFree(x); }},                                   // double-free
      {"nothing-written", [&] { cudaMemcpy(host.data(), y, 4, cudaMemcpyDeviceToHost); }},  // nothing-written
      // These are no faults.
      {"sound",
       [&] { in_two_streams(true), reverse<<<1, n, n * 4>>>(x, true), use_images(true, false, 12); }},
      {"unused",
       [&] { cudaMemcpy(z, y, 4 * n, cudaMemcpyDeviceToDevice), spill<<<1, n>>>(y), download(y, n / 2); }},
      {"partly-written", [&] { twice<<<1, n>>>(x, y, 100), download(y, n); }},
      {"padding", [&] { swap_padded<<<1, 2>>>(reinterpret_cast<Padded*>(y)), download(y, 8); }},
      {"one-field", [&] { tag<<<1, n / 4>>>(reinterpret_cast<Padded*>(y)), download(y, n); }},
      {"halves", [&] { twice<<<1, n / 2>>>(x, x + n / 2, n); }},
      {"spare-null",
       [&] {
         mark<<<1, 1>>>({y, nullptr});
       }},
      {"spare-pointer",
       [&] {
         mark<<<1, 1>>>({y, x});
       }},
      {"lacking", [&] { cudaIpcGetMemHandle(nullptr, x); }},
      {"killed", [&] { twice<<<1, n>>>(x, y, n), std::raise(SIGKILL); }},
      {"large-dump", [&] { twice<<<1, n>>>(x, y, n), twice<<<1, n>>>(y, allocate<float>(1 << 20), n); }},
  };
  faults.at(arguments[1])();
  std::printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
