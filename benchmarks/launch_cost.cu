// The host's time for one launch. Run it alone, and under `surefuse capture`.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void nothing(float*, int) {}

int main() {
  constexpr int kRounds = 201, kLaunches = 500;
  float* memory;
  if (cudaMalloc(&memory, sizeof(float)) != cudaSuccess) return 1;
  std::vector<double> times;
  for (int round = 0; round < kRounds; ++round) {
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kLaunches; ++i) nothing<<<1, 1>>>(memory, i);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%.2f us a launch\n", times[kRounds / 2] / kLaunches);
}
