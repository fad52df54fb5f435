#include "intercept/gpu.h"

#include <algorithm>
#include <cstring>

#include "backend/cuda/driver.h"
#include "intercept/cuda_abi.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

/// A tensor map starts with its address, on a GPU as in the simulator.
std::string_view without_address(std::string_view map) {
  return map.substr(sizeof(Address), sim::kTensorMapBytes - sizeof(Address));
}

}  // namespace

std::string Kernel::pack(void* const* arguments, void* const* extra) const {
  std::string packed(parameter_bytes(), '\0');
  if (packed.empty()) return packed;
  if (arguments != nullptr) {
    for (const Parameter& parameter : parameters)
      std::memcpy(&packed[parameter.offset], *arguments++, parameter.size);
    return packed;
  }
  const void* buffer = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && *extra != nullptr; extra += 2) {
    const auto key = reinterpret_cast<std::size_t>(extra[0]);
    if (key == backend::cuda::kLaunchParameters) buffer = extra[1];
    if (key == backend::cuda::kLaunchParameterBytes) size = *static_cast<const std::size_t*>(extra[1]);
  }
  if (buffer == nullptr || size < packed.size()) throw CudaError{abi::kInvalidValue};
  return {static_cast<const char*>(buffer), packed.size()};
}

std::vector<void*> Launch::arguments() const {
  std::vector<void*> pointers;
  for (const Kernel::Parameter& parameter : kernel->parameters)
    pointers.push_back(const_cast<char*>(&parameters[parameter.offset]));
  return pointers;
}

Launch Launch::for_kernel(const Kernel& other, std::optional<Address> scratch) const {
  const auto sizes_of = [](const std::vector<Kernel::Parameter>& list) {
    return join(list, ", ", [](Kernel::Parameter parameter) { return std::to_string(parameter.size); });
  };
  std::vector<Kernel::Parameter> given = kernel->parameters;
  std::vector<void*> pointers = arguments();
  if (scratch) {
    given.push_back({0, sizeof(Address)});
    pointers.push_back(&*scratch);
  }
  if (!std::ranges::equal(given, other.parameters, {}, &Kernel::Parameter::size, &Kernel::Parameter::size))
    fail("the parameters do not fit: {:.300} takes ({}) bytes, but gets ({})", other.name,
         sizes_of(other.parameters), sizes_of(given));
  Launch launch = *this;
  launch.kernel = &other;
  launch.parameters = other.pack(pointers.data(), nullptr);
  return launch;
}

const Code& Module::code() {
  if (!code_) code_ = unpack_();
  return *code_;
}

const sim::Module& Module::parsed_ptx() {
  if (!parsed_) parsed_.emplace(code().ptx, "PTX");
  return *parsed_;
}

Symbols Module::symbols() {
  if (!code().cubin.empty()) return symbols_of_cubin(code().cubin);
  Symbols symbols;
  for (const sim::Kernel& kernel : parsed_ptx().kernels()) symbols.kernels.push_back(kernel.name);
  for (const sim::Variable& variable : parsed_ptx().variables())
    (variable.is_constant ? symbols.constants : symbols.variables).push_back(variable.name);
  return symbols;
}

bool is_compilers(const std::string& variable) {
  return variable.starts_with('$') || variable.starts_with("_$") || variable.starts_with("__cudart") ||
         variable.starts_with("__unnamed") || variable.starts_with("_ZT");
}

std::uint64_t Gpu::remember(std::uint64_t handle, const Texture& texture) {
  if (handle <= kHandleBits) handle |= kHandleMark;
  textures_[handle] = texture;
  return handle;
}

void Gpu::forget_array(Address array) {
  std::erase_if(textures_, [&](const auto& entry) { return entry.second.memory == array; });
}

const Texture* Gpu::texture_of(std::uint64_t handle) const {
  const auto found = textures_.find(handle);
  return found == textures_.end() ? nullptr : &found->second;
}

void Gpu::remember(const void* encoded, const files::TiledMap& map) {
  maps_[std::string(without_address({static_cast<const char*>(encoded), sim::kTensorMapBytes}))] = map;
}

const files::TiledMap* Gpu::map_at(std::string_view bytes) const {
  const auto found = maps_.find(without_address(bytes));
  return found == maps_.end() ? nullptr : &found->second;
}

std::string download_texels(Gpu& gpu, const Texture& texture) {
  const Image& image = texture.image;
  if (image.storage == Image::Storage::Array) return gpu.download_array(image, texture.memory);
  const std::string rows = gpu.download({texture.memory, image.span_bytes()});
  std::string texels;
  for (std::uint64_t row = 0; row < image.rows(); ++row)
    texels.append(rows, row * image.pitch, image.row_bytes());
  return texels;
}

}  // namespace surefuse::intercept
