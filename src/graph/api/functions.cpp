#include "surefuse/functions.h"

#include "graph/api/draft.h"
#include "graph/functions/promotion.h"
#include "support/error.h"

namespace surefuse {

std::vector<Tensor> call_all(std::string_view function, const std::vector<Operand>& arguments,
                             const Keywords& keywords) {
  using graph::Draft;
  const Operand result = Draft::call(function, arguments, keywords);
  const std::shared_ptr<Draft>& draft = Draft::of(result);
  if (!draft) fail("{} gives a size here, not a tensor", function);
  const graph::Argument& whole = Draft::argument_of(result);
  std::vector<Tensor> tensors;
  for (const graph::Argument& item :
       whole.items() != nullptr ? std::span(*whole.items()) : std::span(&whole, 1)) {
    const graph::Value value = item.as<double>() != nullptr ? convert(draft->builder, item, DType::F64)
                                                            : to_tensor(draft->builder, item);
    tensors.push_back(Draft::wrap<Tensor>(draft, graph::Argument::Tensor{value, is_weak(item)}));
  }
  return tensors;
}

Tensor call(std::string_view function, const std::vector<Operand>& arguments, const Keywords& keywords) {
  const std::vector<Tensor> results = call_all(function, arguments, keywords);
  if (results.size() != 1) fail("{} gives {} results: use call_all", function, results.size());
  return results.front();
}

Tensor operator+(const Operand& a, const Operand& b) { return call("add", {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return call("sub", {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return call("mul", {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return call("div", {a, b}); }
Tensor operator%(const Operand& a, const Operand& b) { return call("remainder", {a, b}); }
Tensor operator&(const Operand& a, const Operand& b) { return call("and", {a, b}); }
Tensor operator|(const Operand& a, const Operand& b) { return call("or", {a, b}); }
Tensor operator^(const Operand& a, const Operand& b) { return call("xor", {a, b}); }
Tensor operator<<(const Operand& a, const Operand& b) { return call("shift_left", {a, b}); }
Tensor operator>>(const Operand& a, const Operand& b) { return call("shift_right", {a, b}); }
Tensor operator==(const Operand& a, const Operand& b) { return call("equal", {a, b}); }
Tensor operator!=(const Operand& a, const Operand& b) { return call("not_equal", {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return call("less", {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) { return call("less_equal", {a, b}); }
Tensor operator>(const Operand& a, const Operand& b) { return call("greater", {a, b}); }
Tensor operator>=(const Operand& a, const Operand& b) { return call("greater_equal", {a, b}); }
Tensor operator-(const Operand& x) { return call("neg", {x}); }
Tensor operator~(const Operand& x) { return call("not", {x}); }

Tensor copy(const Operand& x) { return call("copy", {x}); }
Tensor abs(const Operand& x) { return call("abs", {x}); }
Tensor floor(const Operand& x) { return call("floor", {x}); }
Tensor ceil(const Operand& x) { return call("ceil", {x}); }
Tensor round(const Operand& x) { return call("round", {x}); }
Tensor sqrt(const Operand& x) { return call("sqrt", {x}); }
Tensor rsqrt(const Operand& x) { return call("rsqrt", {x}); }
Tensor exp(const Operand& x) { return call("exp", {x}); }
Tensor log(const Operand& x) { return call("log", {x}); }
Tensor sin(const Operand& x) { return call("sin", {x}); }
Tensor cos(const Operand& x) { return call("cos", {x}); }
Tensor tanh(const Operand& x) { return call("tanh", {x}); }
Tensor erf(const Operand& x) { return call("erf", {x}); }
Tensor relu(const Operand& x) { return call("relu", {x}); }
Tensor sigmoid(const Operand& x) { return call("sigmoid", {x}); }
Tensor silu(const Operand& x) { return call("silu", {x}); }
Tensor gelu(const Operand& x, const char* approximate) { return call("gelu", {x, approximate}); }
Tensor pow(const Operand& base, const Operand& exponent) { return call("pow", {base, exponent}); }
Tensor floor_divide(const Operand& a, const Operand& b) { return call("floor_divide", {a, b}); }
Tensor maximum(const Operand& a, const Operand& b) { return call("maximum", {a, b}); }
Tensor minimum(const Operand& a, const Operand& b) { return call("minimum", {a, b}); }
Tensor where(const Operand& condition, const Operand& a, const Operand& b) {
  return call("where", {condition, a, b});
}
Tensor clamp(const Operand& x, const Operand& low, const Operand& high) {
  return call("clamp", {x, low, high});
}

Tensor sum(const Tensor& x, const Operand& axes, bool keepdims) { return call("sum", {x, axes, keepdims}); }
Tensor prod(const Tensor& x, const Operand& axes, bool keepdims) { return call("prod", {x, axes, keepdims}); }
Tensor mean(const Tensor& x, const Operand& axes, bool keepdims) { return call("mean", {x, axes, keepdims}); }
Tensor max(const Tensor& x, const Operand& axes, bool keepdims) { return call("max", {x, axes, keepdims}); }
Tensor min(const Tensor& x, const Operand& axes, bool keepdims) { return call("min", {x, axes, keepdims}); }
Tensor argmax(const Tensor& x, const Operand& axes, bool keepdims) {
  return call("argmax", {x, axes, keepdims});
}
Tensor argmin(const Tensor& x, const Operand& axes, bool keepdims) {
  return call("argmin", {x, axes, keepdims});
}
Tensor any(const Tensor& x, const Operand& axes, bool keepdims) { return call("any", {x, axes, keepdims}); }
Tensor all(const Tensor& x, const Operand& axes, bool keepdims) { return call("all", {x, axes, keepdims}); }

std::array<Tensor, 2> var_mean(const Tensor& x, const Operand& axes, bool keepdims,
                               const Operand& correction) {
  const std::vector<Tensor> results = call_all("var_mean", {x, axes, keepdims, correction});
  return {results[0], results[1]};
}

std::array<Tensor, 3> welford(const Tensor& x, const Operand& axes, bool keepdims) {
  const std::vector<Tensor> results = call_all("welford", {x, axes, keepdims});
  return {results[0], results[1], results[2]};
}

Tensor cumsum(const Tensor& x, int axis) { return call("cumsum", {x, axis}); }
Tensor cumprod(const Tensor& x, int axis) { return call("cumprod", {x, axis}); }
Tensor cummax(const Tensor& x, int axis) { return call("cummax", {x, axis}); }
Tensor cummin(const Tensor& x, int axis) { return call("cummin", {x, axis}); }
Tensor logcumsumexp(const Tensor& x, int axis) { return call("logcumsumexp", {x, axis}); }

std::array<Tensor, 2> sort(const Tensor& x, int axis, bool descending) {
  const std::vector<Tensor> results = call_all("sort", {x, axis, descending});
  return {results[0], results[1]};
}

std::array<Tensor, 2> topk(const Tensor& x, const Size& k, int axis, bool largest) {
  const std::vector<Tensor> results = call_all("topk", {x, k, axis, largest});
  return {results[0], results[1]};
}

Tensor argsort(const Tensor& x, int axis, bool descending) { return call("argsort", {x, axis, descending}); }

Tensor gather(const Tensor& x, int axis, const Tensor& index) { return call("gather", {x, axis, index}); }
Tensor scatter(const Tensor& x, int axis, const Tensor& index, const Operand& source, const char* reduce) {
  return call("scatter", {x, axis, index, source, reduce});
}
Tensor scatter_nd(const Tensor& x, const std::vector<Tensor>& indices, const Operand& source,
                  const Operand& mask) {
  return call("scatter_nd", {x, indices, source, mask});
}

Tensor softmax(const Tensor& x, const Operand& axes) { return call("softmax", {x, axes}); }
Tensor layer_norm(const Tensor& x, const Operand& weight, const Operand& bias, const Operand& axes,
                  const Operand& eps) {
  return call("layer_norm", {x, weight, bias, axes, eps});
}
Tensor rms_norm(const Tensor& x, const Operand& weight, const Operand& axes, const Operand& eps) {
  return call("rms_norm", {x, weight, axes, eps});
}
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Operand& mask, bool causal,
                 const Operand& scale) {
  return call("attention", {q, k, v, mask, causal, scale});
}
Tensor matmul(const Tensor& a, const Tensor& b) { return call("matmul", {a, b}); }

Tensor reshape(const Tensor& x, const std::vector<Size>& shape) { return call("reshape", {x, shape}); }
Tensor expand(const Tensor& x, const std::vector<Size>& shape) { return call("expand", {x, shape}); }
Tensor permute(const Tensor& x, const std::vector<int>& axes) { return call("permute", {x, axes}); }
Tensor transpose(const Tensor& x, int first, int second) { return call("transpose", {x, first, second}); }
Tensor cat(const std::vector<Tensor>& tensors, int axis) { return call("cat", {tensors, axis}); }

}  // namespace surefuse
