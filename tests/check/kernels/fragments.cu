// z = a * transpose(b) + c on tensor cores, for matrices of kSize by kSize and one warp.
#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

constexpr int kSize = 32;

template <int kM, int kN, int kK, class Element, class Stored, class Sum>
__device__ void multiply(const Stored* a, const Stored* b, const Sum* c, Sum* z) {
  fragment<matrix_a, kM, kN, kK, Element, row_major> left;
  fragment<matrix_b, kM, kN, kK, Element, col_major> right;
  fragment<accumulator, kM, kN, kK, Sum> sums;
  for (int row = 0; row < kSize; row += kM) {
    for (int column = 0; column < kSize; column += kN) {
      load_matrix_sync(sums, c + row * kSize + column, kSize, mem_row_major);
      for (int k = 0; k < kSize; k += kK) {
        load_matrix_sync(left, a + row * kSize + k, kSize);
        load_matrix_sync(right, b + column * kSize + k, kSize);
        mma_sync(sums, left, right, sums);
      }
      store_matrix_sync(z + row * kSize + column, sums, kSize, mem_row_major);
    }
  }
}

#define KERNEL(name, Stored, Sum, ...)                                           \
  __global__ void name(const Stored* a, const Stored* b, const Sum* c, Sum* z) { \
    multiply<__VA_ARGS__>(a, b, c, z);                                           \
  }

KERNEL(square, half, float, 16, 16, 16, half)
KERNEL(tall, half, float, 32, 8, 16, half)
KERNEL(wide, half, float, 8, 32, 16, half)
KERNEL(all_f16, half, half, 16, 16, 16, half)
KERNEL(of_bf16, nv_bfloat16, float, 32, 8, 16, nv_bfloat16)
KERNEL(of_tf32, float, float, 16, 16, 8, precision::tf32)
KERNEL(of_f64, double, double, 8, 8, 4, double)
KERNEL(of_i8, signed char, int, 16, 16, 16, signed char)
