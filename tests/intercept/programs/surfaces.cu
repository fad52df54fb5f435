// Surfaces of each geometry and boundary mode, and copies between arrays, pitched memory and the host.
#include "common.cuh"

constexpr int kWidth = 9, kHeight = 5, kDepth = 3;

__global__ void paint(cudaSurfaceObject_t line, cudaSurfaceObject_t plane, cudaSurfaceObject_t volume,
                      cudaSurfaceObject_t layers) {
  const int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  if (y == 0 && z == 0) surf1Dwrite(static_cast<unsigned char>(x * 31), line, x);
  if (z == 0) surf2Dwrite(make_float4(x, y, x * y, -1), plane, x * sizeof(float4), y);
  surf3Dwrite(make_short2(x - y, z), volume, x * sizeof(short2), y, z);
  surf2DLayeredwrite(x + 10 * y + 100 * z, layers, x * sizeof(int), y, z);
  surf2Dwrite(make_float4(0, 0, 0, 0), plane, (kWidth + x) * sizeof(float4), y, cudaBoundaryModeZero);
}

__global__ void look_around(cudaSurfaceObject_t line, cudaSurfaceObject_t plane, cudaSurfaceObject_t volume,
                            cudaSurfaceObject_t layers, int* seen) {
  const int x = threadIdx.x - 2, y = threadIdx.y - 1, z = threadIdx.z - 1;
  seen += 6 * ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
  seen[0] = surf1Dread<unsigned char>(line, x, cudaBoundaryModeClamp);
  seen[1] = surf2Dread<float4>(plane, x * 16, y, cudaBoundaryModeClamp).z;
  seen[2] = surf2Dread<float4>(plane, x * 16, y, cudaBoundaryModeZero).w;
  seen[3] = surf3Dread<short2>(volume, x * 4, y, z, cudaBoundaryModeClamp).x;
  seen[4] = surf3Dread<short2>(volume, x * 4, y, z, cudaBoundaryModeZero).y;
  seen[5] = surf2DLayeredread<int>(layers, x * 4, y, threadIdx.z % kDepth, cudaBoundaryModeZero);
}

template <class T>
cudaSurfaceObject_t make_surface(cudaArray_t& array, cudaExtent extent, unsigned flags = 0) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<T>();
  CHECK(cudaMalloc3DArray(&array, &format, extent, flags | cudaArraySurfaceLoadStore));
  cudaResourceDesc resource{cudaResourceTypeArray};
  resource.res.array.array = array;
  cudaSurfaceObject_t surface;
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  return surface;
}

int main() {
  cudaArray_t arrays[4];
  const auto line = make_surface<unsigned char>(arrays[0], {kWidth, 0, 0});
  const auto plane = make_surface<float4>(arrays[1], {kWidth, kHeight, 0});
  const auto volume = make_surface<short2>(arrays[2], {kWidth, kHeight, kDepth});
  const auto layers = make_surface<int>(arrays[3], {kWidth, kHeight, kDepth}, cudaArrayLayered);
  paint<<<1, dim3(kWidth, kHeight, kDepth)>>>(line, plane, volume, layers);
  const dim3 around(kWidth + 4, kHeight + 2, kDepth + 2);
  const int count = 6 * around.x * around.y * around.z;
  int* seen = allocate<int>(count);
  look_around<<<1, around>>>(line, plane, volume, layers, seen);
  std::printf("seen %08x\n", digest(download(seen, count)));

  std::vector<float4> corner(2 * 3);
  CHECK(cudaMemcpy2DFromArray(corner.data(), 2 * sizeof(float4), arrays[1], 7 * sizeof(float4), 2,
                              2 * sizeof(float4), 3, cudaMemcpyDeviceToHost));
  std::printf("corner %g %g %g\n", corner[5].x, corner[5].y, corner[5].z);

  const cudaExtent bytes{kWidth * sizeof(int), kHeight, kDepth};
  cudaPitchedPtr pitched;
  CHECK(cudaMalloc3D(&pitched, bytes));
  CHECK(cudaMemset3D(pitched, 1, bytes));
  const cudaMemcpy3DParms out_of_array{.srcArray = arrays[3],
                                       .srcPos = {2, 1, 1},
                                       .dstPos = {sizeof(int), 0, 1},
                                       .dstPtr = pitched,
                                       .extent = {5, 3, 2},
                                       .kind = cudaMemcpyDeviceToDevice};
  CHECK(cudaMemcpy3D(&out_of_array));
  std::vector<int> host(kWidth * kHeight * kDepth);
  const cudaMemcpy3DParms to_host{.srcPtr = pitched,
                                  .dstPtr = {host.data(), bytes.width, kWidth, kHeight},
                                  .extent = bytes,
                                  .kind = cudaMemcpyDeviceToHost};
  CHECK(cudaMemcpy3D(&to_host));
  std::printf("pitch %zu, %d, %08x\n", pitched.pitch, host[kWidth * kHeight + 1], digest(host));
  CHECK(cudaDestroySurfaceObject(plane));
  CHECK(cudaFreeArray(arrays[1]));
}
