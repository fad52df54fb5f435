// Correct kernels on CUB's block primitives. Each takes a row of kRow elements to a block of kThreads.
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kThreads = 96;
constexpr int kItems = 4;
constexpr int kRow = kThreads * kItems;

template <cub::BlockLoadAlgorithm kAlgorithm>
__device__ void load_row(const int* x, int (&items)[kItems], int length = kRow) {
  using Load = cub::BlockLoad<int, kThreads, kItems, kAlgorithm>;
  __shared__ typename Load::TempStorage storage;
  Load(storage).Load(x + blockIdx.x * length, items, length, 0);
}

template <cub::BlockStoreAlgorithm kAlgorithm>
__device__ void store_row(int* z, int (&items)[kItems], int length = kRow) {
  using Store = cub::BlockStore<int, kThreads, kItems, kAlgorithm>;
  __shared__ typename Store::TempStorage storage;
  Store(storage).Store(z + blockIdx.x * length, items, length);
}

template <cub::BlockReduceAlgorithm kAlgorithm>
__device__ void sum_row(const int* x, int* z, int n) {
  using Reduce = cub::BlockReduce<int, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  int items[kItems];
  load_row<cub::BLOCK_LOAD_DIRECT>(x, items, n);
  const int total = Reduce(storage).Sum(items);
  if (threadIdx.x == 0) z[blockIdx.x] = total;
}

__global__ void sum_by_warps(const int* x, int* z, int, int n) {
  sum_row<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(x, z, n);
}
__global__ void sum_by_raking(const int* x, int* z, int, int n) {
  sum_row<cub::BLOCK_REDUCE_RAKING>(x, z, n);
}

/// Fewer threads hold a value than the block has, so CUB reads storage that nothing wrote and ignores it.
__global__ void sum_of_few(const float* x, float* z, int, int n) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const float total = Reduce(storage).Sum(threadIdx.x < n ? x[blockIdx.x * n + threadIdx.x] : 0, n);
  if (threadIdx.x == 0) z[blockIdx.x] = total;
}

template <cub::BlockScanAlgorithm kAlgorithm>
__device__ void scan_row(const int* x, int* z, int n) {
  using Scan = cub::BlockScan<int, kThreads, kAlgorithm>;
  __shared__ typename Scan::TempStorage storage;
  int items[kItems];
  load_row<cub::BLOCK_LOAD_WARP_TRANSPOSE>(x, items, n);
  Scan(storage).InclusiveSum(items, items);
  store_row<cub::BLOCK_STORE_TRANSPOSE>(z, items, n);
}

__global__ void scan_by_raking(const int* x, int* z, int, int n) {
  scan_row<cub::BLOCK_SCAN_RAKING>(x, z, n);
}
__global__ void scan_by_warps(const int* x, int* z, int, int n) {
  scan_row<cub::BLOCK_SCAN_WARP_SCANS>(x, z, n);
}

__global__ void sort(const int* x, int* z) {
  using Sort = cub::BlockRadixSort<int, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  int items[kItems];
  load_row<cub::BLOCK_LOAD_TRANSPOSE>(x, items);
  Sort(storage).Sort(items);
  store_row<cub::BLOCK_STORE_WARP_TRANSPOSE>(z, items);
}

__global__ void histogram(const int* x, int* z) {
  constexpr int kBins = 16;
  using Histogram = cub::BlockHistogram<int, kThreads, kItems, kBins, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ int counts[kBins];
  int items[kItems];
  load_row<cub::BLOCK_LOAD_STRIPED>(x, items);
  for (int& item : items) item &= kBins - 1;
  Histogram(storage).Histogram(items, counts);
  __syncthreads();
  if (threadIdx.x < kBins) z[blockIdx.x * kBins + threadIdx.x] = counts[threadIdx.x];
}
