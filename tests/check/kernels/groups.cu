// Correct kernels on cooperative groups, for blocks of kThreads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

constexpr int kThreads = 128;

template <class Group>
__device__ int sum_of_row(const Group& group, const int* row, int n) {
  int sum = 0;
  for (int i = group.thread_rank(); i < n; i += group.size()) sum += row[i];
  return cg::reduce(group, sum, cg::plus<int>());
}

template <int kSize>
__device__ void sum_by_tiles(const int* x, int* z, int m, int n) {
  const auto tile = cg::tiled_partition<kSize>(cg::this_thread_block());
  const int row = blockIdx.x * tile.meta_group_size() + tile.meta_group_rank();
  if (row >= m) return;
  const int sum = sum_of_row(tile, x + row * n, n);
  if (tile.thread_rank() == 0) z[row] = sum;
}

__global__ void sum_by_narrow_tiles(const int* x, int* z, int m, int n) { sum_by_tiles<8>(x, z, m, n); }
__global__ void sum_by_wide_tiles(const int* x, int* z, int m, int n) { sum_by_tiles<64>(x, z, m, n); }

/// Those that take a branch together add their sum with one atomic.
__global__ void sum_by_coalesced_threads(const int* x, int* z, int, int n) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += kThreads) {
    const int value = x[blockIdx.x * n + i];
    const cg::coalesced_group alike = cg::labeled_partition(cg::coalesced_threads(), value & 3);
    cg::reduce_update_async(alike, cuda::atomic_ref<int, cuda::thread_scope_block>(total), value,
                            cg::plus<int>());
  }
  __syncthreads();
  if (threadIdx.x == 0) z[blockIdx.x] = total;
}

__global__ void sum_after_async_copies(const int* x, int* z, int, int n) {
  __shared__ alignas(16) int staged[2][256];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const cg::thread_block block = cg::this_thread_block();
  if (block.thread_rank() == 0) init(&barrier, kThreads);
  block.sync();

  const int half = n / 2;
  cg::memcpy_async(block, staged[0], x + blockIdx.x * n, sizeof(int) * half);
  cuda::memcpy_async(block, staged[1], x + blockIdx.x * n + half, sizeof(int) * half, barrier);
  cg::wait(block);
  barrier.arrive_and_wait();

  const auto warp = cg::tiled_partition<32>(block);
  const int sum = sum_of_row(warp, staged[0], half) + sum_of_row(warp, staged[1], half);
  if (block.thread_rank() == kThreads - 1) z[blockIdx.x] = sum;
}

/// Two rows to a cluster. Each block sums the other's.
__global__ void __cluster_dims__(2) sum_in_a_cluster(const int* x, int* z, int, int n) {
  __shared__ int row[512];
  const cg::cluster_group cluster = cg::this_cluster();
  for (int i = threadIdx.x; i < n; i += kThreads) row[i] = x[blockIdx.x * n + i];
  cluster.sync();
  const int* other = cluster.map_shared_rank(row, cluster.block_rank() ^ 1);
  const int sum = sum_of_row(cg::tiled_partition<32>(cg::this_thread_block()), other, n);
  if (threadIdx.x == 0) z[blockIdx.x ^ 1] = sum;
  cluster.sync();
}

/// The first block adds up what all have written before the grid's barrier.
__global__ void sum_over_the_grid(const int* x, int* z, int* parts, int m, int n) {
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const int sum = sum_of_row(warp, x + blockIdx.x * n, n);
  if (threadIdx.x == kThreads - 1) parts[blockIdx.x] = sum;
  cg::this_grid().sync();
  const int total = sum_of_row(warp, parts, m);
  if (blockIdx.x == 0 && threadIdx.x == 0) *z = total;
}

__global__ void scan(const int* x, int* z, int, int n) {
  const auto tile = cg::tiled_partition<kThreads>(cg::this_thread_block());
  int carried = 0;
  for (int first = 0; first < n; first += kThreads) {
    const int i = first + tile.thread_rank();
    const int sum = carried + cg::inclusive_scan(tile, i < n ? x[blockIdx.x * n + i] : 0);
    if (i < n) z[blockIdx.x * n + i] = sum;
    carried = tile.shfl(sum, kThreads - 1);
  }
}

__global__ void sum_through_a_pipeline(const int* x, int* z, int, int n) {
  constexpr int kPiece = 100;
  __shared__ int staged[kPiece];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 1> state;
  const cg::thread_block block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int first = 0; first < n; first += kPiece) {
    pipeline.producer_acquire();
    cuda::memcpy_async(block, staged, x + blockIdx.x * n + first, sizeof staged, pipeline);
    pipeline.producer_commit();
    pipeline.consumer_wait();
    sum += sum_of_row(cg::tiled_partition<32>(block), staged, kPiece);
    pipeline.consumer_release();
  }
  if (threadIdx.x == 0) z[blockIdx.x] = sum;
}
