#include <algorithm>

#include "graph_plan.h"
#include "runtime/signature.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::python {
namespace {

using Kind = runtime::Action::Kind;

runtime::Slot slot_for(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

bool is_aligned(const Buffer& buffer) { return slot_for(buffer.data()) % runtime::kVectorBytes == 0; }

bool is_as_foreseen(const Buffer& actual, const Buffer& foreseen) {
  if (actual.dtype() != foreseen.dtype() || !std::ranges::equal(actual.shape(), foreseen.shape()))
    return false;
  for (std::size_t axis = 0; axis < actual.shape().size(); ++axis) {
    if (actual.shape()[axis] > 1 && actual.strides()[axis] != foreseen.strides()[axis])
      return element_count(actual.shape()) == 0;
  }
  return is_aligned(actual) || !is_aligned(foreseen);
}

}  // namespace

GraphRun::GraphRun(std::shared_ptr<const GraphPlan> plan, nb::object profile)
    : plan_(std::move(plan)),
      profile_(std::move(profile)),
      slots_(plan_->memories.size()),
      tensors_(plan_->memories.size()) {}

void GraphRun::bind(std::size_t input, nb::handle object, View view) {
  if (!is_on_device(view)) fail("a tensor is on another device than when it was traced");
  if (plan_->inputs[input].overlaps_itself) view = stage_torch(object);
  slots_[input] = slot_for(view.buffer.data());
  tensors_[input] =
      view.is_copy ? Tensor{std::move(view.owner), nb::borrow(object)} : Tensor{nb::borrow(object)};
}

void GraphRun::bind(std::size_t input, const Argument& number) {
  slots_[input] = runtime::bind_slot(plan_->executable->program(), input, number);
}

bool GraphRun::is_on_device(const View& view) const {
  if (!plan_->gpu)
    return view.device.device_type == dlpack::kCpu || view.device.device_type == dlpack::kCudaHost;
  return view.device.device_type == plan_->gpu->device_type && view.device.device_id == plan_->gpu->device_id;
}

void GraphRun::take_result(std::size_t input, nb::handle object) {
  std::optional<View> view = try_view(object);
  if (!view || !is_on_device(*view) || !is_as_foreseen(view->buffer, *plan_->inputs[input].foreseen)) {
    const nb::object copy = plan_->conform(object, input);
    view = try_view(copy);
    invariant(view && is_as_foreseen(view->buffer, *plan_->inputs[input].foreseen),
              "a copy has the wanted layout");
    view->owner = copy;
    view->is_copy = true;
  }
  bind(input, object, std::move(*view));
}

void GraphRun::allocate(std::size_t slot) {
  const GraphPlan::Memory& memory = plan_->memories[slot];
  if (memory.allocate.is_none()) {
    auto* block = new backend::Memory(plan_->executable->device(), memory.bytes);
    tensors_[slot].owner =
        nb::capsule(block, [](void* it) noexcept { delete static_cast<backend::Memory*>(it); });
    slots_[slot] = slot_for(block->data());
    return;
  }
  tensors_[slot].owner = memory.allocate();
  void* address = address_of(tensors_[slot].owner);
  slots_[slot] = slot_for(address);
  if (!plan_->gpu) ask_for_huge_pages(address, memory.bytes);
}

nb::object GraphRun::advance(const nb::args& results) {
  invariant(gap_ < plan_->tape.size(), "a run has not ended");
  invariant(results.size() == (gap_ == 0 ? 0 : plan_->results[gap_ - 1].size()),
            "a step gives all its results");
  for (std::size_t i = 0; i < results.size(); ++i) take_result(plan_->results[gap_ - 1][i], results[i]);

  void* stream = plan_->gpu ? current_torch_stream(*plan_->gpu) : nullptr;
  nb::list delivered;
  for (const auto& [kind, target, source] : plan_->tape[gap_++]) {
    switch (kind) {
      case Kind::Allocate: allocate(target); break;
      case Kind::Inherit: {
        const nb::object& adopt = plan_->memories[target].adopt;
        tensors_[target].owner = adopt.is_valid() ? adopt(tensors_[source].owner) : tensors_[source].owner;
        slots_[target] = slots_[source];
        break;
      }
      case Kind::Overwrite:
        tensors_[target] = tensors_[source];
        slots_[target] = slots_[source];
        break;
      case Kind::Launch: launch(target, stream); break;
      case Kind::Flush:
        if (const Tensor& tensor = tensors_[target]; tensor.original.is_valid())
          write_back_torch(tensor.original, tensor.owner);
        break;
      case Kind::Deliver:
        delivered.append(tensors_[target].original.is_valid() ? tensors_[target].original
                                                              : tensors_[target].owner);
        break;
      case Kind::Release: tensors_[target] = {}; break;
    }
  }
  if (delivered.size() > 1) return nb::tuple(delivered);
  return delivered.empty() ? nb::none() : nb::object(delivered[0]);
}

void GraphRun::launch(std::size_t number, void* stream) const {
  ++launch_count;
  if (profile_.is_none()) return launch_naming_faults(number, stream);
  const nb::object event = profile_(plan_->launches[number].name.c_str());
  const auto leave = [&] { event.attr("__exit__")(nb::none(), nb::none(), nb::none()); };
  event.attr("__enter__")();
  try {
    launch_naming_faults(number, stream);
  } catch (const Error&) {
    leave();
    throw;
  }
  leave();
}

void GraphRun::launch_naming_faults(std::size_t number, void* stream) const {
  const GraphPlan::Launch& launch = plan_->launches[number];
  try {
    std::optional<nb::gil_scoped_release> unlocked;
    if (launch.is_long) unlocked.emplace();
    plan_->kernels.launch(number, slots_, stream);
  } catch (const Error& error) {
    std::vector<std::string_view> sites;
    for (const auto& [fault, site] : launch.sites) {
      if (std::string_view(error.what()).starts_with(name_of(fault).message)) sites.emplace_back(site);
    }
    if (sites.empty()) throw;
    fail("{}, for {}", error.what(), join(sites, ", or "));
  }
}

}  // namespace surefuse::python
