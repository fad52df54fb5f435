// Causal attention with heads of 32 elements, in one pass and without storing the scores. A warp takes a
// query, and a lane takes one element of the head. The running maximum of the last exercise now rescales
// the weighted sum of values too.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim T=24 --tile T=1 --block 32

#include <cfloat>

constexpr int kHead = 32;

__global__ void attention(const float* q, const float* k, const float* v, float* z, int t) {
  const int query = blockIdx.x;
  const int lane = threadIdx.x;
  // For each key up to the query's own: its score, then the new maximum, sum and weighted sum.
}
