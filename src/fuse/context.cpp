#include "fuse/context.h"

#include <algorithm>
#include <numeric>

#include "support/format.h"

namespace surefuse::fuse {

Expr Buffer::offset(const Index& index) const {
  Expr sum;
  for (std::size_t i = 0; i < index.size(); ++i) sum = sum + index[i] * strides[i];
  return sum;
}

Context::Context(const plan::Plan& plan, const Call& call, const Options& options)
    : plan_(plan),
      options_(options),
      timeline_(plan.program, call),
      values_(call.symbols),
      names_(plan.program.nodes.size()),
      input_numbers_(plan.program.nodes.size(), -1),
      output_numbers_(plan.program.nodes.size()) {
  const graph::Program& program = plan.program;
  for (std::size_t i = 0; i < program.symbols.size(); ++i)
    symbols_.push_back({program.symbols[i], values_[i], program.is_machine_made()});
  for (const graph::Node& node : program.nodes) elements_.push_back(value_of(graph::product(node.shape)));
  for (const auto& [name, value] : program.names) names_[value].push_back(name);
  for (int i = 0; i < std::ssize(program.inputs); ++i) {
    inputs_.push_back(buffer_for(program.inputs[i], {Storage::Kind::Input, i}, call.inputs[i]));
    input_numbers_[program.inputs[i].value] = i;
  }
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    outputs_.push_back(buffer_for(program.outputs[i], {Storage::Kind::Output, i}, call.outputs[i]));
    output_numbers_[program.outputs[i].value].push_back(i);
  }
}

Buffer Context::buffer_for(const graph::NamedValue& tensor, Storage storage, const Layout& layout) {
  const graph::Node& node = (*this)[tensor.value];
  const bool by_value = node.op == graph::Op::Scalar && storage.kind == Storage::Kind::Input;
  Buffer buffer{{tensor.name, node.dtype, storage, bytes(tensor.value), by_value, by_value || layout.aligned},
                std::vector<Expr>(node.shape.size())};

  buffer.argument.is_anonymous = graph::is_anonymous(tensor.name);

  std::vector<int> inner_first(node.shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::stable_sort(inner_first.begin(), inner_first.end(),
                   [&](int a, int b) { return std::abs(layout.strides[a]) < std::abs(layout.strides[b]); });

  // A stride that follows from the dimensions inside it is written so, which lets those dimensions merge.
  Expr dense = 1;
  for (const int dimension : inner_first) {
    const std::int64_t stride = layout.strides[dimension];
    if (stride == 0 || value_of(node.shape[dimension]) <= 1) continue;
    Expr magnitude = dense;
    if (std::abs(stride) != value_of(dense)) {
      magnitude = Expr::symbol(std::ssize(symbols_));
      symbols_.push_back({formatted("{}{}{}", tensor.name, kStrideSuffix, dimension), std::abs(stride)});
      values_.push_back(std::abs(stride));
    }
    buffer.strides[dimension] = stride < 0 ? -magnitude : magnitude;
    dense = magnitude * node.shape[dimension];
  }
  buffer.argument.fills_vectors = !by_value && fills_vectors(node, layout);
  return buffer;
}

bool Context::fills_vectors(const graph::Node& tensor, const Layout& layout) const {
  std::int64_t span = 1;
  for (std::size_t i = 0; i < tensor.shape.size(); ++i) {
    if (layout.strides[i] < 0) return false;
    span += layout.strides[i] * (value_of(tensor.shape[i]) - 1);
  }
  return layout.aligned && span * size_of(tensor.dtype) % kVectorBytes == 0;
}

std::string Context::mention(ValueId value) const {
  if (!names_[value].empty()) return formatted("'{}'", names_[value].front());
  const graph::Node& node = (*this)[value];
  return formatted("the result of {}",
                   graph::name_of(node.op == graph::Op::Result ? (*this)[node.operands[0]].op : node.op));
}

bool Context::equal(const Expr& a, const Expr& b) const {
  return options_.uses_sizes ? value_of(a) == value_of(b) : a == b;
}

std::optional<Expr> Context::quotient(const Expr& a, const Expr& b) const {
  if (auto exact = graph::exact_div(a, b)) return exact;
  if (!options_.uses_sizes || value_of(a) % value_of(b) != 0) return std::nullopt;
  return graph::floor_div(a, b);
}

Expr flatten(const Index& index, const graph::Shape& shape) {
  Expr flat;
  for (std::size_t i = 0; i < index.size(); ++i) flat = flat * shape[i] + index[i];
  return flat;
}

std::vector<Expr> dense_strides(const graph::Shape& shape, const std::vector<int>& order) {
  std::vector<Expr> strides(shape.size());
  Expr stride = 1;
  for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
    strides[*dimension] = stride;
    stride = stride * shape[*dimension];
  }
  return strides;
}

}  // namespace surefuse::fuse
