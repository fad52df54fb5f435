// `attention`, and the primitive that it and its gradients are made of.
#include "graph/attention.h"

#include <algorithm>
#include <cmath>

#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "graph/functions/sections.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

constexpr int kRank = 5;

Value scale_of(const Call& call, int position, Value query) {
  const DType dtype = compute_dtype(query.dtype());
  if (!call[position].is_none()) {
    const Value scale = call.tensor(position, dtype);
    if (scale.rank() != 0) call.reject(position, "one number");
    return scale;
  }
  const Expr size = query.shape().back();
  if (size.constant())
    return constant(call.builder(),
                    Literal::of_real(dtype, 1 / std::sqrt(static_cast<double>(*size.constant()))));
  return cast(1.0 / unary(Op::Sqrt, size_value(call.builder(), size, DType::F64)), dtype);
}

Value constant_of(const Call& call, DType dtype, double number) {
  return constant(call.builder(),
                  dtype == DType::Bool ? Literal::of_integer(dtype, 1) : Literal::of_real(dtype, number));
}

/// `wanted` may have a 1 for any extent only if the tensor is to broadcast.
void check_shape(std::string_view name, Value x, const Shape& wanted, bool broadcasts = false) {
  const auto refuse = [&] {
    fail("the {} must {} {}, but is {}", name, broadcasts ? "broadcast to" : "be", x.builder->spell(wanted),
         x.builder->spell(x.shape()));
  };
  if (x.rank() > std::ssize(wanted) || (!broadcasts && x.rank() < std::ssize(wanted))) refuse();
  for (int back = 1; back <= x.rank(); ++back) {
    if (broadcasts && x.shape().end()[-back] == 1) continue;
    try {
      unify_extents(*x.builder, x.shape().end()[-back], wanted.end()[-back], x.rank() - back);
    } catch (const Error&) {
      refuse();
    }
  }
}

/// Checks the first three arguments' dtypes, and that they have so many axes or more.
std::vector<Value> read_tensors(const Call& call, int first, int least_rank) {
  std::vector<Value> tensors;
  for (int i = first; i < first + 3; ++i) {
    const Value x = tensors.emplace_back(call.tensor(i));
    if (!is_float(x.dtype()) || size_of(x.dtype()) == 1)
      call.reject(i, "a tensor of floats of 16 bits or more");
    if (x.dtype() != tensors[0].dtype()) call.reject(i, "of the dtype of the queries");
    if (x.rank() < least_rank || x.rank() != tensors[0].rank())
      fail("the queries, keys and values need equally many axes, and at least {}", least_rank);
  }
  return tensors;
}

Argument run_pass(const Call& call) {
  const std::string_view word =
      call.word(0, {kAttentionPasses[0], kAttentionPasses[1], kAttentionPasses[2], kAttentionPasses[3]});
  const auto pass = static_cast<AttentionPass>(std::ranges::find(kAttentionPasses, word) - kAttentionPasses);
  std::vector<Value> operands = read_tensors(call, 1, kRank);
  const Shape q = operands[kQuery].shape();
  if (q.size() != kRank) call.reject(1, "a tensor of 5 axes");
  const Expr keys = operands[kKey].shape()[3];
  const Expr depth = operands[kValue].shape()[4];
  check_shape("key", operands[kKey], {q[0], q[1], 1, keys, q[4]});
  check_shape("value", operands[kValue], {q[0], q[1], 1, keys, depth});
  operands.push_back(scale_of(call, 1 + kScale, operands[kQuery]));

  const DType wide = compute_dtype(operands[kQuery].dtype());
  operands.push_back(call.tensor(1 + kCap, wide));
  if (call.builder()[operands[kCap].id].op != Op::Constant || operands[kCap].rank() != 0)
    call.reject(1 + kCap, "a constant");
  const auto add = [&](std::string_view name, DType dtype, double neutral, const Expr& last,
                       bool is_optional) {
    const int position = 1 + static_cast<int>(operands.size());
    if (is_optional && call[position].is_none()) return operands.push_back(constant_of(call, dtype, neutral));
    check_shape(name, operands.emplace_back(call.tensor(position, dtype)), {q[0], q[1], q[2], q[3], last},
                is_optional);
  };
  add("mask", DType::Bool, 1, keys, true);
  add("bias", wide, 0, keys, true);
  add("keep", wide, 1, keys, true);
  const bool is_forward = pass == AttentionPass::Forward;
  add("gradient", operands[kQuery].dtype(), 0, depth, is_forward);
  add("log_sum", wide, 0, 1, is_forward);
  add("delta", wide, 0, 1, is_forward);
  const std::vector<Value> results = attention(pass, operands, call.flag(2 + kDelta));
  return results.size() == 1 ? Argument(results[0]) : Argument::list({results.begin(), results.end()});
}

