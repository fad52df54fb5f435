#include "runtime/tensor_maps.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>

#include "support/integers.h"

namespace surefuse::runtime {
namespace {

using backend::TensorMap;

class KernelWithMaps final : public backend::Kernel {
 public:
  KernelWithMaps(backend::Device& device, backend::Entry entry, const std::string& code,
                 const GeneratedKernel& generated)
      : device_(device), parameters_(generated.parameters), recipes_(generated.maps) {
    for (const KernelParameter& parameter : parameters_) entry.parameter_offsets.push_back(parameter.offset);
    const std::size_t end = parameters_.back().offset + parameters_.back().size();
    first_map_ = round_up(static_cast<std::int64_t>(end), sim::kTensorMapAlignment);
    for (std::size_t i = 0; i < recipes_.size(); ++i) entry.parameter_offsets.push_back(offset_of(i));
    kernel_ = device.load(entry, code);
  }

  void launch(const backend::Launch& original) const override {
    std::array<std::byte, 2 * 1024> stack;
    std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
    const std::size_t bytes = offset_of(recipes_.size());
    auto* packed = static_cast<std::byte*>(arena.allocate(bytes, sim::kTensorMapAlignment));
    std::fill(std::ranges::copy(original.parameters, packed).out, packed + first_map_, std::byte{0});
    for (std::size_t i = 0; i < recipes_.size(); ++i)
      std::ranges::copy(device_.encode(follow(recipes_[i], original.parameters)), packed + offset_of(i));
    backend::Launch launch = original;
    launch.parameters = {packed, bytes};
    kernel_->launch(launch);
  }

  void add_fault_site(const std::string& site) const override { kernel_->add_fault_site(site); }

 private:
  std::size_t offset_of(std::size_t map) const { return first_map_ + map * sim::kTensorMapBytes; }

  TensorMap follow(const TensorMapRecipe& recipe, std::span<const std::byte> packed) const {
    const auto word = [&](std::size_t parameter) { return parameters_[parameter].value_in(packed).bits; };
    const int element_bytes = size_of(parameters_[recipe.pointer].dtype);
    const auto swizzle = static_cast<unsigned>(recipe.box.front() * element_bytes / 16);
    TensorMap map{.address = word(recipe.pointer),
                  .rank = static_cast<std::uint32_t>(recipe.box.size()),
                  .element = recipe.rounds_to_tf32 ? TensorMap::Element::TF32
                             : element_bytes == 2  ? TensorMap::Element::U16
                                                   : TensorMap::Element::U32,
                  .swizzle = static_cast<TensorMap::Swizzle>(std::countr_zero(swizzle))};
    for (std::size_t axis = 0; axis < map.rank; ++axis) {
      map.box[axis] = recipe.box[axis];
      map.extents[axis] = word(recipe.sizes + axis);
      if (axis > 0) map.strides[axis - 1] = word(recipe.sizes + map.rank + axis - 1);
    }
    if (recipe.clips_rows) map.box[1] = std::min<std::uint64_t>(map.box[1], map.extents[1]);
    return map;
  }

  backend::Device& device_;
  std::vector<KernelParameter> parameters_;
  std::vector<TensorMapRecipe> recipes_;
  std::size_t first_map_ = 0;
  std::unique_ptr<backend::Kernel> kernel_;
};

}  // namespace

std::unique_ptr<backend::Kernel> load_with_maps(backend::Device& device, backend::Entry entry,
                                                const std::string& code, const GeneratedKernel& generated) {
  if (generated.maps.empty()) return device.load(entry, code);
  return std::make_unique<KernelWithMaps>(device, std::move(entry), code, generated);
}

bool takes_tensor_maps(const backend::Kernel& replacement, const GeneratedKernel& generated) {
  const auto sizes = replacement.parameter_sizes();
  return !generated.maps.empty() && (!sizes || sizes->size() > generated.parameters.size());
}

}  // namespace surefuse::runtime
