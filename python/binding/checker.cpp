// The kernel checker. Tensors cross as their bytes in row-major order.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "check/check.h"
#include "graph/access.h"
#include "graph/binding.h"
#include "module.h"
#include "support/error.h"

namespace surefuse::python {
namespace {

namespace nb = nanobind;
using reference::HostTensor;
using Symbols = std::vector<std::int64_t>;

std::vector<nb::bytes> random_inputs(const Program& spec, const Symbols& symbols) {
  std::vector<nb::bytes> contents;
  for (const HostTensor& input :
       reference::random_inputs(graph::Access::graph_of(spec), symbols, check::kRandomInputs)) {
    contents.emplace_back(input.bytes.data(), input.bytes.size());
  }
  return contents;
}

std::vector<HostTensor> tensors_from(const graph::Program& spec, const Symbols& symbols,
                                     const std::vector<graph::NamedValue>& declared,
                                     const std::vector<nb::bytes>& contents) {
  std::vector<HostTensor> tensors;
  for (const graph::NamedValue& value : declared) {
    const graph::Node& node = spec[value.value];
    const nb::bytes& content = contents.at(tensors.size());
    HostTensor tensor = HostTensor::zeros(node.dtype, graph::concrete_shape(node.shape, symbols));
    invariant(tensor.bytes.size() == content.size(), "a tensor's bytes fill its shape");
    if (content.size() > 0) std::memcpy(tensor.bytes.data(), content.data(), content.size());
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

/// The report as text, and as JSON.
std::pair<std::string, std::string> check_kernel(
    std::string file, std::string text, bool is_ptx, std::vector<std::string> definitions,
    std::optional<std::vector<std::string>> arguments, std::int64_t shared_bytes,
    const std::array<std::uint32_t, 3>& grid, const std::vector<std::pair<std::string, std::int64_t>>& tiles,
    std::optional<double> rtol, std::optional<double> atol, std::string device, const Program& spec,
    const Symbols& symbols, const std::vector<nb::bytes>& inputs, const std::vector<nb::bytes>& expected,
    bool log) {
  using Language = check::Source::Language;
  check::Request request{.source = {.name = std::move(file),
                                    .text = std::move(text),
                                    .language = is_ptx ? Language::Ptx : Language::Cuda,
                                    .definitions = std::move(definitions)},
                         .grid = {grid[0], grid[1], grid[2]},
                         .shared_bytes = shared_bytes,
                         .arguments = std::move(arguments),
                         .relative_tolerance = rtol,
                         .absolute_tolerance = atol,
                         .device = std::move(device)};
  for (const auto& [symbol, size] : tiles) request.tiles.push_back({symbol, size});
  const graph::Program& program = graph::Access::graph_of(spec);
  std::vector<HostTensor> given = tensors_from(program, symbols, program.inputs, inputs);
  std::vector<HostTensor> wanted = tensors_from(program, symbols, program.outputs, expected);

  const nb::gil_scoped_release unlocked;
  const check::Report report =
      check::check_kernel(request, program, symbols, std::move(given), std::move(wanted));
  files::Json json = files::Json::object();
  check::add_report(json, report);
  return {check::to_text(report, log), json.pretty()};
}

}  // namespace

void bind_checker(nb::module_& module) {
  using namespace nb::literals;
  module.def("random_inputs", random_inputs);
  module.def("check_kernel", check_kernel, "file"_a, "text"_a, "is_ptx"_a, "definitions"_a,
             "arguments"_a.none(), "shared_bytes"_a, "grid"_a, "tiles"_a, "rtol"_a.none(), "atol"_a.none(),
             "device"_a, "spec"_a, "symbols"_a, "inputs"_a, "expected"_a, "log"_a);
}

}  // namespace surefuse::python
