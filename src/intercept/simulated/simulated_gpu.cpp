#include "intercept/simulated/simulated_gpu.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "check/launch.h"
#include "check/report.h"
#include "intercept/bytes.h"
#include "intercept/simulated/device.h"
#include "intercept/simulated/invalid_call.h"
#include "intercept/simulated/module.h"

namespace surefuse::intercept {
namespace {

constexpr std::uint64_t kShortestRow = 8;

/// The names of libraries' templates fill pages.
std::string short_name(const std::string& symbol) {
  constexpr std::size_t kLongest = 100;
  const std::string name = check::plain_name(symbol);
  return name.size() <= kLongest ? name : name.substr(0, kLongest) + "...";
}

/// Past the end of their data, CUB and Thrust compare variables and shared memory that nothing has set.
bool is_of_cccl(const std::string& symbol) {
  return symbol.starts_with("_ZN3cub") || symbol.starts_with("_ZN6thrust");
}

/// In `thrust::unique`, a block writes where another has read, with only a relaxed flag between them.
bool is_known_race(const std::string& symbol, const sim::Finding& finding) {
  return is_of_cccl(symbol) && symbol.find("__unique") != std::string::npos &&
         finding.kind == sim::FindingKind::Race && finding.site && finding.other &&
         finding.site->block != finding.other->block;
}

}  // namespace

int SimulatedGpu::capability() { return device::kCapability; }

std::unique_ptr<Module> SimulatedGpu::load(Code code) {
  return std::make_unique<SimulatedModule>(memory, [code = std::move(code)] { return code; });
}

std::string SimulatedGpu::describe(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  const auto spell = [&](const sim::Parameter& parameter) -> std::string {
    if (parameter.size == sizeof(Address)) {
      const auto word = read_at<Address>(launch.parameters, parameter.offset);
      if (const Texture* texture = texture_of(word)) return texture->sampler ? "a texture" : "a surface";
      if (const Allocation* allocation = memory.find(word))
        return word == allocation->address ? allocation->name
                                           : formatted("{} {:+}", allocation->name,
                                                       static_cast<std::int64_t>(word - allocation->address));
      if (parameter.is_float) return formatted("{}", std::bit_cast<double>(word));
      if (parameter.is_integer) return word > UINT32_MAX ? formatted("{:#x}", word) : std::to_string(word);
    }
    if (parameter.size == 1 && parameter.is_integer)
      return std::to_string(read_at<std::uint8_t>(launch.parameters, parameter.offset));
    if (parameter.size != sizeof(float) || !(parameter.is_float || parameter.is_integer)) return "{...}";
    return parameter.is_float ? formatted("{}", read_at<float>(launch.parameters, parameter.offset))
                              : std::to_string(read_at<std::int32_t>(launch.parameters, parameter.offset));
  };
  check::Report report{.kernel = short_name(kernel.name),
                       .grid = launch.grid,
                       .block = launch.block,
                       .cluster = launch.cluster,
                       .shared_bytes = launch.shared_bytes};
  for (const sim::Parameter& parameter : module_of(kernel).placed().kernel(kernel.name).parameters)
    report.arguments.push_back(spell(parameter));
  return formatted("{}, {}", launch_name, check::describe_launch(report));
}

void SimulatedGpu::add_footprints(const Launch& launch, sim::Outcome& outcome) {
  const std::string work = formatted("{} ({})", launch_name, short_name(launch.kernel->name));
  std::map<sim::Allocation*, int> storing_instructions;
  for (sim::Footprint& footprint : outcome.footprints) {
    if (footprint.writes) {
      auto& last_writer = static_cast<Allocation*>(footprint.allocation)->last_writer;
      const bool is_one_each = ++storing_instructions[footprint.allocation] == 1 && !footprint.is_strong &&
                               footprint.count == launch.grid.count() * launch.block.count();
      // Stores to one field of each structure leave gaps that no larger grid would fill.
      const bool is_dense = footprint.count >= kShortestRow * footprint.ranges.size();
      last_writer.reset();
      if (is_one_each && is_dense) last_writer = {work, footprint.site};
    }
    if (auto race = streams.add(*footprint.allocation, {work, footprint.writes, footprint.is_strong,
                                                        std::move(footprint.ranges), footprint.site}))
      outcome.findings.push_back(std::move(*race));
  }
}

void SimulatedGpu::release_heap(sim::Outcome& outcome) {
  for (const auto& [address, site] : outcome.freed) {
    try {
      release(memory.to_release(address, {Memory::Kind::Heap}));
    } catch (const InvalidCall& invalid) {
      outcome.findings.push_back({invalid.kind, "free: " + invalid.message, site});
    }
  }
}

void SimulatedGpu::launch(const Launch& launch) {
  if (failure != 0) return;
  const auto* parameters = reinterpret_cast<const std::byte*>(launch.parameters.data());
  const bool is_library = is_of_cccl(launch.kernel->name);
  SimulatedModule& module = module_of(*launch.kernel);
  sim::Outcome outcome = module.placed().launch(
      launch.kernel->name, {.grid = launch.grid,
                            .block = launch.block,
                            .cluster = launch.cluster,
                            .dynamic_shared_bytes = launch.shared_bytes,
                            .parameters = {parameters, parameters + launch.parameters.size()},
                            .memory = &memory,
                            .is_cooperative = launch.is_cooperative,
                            .excuses_harmless_races = true,
                            .follows_unassigned_registers = !is_library,
                            .follows_unwritten_shared_memory = !is_library,
                            .max_findings_per_kind = SIZE_MAX});
  std::erase_if(outcome.findings,
                [&](const sim::Finding& finding) { return is_known_race(launch.kernel->name, finding); });
  printed += outcome.printed;
  add_footprints(launch, outcome);
  release_heap(outcome);
  if (outcome.ending == sim::Ending::Stuck) failure = abi::kLaunchTimeout;
  if (outcome.trap)
    failure = outcome.trap->message.starts_with("assertion") ? abi::kAssertionFailed : abi::kLaunchFailed;
  if (!outcome.clean())
    reporter.report(describe(launch), launch.kernel->name, module.code().ptx, std::move(outcome));
}

void SimulatedGpu::report_taints() {
  for (const Allocation* allocation : memory.owned_by_program()) {
    if (allocation->taint && std::ranges::count(allocation->states, sim::ByteState::Tainted) != 0)
      reporter.report(*allocation->taint);
  }
}

void SimulatedGpu::synchronize(Stream /*stream*/) {
  if (failure != 0) throw CudaError{failure};
}

std::optional<Range> SimulatedGpu::allocation_at(Address address) {
  const Allocation* allocation = memory.find(address);
  if (allocation == nullptr || allocation->bytes.empty() ||
      address - allocation->address > allocation->bytes.size())
    return std::nullopt;
  return Range{allocation->address, allocation->bytes.size()};
}

Address SimulatedGpu::allocate(std::uint64_t size, Stream /*stream*/) {
  return memory.allocate(Memory::Kind::Device, size).address;
}

void SimulatedGpu::release(Allocation& allocation) {
  if (allocation.image) forget_array(allocation.address);
  streams.forget(allocation);
  memory.release(allocation);
}

void SimulatedGpu::release(Address address, Stream /*stream*/) {
  release(memory.to_release(address, {Memory::Kind::Device}));
}

void SimulatedGpu::copy(Address to, Range from, Stream /*stream*/) { upload(to, download(from)); }

void SimulatedGpu::upload(Address to, std::string_view bytes) {
  Allocation& allocation = *memory.holder_of({to, bytes.size()}, "destination");
  const std::uint64_t offset = to - allocation.address;
  std::memcpy(allocation.bytes.data() + offset, bytes.data(), bytes.size());
  if (!allocation.states.empty())
    std::ranges::fill(allocation.states.subspan(offset, bytes.size()), sim::ByteState::Given);
}

std::string SimulatedGpu::download(Range from) {
  const Allocation& allocation = *memory.holder_of(from, "source");
  const std::uint64_t offset = from.address - allocation.address;
  std::string bytes(reinterpret_cast<const char*>(allocation.bytes.data() + offset), from.size);
  if (!allocation.states.empty())
    show_unwritten(reinterpret_cast<std::byte*>(bytes.data()), allocation.states.subspan(offset, from.size));
  return bytes;
}

Address SimulatedGpu::create_array(const Image& image) {
  // The attributes of the greatest extents, by axes and then with layers.
  constexpr int kLimits[][3] = {{21, 0, 0}, {22, 23, 0}, {24, 25, 26}, {42, 0, 43}, {27, 28, 29}};
  for (int axis = 0; axis < 3; ++axis) {
    const std::uint32_t limit =
        std::max(1, device::attribute(kLimits[std::min(image.axes - 1 + 3 * image.is_layered, 4U)][axis]));
    if (image.extents[axis] > limit)
      refuse(abi::kInvalidValue, "an array of {} is too large: an axis may have {}",
             join(image.extents, " x "), limit);
  }
  Allocation& array = memory.allocate(Memory::Kind::Array, image.span_bytes());
  array.image = image;
  return array.address;
}

Address SimulatedGpu::create_array(const Image& image, std::string_view texels) {
  const Address array = create_array(image);
  upload(array, texels);
  return array;
}

std::string SimulatedGpu::download_array(const Image& image, Address array) {
  return download({array, image.span_bytes()});
}

std::uint64_t SimulatedGpu::create_texture(const Texture& texture) {
  const Image& image = texture.image;
  if (texture.sampler && texture.sampler->is_srgb) fail("the simulator does not support sRGB textures");
  if (texture.sampler && texture.sampler->is_linear && !texture.sampler->normalizes_values &&
      image.format.kind != TexelFormat::Kind::Float && image.storage != Image::Storage::Linear)
    refuse(abi::kInvalidFilter,
           "linear filtering needs floats, or integers that are read as normalized floats");
  if (image.storage != Image::Storage::Array) {
    if (!texture.sampler) refuse(abi::kInvalidValue, "a surface needs an array");
    if (memory.holder_of({texture.memory, 1}, "texture's start") == nullptr)
      refuse(abi::kInvalidValue, "the texture is in the host's memory");
    const int alignment = device::attribute(device::kTextureAlignment);
    if (texture.memory % alignment != 0)
      refuse(abi::kInvalidValue, "a texture must start at a multiple of {} bytes", alignment);
    const int granule = device::attribute(device::kPitchAlignment);
    if (image.storage == Image::Storage::Pitched &&
        (image.pitch % granule != 0 || image.pitch < image.row_bytes()))
      refuse(abi::kInvalidValue, "the pitch must be a multiple of {} that holds a row of {} bytes, and is {}",
             granule, image.row_bytes(), image.pitch);
  }
  return remember(++texture_count_, texture);
}

sim::EncodedTensorMap SimulatedGpu::encode(const files::TiledMap& given, Address address) {
  if (given.interleave != 0) fail("the simulator does not support interleaved tensor maps");
  sim::TensorMap map{.address = address,
                     .rank = static_cast<std::uint32_t>(given.extents.size()),
                     .element = static_cast<sim::TensorMap::Element>(given.element),
                     .swizzle = static_cast<sim::TensorMap::Swizzle>(given.swizzle),
                     .fill = static_cast<sim::TensorMap::Fill>(given.fill)};
  std::ranges::copy(given.extents, map.extents.begin());
  std::ranges::copy(given.strides, map.strides.begin());
  std::ranges::copy(given.box, map.box.begin());
  std::ranges::copy(given.element_strides, map.element_strides.begin());
  if (const std::string reason = why_invalid(map); !reason.empty())
    throw InvalidCall{
        {abi::kInvalidValue}, "the tensor map is invalid: " + reason, sim::FindingKind::InvalidMap};
  return sim::encode(map);
}

}  // namespace surefuse::intercept