Argument attend(const Call& call) {
  std::vector<Value> operands = read_tensors(call, 0, 2);
  const Shape query = operands[kQuery].shape();
  const Shape key = operands[kKey].shape();
  const int rank = static_cast<int>(query.size());
  const int batch_axes = std::max(rank - 3, 0);
  const Expr heads = rank > 2 ? query[batch_axes] : 1;
  const Expr key_heads = rank > 2 ? key[batch_axes] : 1;
  const Expr group = exact_div(heads, key_heads).value_or(floor_div(heads, key_heads));
  call.builder().require(group * key_heads, Requirement::Relation::Equal, heads,
                         "the key heads must divide the query heads");

  Shape wanted = query;
  if (rank > 2) wanted[batch_axes] = key_heads;
  wanted.end()[-2] = key.end()[-2];
  check_shape("key", operands[kKey], wanted);
  wanted.back() = operands[kValue].shape().back();
  check_shape("value", operands[kValue], wanted);
  Shape result = query;
  result.back() = wanted.back();

  const Expr batch = product(std::span(query).first(batch_axes));
  for (const int i : {kQuery, kKey, kValue}) {
    const Shape& shape = operands[i].shape();
    operands[i] =
        reshape(operands[i], {batch, key_heads, i == kQuery ? group : 1, shape.end()[-2], shape.back()});
  }
  operands.push_back(scale_of(call, 5, operands[kQuery]));
  const DType wide = compute_dtype(operands[kQuery].dtype());
  for (const auto& [dtype, neutral] : {std::pair(wide, 0),
                                       {DType::Bool, 1},
                                       {wide, 0},
                                       {wide, 1},
                                       {operands[kQuery].dtype(), 0},
                                       {wide, 0},
                                       {wide, 0}})
    operands.push_back(constant_of(call, dtype, neutral));

  if (!call[3].is_none()) {
    Value mask = call.tensor(3);
    if (mask.dtype() != DType::Bool && !is_float(mask.dtype())) call.reject(3, "a tensor of bools or floats");
    Shape scores = query;
    scores.back() = key.end()[-2];
    check_shape("mask", mask, scores, true);
    Shape shape = unsqueeze(mask, 0, rank - mask.rank()).shape();
    const bool has_batch = product(std::span(shape).first(batch_axes)) != 1;
    const bool has_heads = rank > 2 && shape[batch_axes] != 1;
    if (has_batch) std::copy_n(query.begin(), batch_axes, shape.begin());
    mask = reshape(expand(mask, shape), {has_batch ? batch : 1, has_heads ? key_heads : 1,
                                         has_heads ? group : 1, shape.end()[-2], shape.back()});
    const bool is_bias = mask.dtype() != DType::Bool;
    operands[is_bias ? kBias : kMask] = is_bias ? cast(mask, wide) : mask;
  }
  return reshape(attention(AttentionPass::Forward, operands, call.flag(4)).front(), result);
}

}  // namespace

std::vector<Function> attention_functions() {
  return {{"attention", "q k v mask=None causal=false scale=None", attend},
          {"attention_pass",
           "kind: q k v scale=None cap=0 mask=None bias=None keep=None gradient=None log_sum=None delta=None "
           "causal=false",
           run_pass}};
}

}  // namespace surefuse::graph
