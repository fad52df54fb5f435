// The kernel checker. Tensors cross as their bytes in row-major order.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "check/arguments.h"
#include "check/check.h"
#include "files/json.h"
#include "graph/access.h"
#include "graph/binding.h"
#include "module.h"
#include "support/encoding.h"
#include "support/error.h"

namespace surefuse::python {
namespace {

namespace nb = nanobind;
using reference::HostTensor;
using Axes = std::array<std::uint32_t, 3>;
using Names = std::vector<std::string>;
using Sizes = std::vector<std::pair<std::string, std::int64_t>>;
/// A name, a dtype, a shape or none for a number, and the bytes.
using Operand = std::tuple<std::string, std::string, std::optional<reference::Extents>, nb::bytes>;

nb::bytes bytes_of(const HostTensor& tensor) { return nb::bytes(tensor.bytes.data(), tensor.bytes.size()); }

void fill(HostTensor& tensor, const nb::bytes& content) {
  invariant(tensor.bytes.size() == content.size(), "a tensor's bytes fill its shape");
  if (content.size() > 0) std::memcpy(tensor.bytes.data(), content.data(), content.size());
}

check::Operand from_python(const Operand& operand) {
  const auto& [name, dtype_name, shape, content] = operand;
  const std::optional<DType> dtype = graph::find_dtype(dtype_name);
  if (!dtype) fail("there is no dtype '{}'", dtype_name);
  check::Operand result{name, HostTensor::zeros(*dtype, shape.value_or(reference::Extents{})), !shape};
  fill(result.values, content);
  return result;
}

Operand to_python(const std::string& name, const HostTensor& values, bool is_scalar = false) {
  return {name, std::string(name_of(values.dtype)), is_scalar ? std::nullopt : std::optional(values.shape),
          bytes_of(values)};
}

std::vector<Operand> all_to_python(const std::vector<check::Operand>& operands) {
  std::vector<Operand> all;
  all.reserve(operands.size());
  for (const check::Operand& each : operands)
    all.push_back(to_python(each.name, each.values, each.is_scalar));
  return all;
}

/// `function` takes the inputs' bytes and returns the outputs', or a message if it does not take them.
check::Spec spec_of_function(std::string name, Sizes sizes, const std::vector<Operand>& inputs,
                             const std::vector<Operand>& outputs, bool are_random, std::uint64_t seed,
                             const std::optional<nb::callable>& function) {
  check::Spec spec{.name = std::move(name), .symbols = std::move(sizes), .seed = seed};
  for (const Operand& input : inputs) spec.inputs.emplace_back(from_python(input)).is_random = are_random;
  check::Tensors blank;
  for (const Operand& output : outputs)
    blank.push_back(spec.outputs.emplace_back(from_python(output)).values);
  if (!function) return spec;
  spec.evaluate = [call = *function, blank](const check::Tensors& values) {
    const nb::gil_scoped_acquire locked;
    nb::list contents;
    for (const HostTensor& value : values) contents.append(bytes_of(value));
    const nb::object returned = call(*contents);
    if (nb::isinstance<nb::str>(returned)) fail("{}", nb::cast<std::string>(returned));
    check::Tensors results = blank;
    for (std::size_t i = 0; i < results.size(); ++i) fill(results[i], nb::cast<nb::bytes>(returned[i]));
    return results;
  };
  return spec;
}

/// `inputs` has the values of the first few of the program's.
check::Spec spec_of_program(const Program& source, const Sizes& sizes, const std::vector<Operand>& inputs,
                            std::uint64_t seed) {
  const graph::Program& program = graph::Access::graph_of(source);
  graph::SymbolBinder binder(program);
  for (const auto& [name, value] : sizes) binder.set(name, value);
  std::vector<std::optional<HostTensor>> given;
  for (const Operand& input : inputs) {
    const graph::NamedValue& declared = program.inputs.at(given.size());
    const check::Operand operand = from_python(input);
    const DType dtype = program[declared.value].dtype;
    HostTensor values = operand.is_scalar && operand.values.dtype != dtype
                            ? HostTensor::of(dtype, {}, {check::real_of(operand.values.at(0))})
                            : operand.values;
    binder.match(declared, values.shape);
    given.emplace_back(std::move(values));
  }
  return check::spec_of(program, binder.solve(), std::move(given), seed);
}

/// The report as text, as JSON and as a page, and the tensors that hold results.
std::tuple<std::string, std::string, std::string, std::vector<Operand>> check_kernel(
    const check::Spec& spec, std::string file, std::string text, bool is_ptx, Names include,
    Names definitions, Names flags, std::string name, std::optional<std::string> arguments,
    std::int64_t shared_bytes, const Axes& grid, const Sizes& tiles, std::optional<Axes> block,
    std::optional<Axes> cluster, std::optional<double> rtol, std::optional<double> atol,
    const Names& input_kinds, const Names& allow, std::string device, bool log, bool html) {
  using Language = check::Source::Language;
  const auto extents_of = [](const Axes& axes) { return check::Dim3{axes[0], axes[1], axes[2]}; };
  text = as_utf8(text, file);
  check::Request request{.source = {std::move(file), std::move(text), is_ptx ? Language::Ptx : Language::Cuda,
                                    std::move(include), std::move(definitions), std::move(flags)},
                         .kernel = std::move(name),
                         .grid = extents_of(grid),
                         .shared_bytes = shared_bytes,
                         .relative_tolerance = rtol,
                         .absolute_tolerance = atol,
                         .logs_shared_memory = html,
                         .device = std::move(device)};
  for (const auto& [symbol, size] : tiles) request.tiles.push_back({symbol, size});
  if (block) request.block = extents_of(*block);
  if (cluster) request.cluster = extents_of(*cluster);
  if (arguments) request.arguments = check::split_arguments(*arguments);
  for (const std::string& kind : input_kinds) request.input_kinds.push_back(check::parse_input_kind(kind));
  for (const std::string& waiver : allow) request.waivers.push_back(check::parse_waiver(waiver));

  const check::Report report = [&] {
    const nb::gil_scoped_release unlocked;
    return check::check_kernel(request, spec);
  }();
  files::Json json = files::Json::object();
  check::add_report(json, report);
  std::vector<Operand> results;
  for (const check::Tensor& tensor : report.tensors) {
    if (tensor.role == sim::Role::Output || tensor.role == sim::Role::InOut)
      results.push_back(to_python(tensor.name, tensor.values));
  }
  return {check::to_text(report, log), files::indented(json), html ? check::to_html(report) : "",
          std::move(results)};
}

}  // namespace

void bind_checker(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<check::Spec>(module, "Spec")
      .def_static("of_function", spec_of_function, "name"_a, "sizes"_a, "inputs"_a, "outputs"_a,
                  "are_random"_a, "seed"_a, "function"_a.none())
      .def_static("of_program", spec_of_program)
      .def_ro("sizes", &check::Spec::symbols)
      .def_prop_ro("inputs", [](const check::Spec& spec) { return all_to_python(spec.inputs); })
      .def_prop_ro("outputs", [](const check::Spec& spec) { return all_to_python(spec.outputs); });
  module.def("as_utf8", [](const nb::bytes& bytes, const std::string& file) {
    const std::string text = as_utf8({bytes.c_str(), bytes.size()}, file);
    return nb::bytes(text.data(), text.size());
  });
  module.def("check_kernel", check_kernel, "spec"_a, "file"_a, "text"_a, "is_ptx"_a, "include"_a,
             "definitions"_a, "flags"_a, "name"_a, "arguments"_a.none(), "shared_bytes"_a, "grid"_a,
             "tiles"_a, "block"_a.none(), "cluster"_a.none(), "rtol"_a.none(), "atol"_a.none(),
             "input_kinds"_a, "allow"_a, "device"_a, "log"_a, "html"_a);
}

}  // namespace surefuse::python
