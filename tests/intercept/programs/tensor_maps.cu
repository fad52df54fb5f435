// A tensor map from the driver, which the runtime finds, and the copy engine's load of a box.
#include <cuda.h>

#include <cuda/ptx>

#include "common.cuh"

constexpr int kBox = 16;

__global__ void transpose_box(const __grid_constant__ CUtensorMap map, int x, int y, int* result) {
  namespace ptx = cuda::ptx;
  __shared__ alignas(128) int box[kBox][kBox];
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) {
    ptx::mbarrier_init(&barrier, 1);
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &barrier, sizeof box);
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, box, &map, {x, y}, &barrier);
  }
  __syncthreads();
  while (!ptx::mbarrier_try_wait_parity(&barrier, 0)) {
  }
  result[threadIdx.x] = box[threadIdx.x % kBox][threadIdx.x / kBox];
}

int main() {
  void* function;
  cudaDriverEntryPointQueryResult found;
  CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault,
                                         &found));
  const cuuint64_t extents[] = {40, 30}, strides[] = {40 * sizeof(int)};
  const cuuint32_t box[] = {kBox, kBox}, steps[] = {1, 1};
  CUtensorMap map;
  const CUresult result = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function)(
      &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, upload(random_numbers<int>(40 * 30, 1000)), extents, strides,
      box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  int* transposed = allocate<int>(kBox * kBox);
  transpose_box<<<1, kBox * kBox>>>(map, 32, 20, transposed);
  std::printf("%d %d %08x\n", found, result, digest(download(transposed, kBox * kBox)));
}
