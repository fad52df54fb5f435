// Makes the plans of a graph, and finds the one for a call with no Python code.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <unordered_map>

#include "executables.h"
#include "graph_plan.h"
#include "module.h"
#include "runtime/overlap.h"
#include "runtime/signature.h"
#include "support/error.h"
#include "support/fork.h"
#include "support/layout.h"

namespace surefuse::python {
namespace {

// Taking the GIL back can cost a whole switch interval.
constexpr std::int64_t kLeastBytesToUnlock = 256 * 1024;
// A plan takes about half a kilobyte for each slot. Losing one costs a lowering, but no compilation.
constexpr std::size_t kMostSlotsInTable = std::size_t{1} << 18;

/// Its layout, the gap that delivers it, the input that it overwrites or -1, and `allocate` and `adopt`.
using OutputSpec = std::tuple<View, int, int, nb::handle, nb::handle>;

std::vector<GraphPlan::Launch> describe_launches(const lower::LoweredProgram& lowered,
                                                 const runtime::LaunchPlan& kernels, nb::handle site_of,
                                                 bool on_host) {
  std::vector<GraphPlan::Launch> launches;
  for (const lower::Launch& launch : lowered.launches) {
    std::set<std::pair<graph::Fault, std::string>> sites;
    for (const fuse::Check& check : launch.checks)
      sites.emplace(check.fault, nb::cast<std::string>(site_of(check.origin)));
    for (const auto& [fault, site] : sites) kernels.kernel(launches.size()).add_fault_site(site);
    launches.push_back({launch.kernel->name,
                        launch.bytes_moved,
                        on_host && launch.bytes_moved >= kLeastBytesToUnlock,
                        {sites.begin(), sites.end()}});
  }
  return launches;
}

void add_inputs(GraphPlan& plan, const std::vector<Argument>& inputs, const std::vector<int>& positions) {
  const graph::Program& program = plan.executable->program();
  std::vector<std::size_t> numbers(program.nodes.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    numbers[program.inputs[i].value] = i;
    plan.inputs.push_back({positions.at(i)});
    if (positions[i] < 0) plan.inputs.back().foreseen = std::get<Buffer>(inputs[i]);
  }
  for (const graph::OpaqueStep& step : program.steps) {
    std::vector<std::size_t>& results = plan.results.emplace_back();
    for (const graph::ValueId result : step.results) results.push_back(numbers[result]);
  }
  plan.memories.resize(inputs.size());
}

/// The views need no memory behind them: their addresses only say what is aligned, and what overlaps.
std::shared_ptr<GraphPlan> make_plan(const std::shared_ptr<runtime::Executable>& executable, nb::handle views,
                                     const std::vector<int>& positions, const std::vector<OutputSpec>& specs,
                                     const nb::dict& symbols, std::vector<int> donated,
                                     const std::vector<int>& staged, nb::handle byte_allocator,
                                     nb::object conform, nb::handle site_of,
                                     std::optional<std::pair<int, int>> gpu, bool is_speculative) {
  const graph::Program& program = executable->program();
  const std::vector<Argument> inputs = to_arguments(views);
  std::vector<Buffer> outputs;
  std::vector<runtime::OutputUse> uses;
  for (const auto& [view, gap, overwrites, allocate, adopt] : specs) {
    outputs.push_back(view.buffer);
    uses.push_back({gap, overwrites});
  }
  const std::vector<SymbolValue> values = symbol_values(program, symbols);

  lower::LoweredProgram lowered;
  std::shared_ptr<GraphPlan> plan;
  std::optional<runtime::LaunchPlan> kernels;
  runtime::Tape tape;
  compile_unlocked(
      [&] {
        const ForkGuard guard;
        fuse::Call call = runtime::describe_call(program, inputs, outputs, values);
        call.donated = donated;
        lowered = executable->lower(call);
        tape = runtime::make_tape(program, lowered, uses);
        kernels.emplace(executable->compile(call, lowered));
      },
      is_speculative);

  plan = std::make_shared<GraphPlan>(GraphPlan{executable, std::move(*kernels), std::move(tape)});
  add_inputs(*plan, inputs, positions);
  for (const int input : staged) plan->inputs.at(input).overlaps_itself = true;
  for (const auto& [view, gap, overwrites, allocate, adopt] : specs) {
    const std::size_t bytes = element_count(view.buffer.shape()) * size_of(view.buffer.dtype());
    plan->memories.push_back({nb::borrow(allocate), nb::borrow(adopt), bytes});
  }
  for (const lower::Temporary& temporary : lowered.temporaries) {
    const std::size_t bytes = element_count(temporary.shape) * size_of(temporary.dtype);
    plan->memories.push_back({byte_allocator(bytes), {}, bytes});
  }
  plan->launches = describe_launches(lowered, plan->kernels, site_of, !gpu);
  plan->conform = std::move(conform);
  if (gpu) plan->gpu = dlpack::Device{gpu->first, gpu->second};
  return plan;
}

/// The arguments of one call.
struct Arguments {
  explicit Arguments(const nb::tuple& objects) {
    values.reserve(objects.size());
    sources.reserve(objects.size());
    for (const nb::handle object : objects) {
      sources.emplace_back();
      if (std::optional<Argument> number = try_number(object)) {
        values.push_back(*number);
      } else if (std::optional<View> view = try_view(object)) {
        values.emplace_back(std::move(view->buffer));
        sources.back() = {view->device, view->is_copy ? std::move(view->owner) : nb::object()};
      } else {
        fail("a kernel cannot take {}", nb::repr(object).c_str());
      }
    }
  }

