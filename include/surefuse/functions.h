// Functions on the tensors of builder.h. Each is the `.fuse` function of its name, which the manual
// describes; `call` reaches those that are not declared here.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "surefuse/builder.h"

namespace surefuse {

using Keywords = std::vector<std::pair<std::string, Operand>>;

/// `call("leaky_relu", {x}, {{"slope", 0.2}})`
Tensor call(std::string_view function, const std::vector<Operand>& arguments, const Keywords& keywords = {});
/// For a function with any number of results.
std::vector<Tensor> call_all(std::string_view function, const std::vector<Operand>& arguments,
                             const Keywords& keywords = {});

Tensor copy(const Operand& x);
Tensor abs(const Operand& x);
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor round(const Operand& x);
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor log(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tanh(const Operand& x);
Tensor erf(const Operand& x);
Tensor relu(const Operand& x);
Tensor sigmoid(const Operand& x);
Tensor silu(const Operand& x);
Tensor gelu(const Operand& x, const char* approximate = "none");
Tensor pow(const Operand& base, const Operand& exponent);
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor where(const Operand& condition, const Operand& a, const Operand& b);
Tensor clamp(const Operand& x, const Operand& low, const Operand& high = {});

// `axes` is one axis or a list; without it, all are reduced.
Tensor sum(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor max(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor argmax(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Operand& axes = {}, bool keepdims = false);
/// The variance and the mean.
std::array<Tensor, 2> var_mean(const Tensor& x, const Operand& axes = {}, bool keepdims = false,
                               const Operand& correction = 1);
/// The mean, the sum of squared deviations from it, and the count.
std::array<Tensor, 3> welford(const Tensor& x, const Operand& axes = {}, bool keepdims = false);

Tensor cumsum(const Tensor& x, int axis);
Tensor cumprod(const Tensor& x, int axis);
Tensor cummax(const Tensor& x, int axis);
Tensor cummin(const Tensor& x, int axis);
Tensor logcumsumexp(const Tensor& x, int axis);

/// Both give the values and their indices.
std::array<Tensor, 2> sort(const Tensor& x, int axis = -1, bool descending = false);
std::array<Tensor, 2> topk(const Tensor& x, const Size& k, int axis = -1, bool largest = true);
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);

Tensor gather(const Tensor& x, int axis, const Tensor& index);
/// `reduce` may also be "sum", "prod", "max" or "min".
Tensor scatter(const Tensor& x, int axis, const Tensor& index, const Operand& source,
               const char* reduce = "none");
/// Takes a tensor of indices for each axis. No two elements may go to one place.
Tensor scatter_nd(const Tensor& x, const std::vector<Tensor>& indices, const Operand& source,
                  const Operand& mask = true);

Tensor softmax(const Tensor& x, const Operand& axes = -1);
Tensor layer_norm(const Tensor& x, const Operand& weight = {}, const Operand& bias = {},
                  const Operand& axes = -1, const Operand& eps = 1e-5);
Tensor rms_norm(const Tensor& x, const Operand& weight = {}, const Operand& axes = -1,
                const Operand& eps = 1e-6);
Tensor matmul(const Tensor& a, const Tensor& b);
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Operand& mask = {},
                 bool causal = false, const Operand& scale = {});

Tensor reshape(const Tensor& x, const std::vector<Size>& shape);
Tensor expand(const Tensor& x, const std::vector<Size>& shape);
Tensor permute(const Tensor& x, const std::vector<int>& axes);
Tensor transpose(const Tensor& x, int first = -2, int second = -1);
Tensor cat(const std::vector<Tensor>& tensors, int axis = 0);

}  // namespace surefuse
