__global__ void scaled_add_relu(const float* x, const float* y, float a, float* z, int n) {
  const int first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  const auto result = [a](float x, float y) { return fmaxf(a * x + y, 0); };
  if (first + 4 <= n) {
    const float4 u = *reinterpret_cast<const float4*>(x + first);
    const float4 v = *reinterpret_cast<const float4*>(y + first);
    *reinterpret_cast<float4*>(z + first) =
        make_float4(result(u.x, v.x), result(u.y, v.y), result(u.z, v.z), result(u.w, v.w));
  } else {
    for (int i = first; i < n; ++i) z[i] = result(x[i], y[i]);
  }
}