  std::vector<Argument> values;
  std::vector<std::pair<dlpack::Device, nb::object>> sources;  // the object is a copy that stands in, if any
};

class GraphTable {
 public:
  /// A plan serves the calls with one signature, and with equal integers at `pinned`.
  GraphTable(std::vector<std::size_t> pinned, std::vector<std::size_t> overwritten)
      : pinned_(std::move(pinned)), overwritten_(std::move(overwritten)) {}

  /// Tensors may be given as views without memory.
  void add(const nb::tuple& objects, std::shared_ptr<const GraphPlan> plan) {
    slots_ += plan->memories.size();
    if (slots_ > kMostSlotsInTable) {
      plans_.clear();
      slots_ = plan->memories.size();
    }
    with_key(Arguments(objects),
             [&](std::string_view key) { plans_.insert_or_assign(std::string(key), plan); });
  }

  /// None if it has no plan for the call. Launches nothing yet, so that the caller can first drop the
  /// arguments.
  nb::object start(const nb::tuple& objects, nb::object profile) const {
    Arguments arguments(objects);
    std::shared_ptr<const GraphPlan> plan;
    with_key(arguments, [&](std::string_view key) {
      if (const auto found = plans_.find(key); found != plans_.end()) plan = found->second;
    });
    if (!plan) return nb::none();

    GraphRun run(plan, std::move(profile));
    for (std::size_t input = 0; input < plan->inputs.size(); ++input) {
      const int position = plan->inputs[input].position;
      if (position < 0) continue;
      auto* buffer = std::get_if<Buffer>(&arguments.values[position]);
      if (buffer == nullptr) {
        run.bind(input, arguments.values[position]);
        continue;
      }
      const auto& [device, copy] = arguments.sources[position];
      run.bind(input, objects[position], {std::move(*buffer), device, copy, copy.is_valid()});
    }
    return nb::cast(std::move(run));
  }

 private:
  template <class Use>
  void with_key(const Arguments& arguments, Use use) const {
    std::vector<Buffer> outputs;
    outputs.reserve(overwritten_.size());
    for (const std::size_t position : overwritten_)
      outputs.push_back(std::get<Buffer>(arguments.values.at(position)));
    std::vector<SymbolValue> sizes;
    sizes.reserve(pinned_.size());
    for (const std::size_t position : pinned_)
      sizes.push_back({"", std::get<std::int64_t>(arguments.values.at(position))});
    use(runtime::Signature(arguments.values, outputs, sizes).bytes());
  }

  std::vector<std::size_t> pinned_;
  std::vector<std::size_t> overwritten_;
  std::unordered_map<std::string, std::shared_ptr<const GraphPlan>, StringHash, std::equal_to<>> plans_;
  std::size_t slots_ = 0;
};

}  // namespace

void bind_graphs(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<GraphPlan>(module, "GraphPlan").def_prop_ro("launches", [](const GraphPlan& plan) {
    nb::list launches;
    for (const GraphPlan::Launch& launch : plan.launches)
      launches.append(nb::make_tuple(launch.name, launch.bytes));
    return launches;
  });
  module.def("plan_graph", make_plan, "executable"_a, "inputs"_a, "positions"_a, "outputs"_a, "symbols"_a,
             "donated"_a, "staged"_a, "byte_allocator"_a, "conform"_a, "site_of"_a, "gpu"_a.none(),
             "is_speculative"_a);

  nb::class_<GraphRun>(module, "GraphRun").def("advance", &GraphRun::advance);
  module.def("launch_count", [] { return GraphRun::launch_count; });

  nb::class_<GraphTable>(module, "GraphTable")
      .def(nb::init<std::vector<std::size_t>, std::vector<std::size_t>>(), "pinned"_a, "overwritten"_a)
      .def("add", &GraphTable::add)
      .def("start", &GraphTable::start, "arguments"_a, "profile"_a.none());
}

}  // namespace surefuse::python
