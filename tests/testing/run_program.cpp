#include "testing/run_program.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "graph/binding.h"
#include "support/error.h"
#include "support/layout.h"
#include "text/parse.h"

namespace surefuse::test {
namespace {

using reference::HostTensor;

constexpr std::int64_t kGuardBytes = backend::kAlignment;
constexpr std::byte kFiller{0xff};  // a NaN in every float dtype, so a stray read shows too

/// A tensor on the device, with filler before, between and after its elements.
class PlacedTensor {
 public:
  PlacedTensor(backend::Device& device, const HostTensor& tensor, const Placement& placement)
      : device_(device),
        shape_(tensor.shape),
        strides_(placement.strides.empty() ? contiguous_strides(shape_) : placement.strides),
        size_(size_of(tensor.dtype)),
        first_(kGuardBytes + (placement.misalignment - reach().begin) * size_),
        image_(first_ + reach().end * size_ + kGuardBytes, kFiller),
        memory_(device, image_.size()) {
    for_each_element(
        [&](std::size_t at, std::size_t packed) { std::memcpy(&image_[at], &tensor.bytes[packed], size_); });
    device.upload(memory_.data(), image_.data(), image_.size());
  }

  Buffer buffer(DType dtype) const { return {memory_.data() + first_, dtype, shape_, strides_}; }

  /// The elements as they were last uploaded or fetched.
  HostTensor elements(DType dtype) const {
    HostTensor tensor = HostTensor::zeros(dtype, shape_);
    for_each_element(
        [&](std::size_t at, std::size_t packed) { std::memcpy(&tensor.bytes[packed], &image_[at], size_); });
    return tensor;
  }

  void fetch_elements() {
    const std::vector<std::byte> now = download();
    for_each_element([&](std::size_t at, std::size_t) { std::memcpy(&image_[at], &now[at], size_); });
  }

  bool is_otherwise_unchanged() const { return download() == image_; }

 private:
  Reach reach() const {
    if (strides_.size() != shape_.size())
      fail("the test gives {} strides for rank {}", strides_.size(), shape_.size());
    return reach_of(shape_, strides_);
  }

  template <class Visit>
  void for_each_element(const Visit& visit) const {
    std::size_t position = 0;
    for_each_offset(shape_, strides_,
                    [&](std::int64_t offset) { visit(first_ + offset * size_, size_ * position++); });
  }

  std::vector<std::byte> download() const {
    std::vector<std::byte> bytes(image_.size());
    device_.download(bytes.data(), memory_.data(), bytes.size());
    return bytes;
  }

