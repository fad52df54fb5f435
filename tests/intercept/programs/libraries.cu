// CUB's algorithms for a whole device, which launch several kernels over a workspace that nothing clears.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "common.cuh"

template <class Algorithm>
void run(Algorithm algorithm) {
  size_t bytes = 0;
  CHECK(algorithm(nullptr, bytes));
  char* workspace = allocate<char>(bytes);
  CHECK(algorithm(workspace, bytes));
  CHECK(cudaFree(workspace));
}

int main() {
  constexpr int n = 12345;
  const int* x = upload(random_numbers<int>(n, 100000));
  int* y = allocate<int>(n);
  run([&](void* workspace, size_t& bytes) { return cub::DeviceReduce::Sum(workspace, bytes, x, y, n); });
  std::printf("sum %d\n", download(y, 1)[0]);
  run([&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(workspace, bytes, x, y, n);
  });
  std::printf("scan %08x\n", digest(download(y, n)));
  run([&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(workspace, bytes, x, y, n, 0, 17);
  });
  std::printf("sort %08x, median %d\n", digest(download(y, n)), download(y, n)[n / 2]);
}
