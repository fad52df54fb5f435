// Two streams that work on the halves of one buffer, and that an event then joins.
#include "common.cuh"

__global__ void square(int* x, int* count) {
  x[blockIdx.x * blockDim.x + threadIdx.x] *= x[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(count, 1);
}

__global__ void fold(int* x, int half) {
  x[blockIdx.x * blockDim.x + threadIdx.x] += x[half + blockIdx.x * blockDim.x + threadIdx.x];
}

int main() {
  constexpr int half = 512;
  int* host;
  CHECK(cudaMallocHost(&host, 2 * half * sizeof(int)));
  for (int i = 0; i < 2 * half; ++i) host[i] = i;
  int* x = allocate<int>(2 * half);
  int* count = upload(std::vector<int>{0});
  CHECK(cudaDeviceSynchronize());

  cudaStream_t streams[2];
  cudaEvent_t start, squared;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&squared));
  CHECK(cudaEventRecord(start));
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaStreamCreateWithFlags(&streams[i], i == 0 ? cudaStreamDefault : cudaStreamNonBlocking));
    CHECK(cudaMemcpyAsync(x + i * half, host + i * half, half * sizeof(int), cudaMemcpyHostToDevice,
                          streams[i]));
    square<<<half / 128, 128, 0, streams[i]>>>(x + i * half, count);
  }
  CHECK(cudaEventRecord(squared, streams[1]));
  CHECK(cudaStreamWaitEvent(streams[0], squared));
  fold<<<half / 128, 128, 0, streams[0]>>>(x, half);
  CHECK(cudaMemcpyAsync(host, x, half * sizeof(int), cudaMemcpyDeviceToHost, streams[0]));
  CHECK(cudaLaunchHostFunc(
      streams[0], [](void* data) { std::printf("the callback sees %d\n", static_cast<int*>(data)[3]); },
      host));
  CHECK(cudaStreamSynchronize(streams[0]));

  float milliseconds = -1;
  CHECK(cudaEventSynchronize(start));
  CHECK(cudaEventElapsedTime(&milliseconds, start, squared));
  std::printf("%d threads, last %d, time passed: %d\n", download(count, 1)[0], host[half - 1],
              milliseconds != -1);
  for (cudaStream_t stream : streams) CHECK(cudaStreamDestroy(stream));
}
