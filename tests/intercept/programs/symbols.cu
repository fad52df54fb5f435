// Variables of the module, and pointers to data and to functions that outlive a launch.
#include "common.cuh"

struct Shape {
  __device__ virtual int area() const = 0;
  Shape* next;
};

struct Square : Shape {
  __device__ explicit Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
  int side;
};

struct Strip : Shape {
  __device__ explicit Strip(int length) : length(length) {}
  __device__ int area() const override { return 2 * length; }
  int length;
};

using Operation = int (*)(int);
__device__ __noinline__ int negate(int x) { return -x; }

__constant__ int sizes[4];
__device__ Shape* first;
__device__ int runs = 10;
__device__ int* runs_pointer = &runs;
__device__ Operation negation = negate;
__managed__ int total;

__global__ void build() {
  for (int size : sizes) {
    Shape* shape = size % 2 == 0 ? static_cast<Shape*>(new Square(size)) : new Strip(size);
    shape->next = first;
    first = shape;
  }
  ++*runs_pointer;
}

__global__ void consume(Operation operation) {
  while (Shape* shape = first) {
    total += operation(shape->area());
    first = shape->next;
    free(shape);
  }
  ++runs;
}

int main() {
  const int given[] = {2, 3, 4, 5};
  CHECK(cudaMemcpyToSymbol(sizes, given, sizeof given));
  CHECK(cudaMemcpyToSymbol(sizes, given, sizeof(int), 3 * sizeof(int)));
  Operation operation;
  CHECK(cudaMemcpyFromSymbol(&operation, negation, sizeof operation));
  total = 1000;
  build<<<1, 1>>>();
  consume<<<1, 1>>>(operation);
  void* address;
  size_t size;
  CHECK(cudaGetSymbolAddress(&address, runs));
  CHECK(cudaGetSymbolSize(&size, sizes));
  CHECK(cudaDeviceSynchronize());
  std::printf("total %d, runs %d, size %zu\n", total, download(static_cast<int*>(address), 1)[0], size);
}
