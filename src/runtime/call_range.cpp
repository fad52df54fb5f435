#include "runtime/call_range.h"

#include <algorithm>
#include <numeric>

#include "backend/backend.h"
#include "graph/binding.h"
#include "runtime/arguments.h"
#include "runtime/overlap.h"
#include "support/error.h"

namespace surefuse::runtime {
namespace {

using graph::Expr;
using graph::NamedValue;
using graph::Program;

/// Above all real addresses, and further apart than any tensor is long.
std::uintptr_t made_up_address(std::size_t number) { return (std::uintptr_t{1} << 58) + (number << 42); }

std::uintptr_t address_of(const Buffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data()); }

const graph::Node& tensor_of(const Program& program, std::size_t number) {
  const std::size_t inputs = program.inputs.size();
  return program[(number < inputs ? program.inputs[number] : program.outputs[number - inputs]).value];
}

bool is_input_extent(const Program& program, int symbol) {
  return std::ranges::any_of(program.inputs, [&](const NamedValue& input) {
    return std::ranges::count(program[input.value].shape, Expr::symbol(symbol)) > 0;
  });
}

bool shapes_bind_all(const Program& program, List<Argument> inputs) {
  try {
    bind_inputs(program, inputs);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::int64_t count_of(const SizeRange& range) { return (range.max - range.min) / range.step + 1; }

void check_range(const SizeRange& range) {
  if (range.max < range.min)
    fail("the range of {} is empty: it goes from {} to {}", range.name, range.min, range.max);
  if (range.step < 1) fail("the step of {} must be positive, not {}", range.name, range.step);
}

std::vector<Expr> contiguous_strides(const graph::Shape& shape) {
  std::vector<Expr> strides(shape.size());
  Expr stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = stride * graph::maximum(shape[axis], 1);
  }
  return strides;
}

/// A stride that just spans the axes inside it does so at any sizes. Any other stays as it is.
std::vector<Expr> strides_like(const Buffer& buffer, const graph::Shape& shape) {
  std::vector<int> inner_first(shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  std::ranges::stable_sort(inner_first, {}, [&](int axis) {
    return std::pair(std::abs(buffer.strides()[axis]), buffer.shape()[axis] > 1);
  });

  std::vector<Expr> strides(shape.size());
  Expr span = 1;
  std::int64_t given_span = 1;
  for (const int axis : inner_first) {
    const std::int64_t stride = buffer.strides()[axis];
    if (stride == 0) continue;
    const Expr magnitude = std::abs(stride) == given_span ? span : Expr(std::abs(stride));
    strides[axis] = stride < 0 ? -magnitude : magnitude;
    span = magnitude * graph::maximum(shape[axis], 1);
    given_span = std::abs(stride) * std::max<std::int64_t>(buffer.shape()[axis], 1);
  }
  return strides;
}

/// Gives each null pointer an address of its own.
CallArguments with_addresses(List<Argument> inputs, List<Buffer> outputs) {
  CallArguments call{{inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  std::size_t count = 0;
  const auto place = [&](Buffer& buffer) {
    if (buffer.data() != nullptr) return;
    auto* data = reinterpret_cast<void*>(made_up_address(count++));
    buffer = Buffer(data, buffer.dtype(), buffer.shape(), buffer.strides());
  };
  for (Argument& input : call.inputs) {
    if (auto* buffer = std::get_if<Buffer>(&input)) place(*buffer);
  }
  std::ranges::for_each(call.outputs, place);
  return call;
}

/// For each tensor, the one that stands for all whose addresses meet its own.
std::vector<std::size_t> find_leaders(const CallArguments& call) {
  std::vector<std::size_t> leaders(call.inputs.size() + call.outputs.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  for (const Meeting& meeting : find_meetings(call.inputs, call.outputs, *std::pmr::get_default_resource())) {
    const std::size_t from = leaders[meeting.high];
    const std::size_t to = leaders[meeting.low];
    std::ranges::replace(leaders, from, to);
  }
  return leaders;
}

}  // namespace

CallRange::CallRange(const Program& program, List<SizeRange> ranges) : program_(program) {
  set_ranges(ranges);
  for (std::size_t symbol = 0; symbol < ranges_.size(); ++symbol) {
    if (ranges_[symbol].name.empty())
      fail("the symbol {} of {} needs a size or a range", program.symbols[symbol], program.source_name);
  }
  for (std::size_t i = 0; i < program.inputs.size() + program.outputs.size(); ++i) {
    const graph::Node& tensor = tensor_of(program, i);
    patterns_.push_back({made_up_address(i), contiguous_strides(tensor.shape)});
    if (i < program.inputs.size() && tensor.op == graph::Op::Scalar)
      patterns_.back().number = graph::is_float(tensor.dtype) ? Argument(0.0) : Argument(std::int64_t{0});
  }
  require_a_call();
}

CallRange::CallRange(const Program& program, List<Argument> inputs, List<Buffer> outputs,
                     List<SizeRange> ranges)
    : program_(program) {
  set_ranges(ranges);
  CallArguments call = with_addresses(inputs, outputs);
  call.symbols = symbols_to_pass(call.inputs, sizes_of(0));
  const std::vector<std::int64_t> sizes =
      describe_call(program, call.inputs, call.outputs, call.symbols).symbols;
  for (std::size_t symbol = 0; symbol < sizes.size(); ++symbol) {
    if (ranges_[symbol].name.empty()) ranges_[symbol] = {program.symbols[symbol], sizes[symbol]};
  }

  // Tensors move apart so that they can grow, and those that share memory move together.
  const auto buffer_of = [&](std::size_t i) -> const Buffer* {
    return i < inputs.size() ? std::get_if<Buffer>(&call.inputs[i]) : &call.outputs[i - inputs.size()];
  };
  const std::vector<std::size_t> leaders = find_leaders(call);
  for (std::size_t i = 0; i < leaders.size(); ++i) {
    const Buffer* buffer = buffer_of(i);
    if (buffer == nullptr) {
      patterns_.push_back({.number = inputs[i]});
      continue;
    }
    const std::uintptr_t base =
        address_of(*buffer_of(leaders[i])) / backend::kAlignment * backend::kAlignment;
    patterns_.push_back({made_up_address(leaders[i]) + (address_of(*buffer) - base),
                         strides_like(*buffer, tensor_of(program, i).shape)});
  }
  require_a_call();
}

void CallRange::set_ranges(List<SizeRange> ranges) {
  ranges_.resize(program_.symbols.size());
  for (const SizeRange& range : ranges) {
    graph::SymbolBinder(program_).set(range.name, range.min);  // which knows how to refuse a name or a sign
    check_range(range);
    SizeRange& own = ranges_[std::ranges::find(program_.symbols, range.name) - program_.symbols.begin()];
    if (!own.name.empty()) fail("the symbol {} has two ranges", range.name);
    own = range;
    if ((range.max - range.min) / range.step >= kMostCalls / size_) {
      fail("at most {} combinations of sizes can be prepared at once, and there are more with {}", kMostCalls,
           join(ranges, ", ", [](const SizeRange& each) {
             return formatted("{} from {} to {}", each.name, each.min, each.max);
           }));
    }
    size_ *= count_of(range);
  }
}

void CallRange::require_a_call() const {
  for (std::int64_t number = size_; --number > 0;) {
    if ((*this)[number]) return;
  }
  graph::check_requirements(program_, sizes_of(0));
}

std::vector<std::int64_t> CallRange::sizes_of(std::int64_t number) const {
  std::vector<std::int64_t> sizes;
  for (const SizeRange& range : ranges_) {
    sizes.push_back(range.min + number % count_of(range) * range.step);
    number /= count_of(range);
  }
  return sizes;
}

std::vector<SymbolValue> CallRange::symbols_to_pass(List<Argument> inputs,
                                                    const std::vector<std::int64_t>& sizes) const {
  std::vector<SymbolValue> symbols;
  for (int symbol = 0; symbol < std::ssize(sizes); ++symbol) {
    if (!ranges_[symbol].name.empty() && !is_input_extent(program_, symbol))
      symbols.push_back({program_.symbols[symbol], sizes[symbol]});
  }
  // A caller leaves out what the shapes imply, as `N + 1` does, and its call must find the prepared plan.
  if (!symbols.empty() && shapes_bind_all(program_, inputs)) symbols.clear();
  return symbols;
}

std::optional<CallArguments> CallRange::operator[](std::int64_t number) const {
  const std::vector<std::int64_t> sizes = sizes_of(number);
  try {
    graph::check_requirements(program_, sizes);
  } catch (const Error&) {
    return std::nullopt;
  }

  CallArguments call;
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    const Pattern& pattern = patterns_[i];
    if (pattern.number) {
      call.inputs.push_back(*pattern.number);
      continue;
    }
    const graph::Node& tensor = tensor_of(program_, i);
    Buffer buffer(reinterpret_cast<void*>(pattern.address), tensor.dtype,
                  graph::concrete_shape(tensor.shape, sizes), graph::concrete_shape(pattern.strides, sizes));
    if (i < program_.inputs.size()) {
      call.inputs.emplace_back(std::move(buffer));
    } else {
      call.outputs.push_back(std::move(buffer));
    }
  }
  call.symbols = symbols_to_pass(call.inputs, sizes);
  return call;
}

}  // namespace surefuse::runtime
