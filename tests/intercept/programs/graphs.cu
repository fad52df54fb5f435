// A graph that is captured from two streams, and one that is built node by node.
#include "common.cuh"

__global__ void step(int* x, int factor, int term) { x[threadIdx.x] = x[threadIdx.x] * factor + term; }

int main() {
  int* x = upload(random_numbers<int>(64, 10));
  cudaStream_t main_stream, side;
  cudaEvent_t fork, join;
  CHECK(cudaStreamCreate(&main_stream));
  CHECK(cudaStreamCreate(&side));
  CHECK(cudaEventCreateWithFlags(&fork, cudaEventDisableTiming));
  CHECK(cudaEventCreateWithFlags(&join, cudaEventDisableTiming));

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CHECK(cudaStreamBeginCapture(main_stream, cudaStreamCaptureModeGlobal));
  step<<<1, 64, 0, main_stream>>>(x, 1, 1);
  CHECK(cudaEventRecord(fork, main_stream));
  CHECK(cudaStreamWaitEvent(side, fork));
  step<<<1, 32, 0, main_stream>>>(x, 2, 0);
  step<<<1, 32, 0, side>>>(x + 32, 3, 0);
  CHECK(cudaEventRecord(join, side));
  CHECK(cudaStreamWaitEvent(main_stream, join));
  CHECK(cudaStreamEndCapture(main_stream, &graph));
  size_t nodes = 0;
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  std::printf("%zu nodes; before they run %08x\n", nodes, digest(download(x, 64)));
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 3; ++i) CHECK(cudaGraphLaunch(executable, main_stream));
  std::printf("after three runs %08x\n", digest(download(x, 64)));

  // The kernel is added first, and runs last.
  CHECK(cudaGraphCreate(&graph, 0));
  int factor = 5, term = 2;
  void* arguments[] = {&x, &factor, &term};
  const cudaKernelNodeParams kernel{reinterpret_cast<void*>(step), 1, 64, 0, arguments};
  const cudaMemsetParams fill{x, 0, 7, sizeof(int), 64, 1};
  cudaGraphNode_t computes, fills;
  CHECK(cudaGraphAddKernelNode(&computes, graph, nullptr, 0, &kernel));
  CHECK(cudaGraphAddMemsetNode(&fills, graph, nullptr, 0, &fill));
  CHECK(cudaGraphAddDependencies(graph, &fills, &computes, nullptr, 1));
  CHECK(cudaGraphInstantiate(&executable, graph));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaGraphLaunch(executable, main_stream));
  std::printf("%d\n", download(x, 64)[63]);
}
