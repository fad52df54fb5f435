// Cooperative groups: a barrier over the grid, tiles of a warp, and a cluster's shared memory.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include "common.cuh"

namespace cg = cooperative_groups;

__global__ void subtract_total(int* x, int* total) {
  const cg::grid_group grid = cg::this_grid();
  const auto tile = cg::tiled_partition<32>(cg::this_thread_block());
  const int sum = cg::reduce(tile, x[grid.thread_rank()], cg::plus<int>());
  if (tile.thread_rank() == 0) atomicAdd(total, sum);
  grid.sync();
  x[grid.thread_rank()] -= *total;
}

__global__ void rotate_blocks(int* x) {
  extern __shared__ int own[];
  const cg::cluster_group cluster = cg::this_cluster();
  x += blockIdx.x * blockDim.x;
  own[threadIdx.x] = x[threadIdx.x];
  cluster.sync();
  x[threadIdx.x] =
      cluster.map_shared_rank(own, (cluster.block_rank() + 1) % cluster.num_blocks())[threadIdx.x];
  cluster.sync();
}

int main() {
  constexpr int blocks = 8, threads = 128, n = blocks * threads;
  int* x = upload(random_numbers<int>(n, 100));
  int* total = upload(std::vector<int>{0});
  int resident = 0;
  CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, subtract_total, threads, 0));
  void* arguments[] = {&x, &total};
  CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(subtract_total), blocks, threads, arguments));
  std::printf("%d blocks fit; total %d, %08x\n", resident, download(total, 1)[0], digest(download(x, n)));

  constexpr int shared_bytes = 100000;
  CHECK(cudaFuncSetAttribute(rotate_blocks, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {4, 1, 1};
  const cudaLaunchConfig_t config{blocks, threads, shared_bytes, nullptr, &cluster, 1};
  CHECK(cudaLaunchKernelEx(&config, rotate_blocks, x));
  std::printf("rotated %08x\n", digest(download(x, n)));
}
