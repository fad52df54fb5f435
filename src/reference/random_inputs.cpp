#include "reference/random_inputs.h"

#include <algorithm>
#include <limits>

#include "graph/binding.h"
#include "reference/cell.h"
#include "reference/parallel.h"
#include "support/hash.h"
#include "support/integers.h"

namespace surefuse::reference {
namespace {

using graph::Op;
using graph::ValueId;

constexpr std::int64_t kNoIndex = std::numeric_limits<std::int64_t>::max();

/// What an operand must stay below for the node to stay below `limit`, as far as constants tell.
std::int64_t operand_limit(const graph::Program& program, const graph::Node& node, std::int64_t limit) {
  for (const ValueId operand : node.operands) {
    if (program[operand].op != Op::Constant || program[operand].literal.integer() <= 0) continue;
    if (node.op == Op::Add) return std::max<std::int64_t>(limit - program[operand].literal.integer(), 0);
    if (node.op == Op::Mul) return ceil_quotient(limit, program[operand].literal.integer());
  }
  return limit;
}

/// Whether the node is `where(i < 0, ..., i)`, which counts a negative index from the end.
bool wraps_negative(const graph::Program& program, const graph::Node& node) {
  if (node.op != Op::Where) return false;
  const graph::Node& test = program[node.operands[0]];
  return test.op == Op::Less && test.operands[0] == node.operands[2] &&
         program[test.operands[1]].op == Op::Constant && program[test.operands[1]].literal.bits == 0;
}

/// For each integer that flows into a gather's indices, a bound that keeps them in range.
std::vector<std::int64_t> find_index_limits(const graph::Program& program,
                                            std::span<const std::int64_t> symbols) {
  std::vector<std::int64_t> limits(program.nodes.size(), kNoIndex);
  const auto tighten = [&](ValueId value, std::int64_t limit) {
    if (graph::is_integer(program[value].dtype)) limits[value] = std::min(limits[value], limit);
  };
  for (std::size_t id = limits.size(); id-- > 0;) {
    const graph::Node& node = program.nodes[id];
    if (node.op == Op::Gather || node.op == Op::Scatter) {
      const Extents extents = graph::concrete_shape(program[node.operands[0]].shape, symbols);
      const std::span<const ValueId> indices = std::span(node.operands).last(extents.size());
      for (std::size_t axis = 0; axis < extents.size(); ++axis) tighten(indices[axis], extents[axis]);
      tighten(node.operands[0], limits[id]);
    } else if (node.op == Op::ScatterAlong) {
      tighten(node.operands[2], graph::evaluate(node.shape[node.axes[0]], symbols));
      for (const int operand : {0, 1}) tighten(node.operands[operand], limits[id]);
    } else if (wraps_negative(program, node)) {
      tighten(node.operands[2], limits[id]);
    } else if (limits[id] != kNoIndex) {
      for (const ValueId operand : node.operands) tighten(operand, operand_limit(program, node, limits[id]));
    }
  }
  return limits;
}

void fill_floats(HostTensor& tensor, std::uint64_t stream, double limit) {
  const Coding coding(tensor.dtype);
  const Key excluded = coding.nearest(limit);
  in_parallel(tensor.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto word = static_cast<std::int64_t>(random_word(stream, i));
      const Key key = coding.nearest(static_cast<double>(word >> 10) * 0x1p-53 * limit);
      coding.store(tensor.bytes.data(), i, key == excluded ? ~key : key);
    }
  });
}

void fill_integers(HostTensor& tensor, std::uint64_t stream, std::int64_t low, std::int64_t high) {
  const Coding coding(tensor.dtype);
  const Cell range{0, std::max(low, coding.lowest()), std::min(high, coding.highest())};
  in_parallel(tensor.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      coding.store(tensor.bytes.data(), i, range.low + random_word(stream, i) % (range.width() + 1));
    }
  });
}

}  // namespace

std::uint64_t random_word(std::uint64_t stream, std::uint64_t position) {
  std::uint64_t word = stream + (position + 1) * 0x9e3779b97f4a7c15;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

std::vector<HostTensor> random_inputs(const graph::Program& program, std::span<const std::int64_t> symbols,
                                      const RandomOptions& options,
                                      std::vector<std::optional<HostTensor>> given) {
  given.resize(program.inputs.size());
  const std::vector<std::int64_t> limits = find_index_limits(program, symbols);
  std::vector<HostTensor> inputs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (std::optional<HostTensor>& tensor = given[i]) {
      inputs.push_back(std::move(*tensor));
      continue;
    }
    const graph::NamedValue& input = program.inputs[i];
    const graph::Node& node = program[input.value];
    const std::uint64_t stream = random_word(stable_hash(input.name), options.seed);
    HostTensor& tensor =
        inputs.emplace_back(HostTensor::zeros(node.dtype, graph::concrete_shape(node.shape, symbols)));
    if (graph::is_float(node.dtype)) {
      fill_floats(tensor, stream, options.float_limit);
    } else if (limits[input.value] == kNoIndex) {
      fill_integers(tensor, stream, -options.integer_limit, options.integer_limit);
    } else if (limits[input.value] > 0) {
      fill_integers(tensor, stream, 0, limits[input.value] - 1);
    }
  }
  return inputs;
}

}  // namespace surefuse::reference
