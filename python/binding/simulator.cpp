// Launches PTX in the simulator on the caller's own memory, for `surefuse.simulate`.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "check/check.h"
#include "check/simulation.h"
#include "files/json.h"
#include "module.h"
#include "support/error.h"

namespace surefuse::python {
namespace {

namespace nb = nanobind;
using Integers = std::vector<std::int64_t>;
/// A name, an address, an element's bytes, a shape, strides, and whether it may hold unwritten elements.
using Tensor = std::tuple<std::string, std::uintptr_t, int, Integers, Integers, bool>;

class PtxKernel {
 public:
  PtxKernel(std::string file, std::string ptx)
      : source_{std::move(file), std::move(ptx), check::Source::Language::Ptx},
        module_(source_.text, source_.name) {}

  std::size_t parameter_count() const { return module_.kernels().at(0).parameters.size(); }

  /// The findings as text, and the report as JSON. Each argument is cut to its parameter's size.
  std::pair<std::string, std::string> launch(std::string target, const std::array<std::uint32_t, 3>& grid,
                                             std::uint32_t threads, std::uint32_t cluster,
                                             std::int64_t shared_bytes,
                                             const std::vector<nb::bytes>& arguments,
                                             const std::vector<Tensor>& tensors,
                                             const std::vector<std::string>& allow) const {
    const sim::Kernel& kernel = module_.kernels().at(0);
    check::HostLaunch launch{std::move(target), {grid[0], grid[1], grid[2]}, {threads}, {}, shared_bytes};
    if (cluster > 1) launch.cluster = check::Dim3{cluster};
    launch.parameters.resize(kernel.parameter_bytes);
    invariant(arguments.size() == kernel.parameters.size(), "each parameter has an argument");
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const sim::Parameter& parameter = kernel.parameters[i];
      invariant(arguments[i].size() >= parameter.size, "an argument fills its parameter");
      std::memcpy(&launch.parameters[parameter.offset], arguments[i].data(), parameter.size);
    }
    using Role = backend::Region::Role;
    for (const auto& [name, address, element_bytes, shape, strides, may_be_unwritten] : tensors) {
      launch.tensors.push_back({name, may_be_unwritten ? Role::Scratch : Role::InOut,
                                reinterpret_cast<void*>(address), element_bytes, shape, strides});
    }
    for (const std::string& waiver : allow) launch.waivers.push_back(check::parse_waiver(waiver));

    const nb::gil_scoped_release unlocked;
    const check::Report report = check::simulate_host_launch(source_, module_, std::move(launch));
    files::Json json = files::Json::object();
    check::add_report(json, report);
    return {check::list_findings(report), files::on_one_line(json)};
  }

 private:
  check::Source source_;
  sim::Module module_;
};

/// The axes come innermost first, the strides in bytes from the second on, and the codes are the driver's.
nb::bytes encode_tensor_map(std::uint64_t address, int element, const Integers& extents,
                            const Integers& strides, const Integers& box, int swizzle, bool fills_nan) {
  using Map = sim::TensorMap;
  if (extents.size() > Map::kMostAxes || box.size() != extents.size() || strides.size() + 1 != extents.size())
    fail("a tensor map has 1 to {} axes, each with an extent, a stride and a box", Map::kMostAxes);
  if (element > static_cast<int>(Map::Element::TF32Ftz))
    fail("the simulator has no tensor maps of packed elements");
  Map map{.address = address,
          .rank = static_cast<std::uint32_t>(extents.size()),
          .element = static_cast<Map::Element>(element),
          .swizzle = static_cast<Map::Swizzle>(swizzle),
          .fill = fills_nan ? Map::Fill::NaN : Map::Fill::Zero};
  std::copy(extents.begin(), extents.end(), map.extents.begin());
  std::copy(strides.begin(), strides.end(), map.strides.begin());
  std::copy(box.begin(), box.end(), map.box.begin());
  const sim::EncodedTensorMap encoded = sim::encode(map);
  return nb::bytes(encoded.data(), encoded.size());
}

/// The compute capability, the shared memory of a block, and the multiprocessors.
std::tuple<int, std::int64_t, int> describe_gpu(const std::string& name) {
  const plan::Target target = plan::find_target(name);
  check::require_nvidia(target);
  return {plan::capability_of(name), target.shared_bytes, target.processors};
}

}  // namespace

void bind_simulator(nb::module_& module) {
  nb::class_<PtxKernel>(module, "PtxKernel")
      .def(nb::init<std::string, std::string>())
      .def_prop_ro("parameter_count", &PtxKernel::parameter_count)
      .def("launch", &PtxKernel::launch);
  module.def("encode_tensor_map", encode_tensor_map);
  module.def("describe_gpu", describe_gpu);
  module.def("check_waiver", [](const std::string& text) { check::parse_waiver(text); });
  module.attr("unwritten_mark") = check::kUnwrittenMark;
}

}  // namespace surefuse::python