  backend::Device& device_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  std::int64_t size_;
  std::int64_t first_;
  std::vector<std::byte> image_;
  backend::Memory memory_;
};

std::size_t index_of(const std::vector<graph::NamedValue>& tensors, const std::string& name) {
  const auto found =
      std::find_if(tensors.begin(), tensors.end(), [&](const auto& tensor) { return tensor.name == name; });
  if (found == tensors.end())
    fail("the test names '{}', which is not among those tensors of the program", name);
  return found - tensors.begin();
}

template <class T>
std::vector<std::optional<T>> by_index(const std::vector<graph::NamedValue>& tensors,
                                       const std::map<std::string, T>& by_name) {
  std::vector<std::optional<T>> items(tensors.size());
  for (const auto& [name, item] : by_name) items[index_of(tensors, name)] = item;
  return items;
}

std::vector<std::int64_t> solve_symbols(const graph::Program& program, const RunSetup& setup) {
  graph::SymbolBinder binder(program);
  for (const auto& [name, value] : setup.dims) binder.set(name, value);
  for (const auto& [name, tensor] : setup.values) {
    binder.match(program.inputs[index_of(program.inputs, name)], tensor.shape);
  }
  return binder.solve();
}

Argument number_of(graph::Literal value) {
  return graph::is_float(value.dtype) ? Argument(value.real()) : Argument(value.integer());
}

template <class Judge>
::testing::AssertionResult unless_refused(const Judge& judge) {
  try {
    return judge();
  } catch (const Error& error) {
    return ::testing::AssertionFailure() << "error: " << error.what();
  } catch (const InternalError& error) {
    return ::testing::AssertionFailure() << error.what();
  }
}

}  // namespace

ProgramRun run_program(runtime::Executable& executable, const RunSetup& setup) {
  const graph::Program& program = executable.program();
  backend::Device& device = executable.device();
  ProgramRun run{solve_symbols(program, setup)};
  run.inputs =
      reference::random_inputs(program, run.symbols, setup.random, by_index(program.inputs, setup.values));
  run.outputs = reference::poisoned_outputs(program, run.symbols);

  std::deque<PlacedTensor> placed;  // the inputs first
  std::vector<Argument> inputs;
  const auto input_layouts = by_index(program.inputs, setup.input_layouts);
  for (std::size_t i = 0; i < run.inputs.size(); ++i) {
    HostTensor& input = run.inputs[i];
    const PlacedTensor& tensor = placed.emplace_back(device, input, input_layouts[i].value_or(Placement{}));
    input = tensor.elements(input.dtype);  // elements that share an address now agree
    const bool by_value = program[program.inputs[i].value].op == graph::Op::Scalar;
    inputs.push_back(by_value ? number_of(input.at(0)) : Argument(tensor.buffer(input.dtype)));
  }

  std::vector<PlacedTensor*> written;
  std::vector<Buffer> outputs;
  const auto output_layouts = by_index(program.outputs, setup.output_layouts);
  const auto in_place = by_index(program.outputs, setup.in_place);
  for (std::size_t i = 0; i < run.outputs.size(); ++i) {
    written.push_back(
        in_place[i] ? &placed[index_of(program.inputs, *in_place[i])]
                    : &placed.emplace_back(device, run.outputs[i], output_layouts[i].value_or(Placement{})));
    outputs.push_back(written[i]->buffer(run.outputs[i].dtype));
  }

  std::vector<SymbolValue> symbols;
  symbols.reserve(setup.dims.size());
  for (const auto& [name, value] : setup.dims) symbols.push_back({name, value});
  run.lowered = executable.lower(runtime::describe_call(program, inputs, outputs, symbols));
  executable.run(inputs, outputs, {.symbols = symbols});
  device.synchronize(nullptr);

  for (std::size_t i = 0; i < written.size(); ++i) {
    written[i]->fetch_elements();
    run.outputs[i] = written[i]->elements(run.outputs[i].dtype);
  }
  for (std::size_t i = 0; i < placed.size(); ++i) {
    EXPECT_TRUE(placed[i].is_otherwise_unchanged()) << "a stray write in or around argument " << i;
  }
  return run;
}

ProgramRun run_program(const std::shared_ptr<backend::Device>& device, std::string_view text,
                       const RunSetup& setup) {
  runtime::Executable executable(text::parse(text), device, setup.math);
  return run_program(executable, setup);
}

::testing::AssertionResult matches_reference(const runtime::Executable& executable, const ProgramRun& run) {
  const reference::Verdict verdict =
      reference::verify(executable.program(), run.symbols, run.inputs, run.outputs,
                        {.math = executable.math(), .reduction_depths = run.lowered.reduction_depths});
  if (verdict.passed()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << reference::to_string(verdict);
}

::testing::AssertionResult verifies(runtime::Executable& executable, const RunSetup& setup) {
  return unless_refused([&] { return matches_reference(executable, run_program(executable, setup)); });
}

::testing::AssertionResult verifies(const std::shared_ptr<backend::Device>& device, std::string_view text,
                                    const RunSetup& setup) {
  return unless_refused([&] {
    runtime::Executable executable(text::parse(text), device, setup.math);
    return verifies(executable, setup);
  });
}

}  // namespace surefuse::test
