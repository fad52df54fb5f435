// Sound kernels, each with a mistake that PLANTED turns on. A block takes a row of x[M, N].
// clang-format off
#include <cuda_bf16.h>

#define OR_WRONGLY(right, wrong) (PLANTED ? (wrong) : (right))

using bf16 = __nv_bfloat16;

#define MAP(name, T, expression)                                         \
  extern "C" __global__ void name(const T* x, T* y, int, int n) {        \
    for (int i = threadIdx.x; i < n; i += blockDim.x) {                  \
      const float v = x[blockIdx.x * n + i];                             \
      y[blockIdx.x * n + i] = expression;                                \
    }                                                                    \
  }

__device__ float inner(float v) { return 0.79788456f * (v + 0.044715f * v * v * v); }
__device__ float clamp(float v, float low, float high) { return fminf(fmaxf(v, low), high); }

MAP(gelu_without_tanh, bf16, 0.5f * v * (1 + OR_WRONGLY(tanhf(inner(v)), inner(v))))
MAP(gelu_without_cube, float, 0.5f * v * (1 + tanhf(OR_WRONGLY(inner(v), 0.79788456f * v))))
MAP(no_clamp, float, OR_WRONGLY(clamp(v, -1, 1), v))
MAP(relu6_without_top, bf16, OR_WRONGLY(clamp(v, 0, 6), fmaxf(v, 0)))
MAP(hardswish_without_floor, float, v * fminf(OR_WRONGLY(fmaxf(v + 3, 0), v + 3), 6) / 6)
MAP(sigmoid_that_overflows, float, OR_WRONGLY(1 / (1 + expf(-v)), expf(v) / (1 + expf(v))))
MAP(softplus_that_overflows, float, OR_WRONGLY(v > 20 ? v : log1pf(expf(v)), log1pf(expf(v))))
MAP(tanh_that_overflows, float, OR_WRONGLY(tanhf(v), (1 - expf(-2 * v)) / (1 + expf(-2 * v))))
MAP(silu_by_a_line, bf16, v * OR_WRONGLY(1 / (1 + expf(-v)), 0.5f + v / 4))
MAP(no_soft_cap, float, OR_WRONGLY(30 * tanhf(v / 30), v))
MAP(huber_that_stays_square, float, OR_WRONGLY(fabsf(v) > 1, false) ? fabsf(v) - 0.5f : v * v / 2)
MAP(step_at_zero, float, OR_WRONGLY(v > 0, v >= 0) ? 1 : 0)

// Each thread goes over the whole row in order, which rounds as badly as any kernel does.
#define ROW(name, In, Out) extern "C" __global__ void name(const In* all, Out* y, int, int n)
#define EACH(statement)                         \
  for (int i = 0; i < n; ++i) {                 \
    const float v = all[blockIdx.x * n + i];    \
    statement;                                  \
  }
#define STORE_EACH(expression)                          \
  for (int i = threadIdx.x; i < n; i += blockDim.x) {   \
    const float v = all[blockIdx.x * n + i];            \
    y[blockIdx.x * n + i] = expression;                 \
  }

ROW(softmax_without_maximum, bf16, bf16) {
  float top = -INFINITY, sum = 0;
  EACH(top = OR_WRONGLY(fmaxf(top, v), 0));
  EACH(sum += expf(v - top));
  STORE_EACH(expf(v - top) / sum);
}

ROW(softmax_from_zero, float, float) {
  float top = OR_WRONGLY(-INFINITY, 0), sum = 0;
  EACH(top = fmaxf(top, v));
  EACH(sum += expf(v - top));
  STORE_EACH(expf(v - top) / sum);
}

ROW(logsumexp_without_maximum, float, float) {
  float top = -INFINITY, sum = 0;
  EACH(top = OR_WRONGLY(fmaxf(top, v), 0));
  EACH(sum += expf(v - top));
  y[blockIdx.x] = top + logf(sum);
}

ROW(maximum_from_zero, float, float) {
  float top = OR_WRONGLY(-INFINITY, 0);
  EACH(top = fmaxf(top, v));
  y[blockIdx.x] = top;
}

ROW(minimum_from_a_hundred, float, float) {
  float least = OR_WRONGLY(INFINITY, 100);
  EACH(least = fminf(least, v));
  y[blockIdx.x] = least;
}

ROW(argmax_of_the_last, float, long long) {
  float top = -INFINITY;
  int place = 0;
  EACH(if (OR_WRONGLY(v > top, v >= top)) (top = v, place = i));
  y[blockIdx.x] = place;
}

ROW(norm_in_one_pass, float, float) {
  float sum = 0, squares = 0;
  EACH(sum += v);
  const float mean = sum * (1.0f / n);
  EACH(squares += OR_WRONGLY((v - mean) * (v - mean), v * v));
  const float scale = rsqrtf(squares / n - OR_WRONGLY(0, mean * mean) + 1e-5f);
  STORE_EACH((v - mean) * scale);
}

ROW(norm_without_epsilon, bf16, bf16) {
  float sum = 0, squares = 0;
  EACH(sum += v);
  EACH(squares += (v - sum / n) * (v - sum / n));
  STORE_EACH((v - sum / n) * rsqrtf(squares / n + OR_WRONGLY(1e-5f, 0)));
}

ROW(rms_with_epsilon_outside, float, float) {
  float squares = 0;
  EACH(squares += v * v);
  STORE_EACH(v / OR_WRONGLY(sqrtf(squares / n + 1e-6f), sqrtf(squares / n) + 1e-6f));
}

ROW(variance_without_mean, bf16, bf16) {
  float sum = 0, squares = 0;
  EACH(sum += OR_WRONGLY(v, 0));
  EACH(squares += (v - sum / n) * (v - sum / n));
  y[blockIdx.x] = squares / n;
}
