#include "intercept/replay.h"

#include <algorithm>
#include <cstring>

#include "intercept/bytes.h"
#include "support/files.h"
#include "support/integers.h"

namespace surefuse::intercept {
namespace {

using files::DumpedArgument;

Dim3 dim3_of(files::InterceptedLaunch::Extents extents) { return {extents[0], extents[1], extents[2]}; }

/// Puts the rows of a texture where they lay in their allocation.
void place_rows(std::string& allocation, std::string_view texels, const Image& image, std::int64_t offset) {
  const std::int64_t end = checked_add(offset, checked_mul(image.rows(), image.pitch));
  allocation.resize(std::max<std::size_t>(allocation.size(), end - image.pitch + image.row_bytes()), '\xff');
  for (std::uint64_t row = 0; row < image.rows(); ++row)
    allocation.replace(offset + row * image.pitch, image.row_bytes(),
                       slice(texels, row * image.row_bytes(), image.row_bytes()));
}

}  // namespace

Replay::Replay(std::string folder, files::DumpedLaunch launch, const std::optional<std::string>& replacement,
               Gpu& gpu)
    : folder_(std::move(folder)), dumped_(std::move(launch)), gpu_(gpu) {
  if (!dumped_.intercepted) internal_error("a generated kernel's launch is replayed as another program's");
  const files::InterceptedLaunch& intercepted = *dumped_.intercepted;
  launch_ = {&kernel_, dim3_of(intercepted.grid), dim3_of(intercepted.block),
             static_cast<std::uint32_t>(dumped_.shared_bytes)};
  if (intercepted.cluster) launch_.cluster = dim3_of(*intercepted.cluster);
  launch_.is_cooperative = intercepted.is_cooperative;
  kernel_.name = intercepted.symbol;
  for (const auto& [offset, bytes] : intercepted.parameters) {
    kernel_.parameters.push_back({static_cast<std::size_t>(offset), bytes.size()});
    launch_.parameters.resize(offset);
    launch_.parameters += bytes;
  }
  load_kernel(intercepted, replacement.has_value());
  if (replacement) replacement_.emplace(*replacement, kernel_, gpu);
  restore_memories();
  for (const DumpedArgument& argument : dumped_.arguments) {
    if (argument.reference) restore_reference(argument, *argument.reference);
  }
}

void Replay::load_kernel(const files::InterceptedLaunch& intercepted, bool is_replaced) {
  Code code;
  const bool runs_cubin = !gpu_.is_simulated() && dumped_.target == formatted("sm_{}", gpu_.capability());
  for (const std::string& file : intercepted.code_files) {
    if (file.ends_with(".ptx")) code.ptx = read_text_file(formatted("{}/{}", folder_, file));
    if (file.ends_with(".cubin") && runs_cubin) code.cubin = read_file(formatted("{}/{}", folder_, file));
  }
  if (!code.ptx.empty() || !code.cubin.empty()) {
    module_ = gpu_.load(std::move(code));
    kernel_.module = module_.get();
  } else if (!is_replaced) {
    fail("the dump holds no PTX of {}, so it replays only {}with --with", dumped_.kernel,
         intercepted.code_files.empty() ? "" : formatted("on a GPU of {}, or ", dumped_.target));
  }
}

void Replay::restore_memories() {
  std::map<int, std::string> allocations;
  for (const DumpedArgument& buffer : dumped_.arguments) {
    if (!buffer.reference) continue;
    const files::Reference& reference = *buffer.reference;
    const std::string bytes = files::read_dumped_buffer(folder_, dumped_.file_name_before(buffer), buffer);
    if (!reference.variable.empty()) {
      const std::optional<Range> variable = module_ ? module_->variable(reference.variable) : std::nullopt;
      if (!variable || variable->size != bytes.size())
        fail("the dumped code has no variable {} of {} bytes", reference.variable, bytes.size());
      gpu_.upload(memories_[buffer.memory] = variable->address, bytes);
    } else if (!reference.texture) {
      std::string& allocation = allocations[buffer.memory];
      allocation.replace(0, bytes.size(), bytes);
    } else if (const Image& image = reference.texture->image;
               checked_mul(image.rows(), image.row_bytes()) != buffer.bytes()) {
      fail("the image of {} does not fit its shape", buffer.name);
    } else if (image.storage != Image::Storage::Array) {
      place_rows(allocations[buffer.memory], bytes, image, reference.byte_offset);
    } else if (!memories_.contains(buffer.memory)) {
      memories_[buffer.memory] = gpu_.create_array(image, bytes);
    }
  }
  for (const auto& [memory, bytes] : allocations) {
    if (!memories_.contains(memory))
      gpu_.upload(memories_[memory] = gpu_.allocate(bytes.size(), nullptr), bytes);
  }
}

Texture Replay::texture_of(const DumpedArgument& buffer, const files::Reference& reference) const {
  Texture texture = reference.texture.value_or(Texture());
  texture.memory = memories_.at(buffer.memory) +
                   (texture.image.storage == Image::Storage::Array ? 0 : reference.byte_offset);
  return texture;
}

void Replay::restore_reference(const DumpedArgument& buffer, const files::Reference& reference) {
  const auto put = [&](const auto& value) {
    if (buffer.offset + sizeof value > launch_.parameters.size())
      fail("{} lies outside the parameters", buffer.name);
    std::memcpy(&launch_.parameters[buffer.offset], &value, sizeof value);
  };
  const Address address = memories_.at(buffer.memory) + reference.byte_offset;
  if (reference.texture) {
    put(gpu_.create_texture(texture_of(buffer, reference)));
  } else if (reference.map) {
    put(gpu_.encode(*reference.map, address));
  } else if (reference.variable.empty()) {
    put(address);
  }
}

std::vector<std::string> Replay::run() {
  if (replacement_) {
    replacement_->launch(launch_);
  } else {
    const Kernel loaded = module_->kernel(kernel_.name);
    gpu_.launch(launch_.for_kernel(loaded));
  }
  gpu_.synchronize(nullptr);
  std::vector<std::string> contents(dumped_.arguments.size());
  for (std::size_t i = 0; i < contents.size(); ++i) {
    const DumpedArgument& buffer = dumped_.arguments[i];
    if (!buffer.reference) continue;
    contents[i] =
        buffer.reference->texture
            ? download_texels(gpu_, texture_of(buffer, *buffer.reference))
            : gpu_.download({memories_.at(buffer.memory), static_cast<std::uint64_t>(buffer.bytes())});
  }
  return contents;
}

}  // namespace surefuse::intercept
