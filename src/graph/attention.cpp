#include "graph/attention.h"

#include <cmath>

#include "graph/functions.h"
#include "graph/functions/formulas.h"
#include "graph/functions/promotion.h"
#include "support/format.h"

namespace surefuse::graph {
namespace {

constexpr int kGroupAxis = 2;
constexpr int kKeyAxis = 4;

class Composer {
 public:
  Composer(const Program& program, const Node& attention)
      : attention_(attention), is_capped_(program[attention.operands[kCap]].literal.real() != 0) {
    for (const std::string& symbol : program.symbols) builder_.symbol(symbol);
    for (const ValueId id : attention.operands) {
      // The prefix keeps clear of the symbols' names.
      const std::string name = formatted("_attention_operand{}", operands_.size());
      operands_.push_back({&builder_, builder_.input(name, program[id].dtype, program[id].shape)});
    }
  }

  Program run() {
    const std::vector<Value> results = pass_of(attention_) == AttentionPass::Forward ? forward() : backward();
    for (std::size_t i = 0; i < results.size(); ++i)
      builder_.output(formatted("_attention_result{}", i), results[i].id);
    return builder_.finish();
  }

 private:
  Value wide(int operand) const { return cast(operands_[operand], compute_dtype(dtype())); }
  DType dtype() const { return attention_.dtype; }
  static Value transposed(Value x) { return permute(x, {0, 1, 2, 4, 3}); }

  Value product(Value a, Value b) {
    const Argument result = Argument::Word{std::string(name_of(compute_dtype(dtype())))};
    const bool is_rough = a.dtype() != dtype();
    return to_tensor(
        builder_, call(builder_, "matmul", std::vector<Argument>{a, b, result, Argument::boolean(is_rough)}));
  }

  Value scaled_products() {
    const Value scaled = product(operands_[kQuery], transposed(operands_[kKey])) * operands_[kScale];
    return is_capped_ ? unary(Op::Tanh, scaled) : scaled;
  }

  Value scores(Value products) {
    Value visible = operands_[kMask];
    if (attention_.axes[1] != 0) {
      const Value keys = iota(builder_, products.shape()[kKeyAxis]);
      const Value queries = unsqueeze(iota(builder_, products.shape()[kKeyAxis - 1]), 1);
      visible = binary(Op::And, visible, binary(Op::LessEqual, keys, queries));
    }
    const Value biased = (is_capped_ ? products * operands_[kCap] : products) + operands_[kBias];
    return where(visible, biased, constant_like(biased, -HUGE_VAL));
  }

  /// Zero in place of `number`.
  static Value zero_at(Value test, double number, Value x) {
    const Value is_met = binary(Op::Equal, test, number);
    return where(is_met, constant_like(x, 0), x);
  }

  std::vector<Value> forward() {
    const Value all = scores(scaled_products());
    const Value peak = reduce(Op::Max, all, {kKeyAxis}, true);
    const Value shift = zero_at(peak, -HUGE_VAL, peak);
    const Value weights = unary(Op::Exp, all - shift);
    const Value total = reduce(Op::Sum, weights, {kKeyAxis}, true);
    const Value kept = weights * operands_[kKeep];
    const Value mixed = product(kept, wide(kValue)) / total;
    const Value result = cast(zero_at(total, 0, mixed), dtype());
    return {result, shift + unary(Op::Log, total)};
  }

  std::vector<Value> backward() {
    const Value products = scaled_products();
    const Value all = scores(products);
    const Value weights = zero_at(all, -HUGE_VAL, unary(Op::Exp, all - operands_[kLogSum]));
    const Value of_weights = product(operands_[kGradient], transposed(operands_[kValue])) * operands_[kKeep];
    const Value of_scores = weights * (of_weights - operands_[kDelta]);
    if (pass_of(attention_) == AttentionPass::ScoreGradient) return {of_scores};
    const Value of_products = is_capped_ ? of_scores * (1.0 - products * products) : of_scores;
    const Value factor = is_capped_ ? operands_[kScale] * operands_[kCap] : operands_[kScale];
    if (pass_of(attention_) == AttentionPass::QueryGradient)
      return {cast(product(of_products, wide(kKey)) * factor, dtype())};

    const auto over_queries = [&](Value factors, int operand) {
      const Value left = transposed(factors);
      return reduce(Op::Sum, product(left, wide(operand)), {kGroupAxis}, true);
    };
    const Value of_keys = cast(over_queries(of_products, kQuery) * factor, dtype());
    return {of_keys, cast(over_queries(weights * operands_[kKeep], kGradient), dtype())};
  }

  const Node& attention_;
  const bool is_capped_;
  Builder builder_{"attention"};
  std::vector<Value> operands_;
};

}  // namespace

std::vector<Value> attention(AttentionPass pass, const std::vector<Value>& operands, bool is_causal) {
  Builder& builder = *operands[kQuery].builder;
  const DType dtype = operands[kQuery].dtype();
  std::vector<std::pair<DType, Shape>> results{
      {dtype, operands[pass == AttentionPass::KeyGradient ? kKey : kQuery].shape()}};
  if (pass == AttentionPass::KeyGradient) results.emplace_back(dtype, operands[kValue].shape());
  if (pass == AttentionPass::ScoreGradient) {
    results[0].first = compute_dtype(dtype);
    results[0].second.back() = operands[kKey].shape()[kKeyAxis - 1];
  }
  if (pass == AttentionPass::Forward) {
    results.emplace_back(compute_dtype(dtype), operands[kQuery].shape());
    results[0].second.back() = operands[kValue].shape().back();
    results[1].second.back() = 1;
  }

  Node node{Op::Attention, dtype, results[0].second, {}, {static_cast<int>(pass), is_causal ? 1 : 0}};
  for (const Value& operand : operands) node.operands.push_back(operand.id);
  const ValueId all = builder.add(std::move(node));
  std::vector<Value> values;
  for (auto& [result_dtype, shape] : results) {
    const int number = static_cast<int>(values.size());
    values.push_back({&builder, builder.add({Op::Result, result_dtype, std::move(shape), {all}, {number}})});
  }
  return values;
}

Program compose_attention(const Program& program, const Node& attention) {
  return Composer(program, attention).run();
}

}  // namespace surefuse::graph
