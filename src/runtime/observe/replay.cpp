#include "runtime/observe/replay.h"

#include <algorithm>
#include <cstring>

#include "backend/parameters.h"
#include "emit/emit.h"
#include "runtime/native/replacement.h"
#include "runtime/tensor_maps.h"
#include "support/error.h"
#include "support/files.h"
#include "support/layout.h"

namespace surefuse::runtime {

using files::DumpedArgument;

Replay::Replay(std::string folder, files::DumpedLaunch launch, const std::optional<std::string>& replacement,
               backend::Device& device)
    : folder_(std::move(folder)),
      launch_(std::move(launch)),
      device_(device),
      generated_{{launch_.kernel, launch_.threads, launch_.shared_bytes}} {
  for (const DumpedArgument& argument : launch_.arguments) {
    generated_.parameters.push_back(
        {argument.name, argument.dtype, argument.is_buffer(), static_cast<std::size_t>(argument.offset)});
  }
  generated_.maps = launch_.maps;
  restore_memories();
  pack_arguments();

  CodeMaker maker(device);
  if (replacement) {
    kernel_ = load_replacement(*replacement, generated_, device, maker);
  } else {
    const std::string source = read_file(
        formatted("{}/{}{}", folder_, launch_.source_stem(), emit::file_extension(device.target())));
    kernel_ = load_with_maps(device, generated_.entry, maker.compile(launch_.kernel, source), generated_);
  }
}

void Replay::restore_memories() {
  std::map<int, std::string> images;  // all ones where nothing was read, which is NaN in every float dtype
  for (const DumpedArgument& buffer : launch_.arguments) {
    if (!buffer.is_buffer()) continue;
    const bool is_read = !buffer.is_written() || buffer.updated_in_place;
    const std::string elements = files::read_dumped_buffer(folder_, launch_.file_name_before(buffer), buffer);
    const int size = size_of(buffer.dtype);
    std::string& image = images[buffer.memory];
    const std::size_t end = buffer.memory_offset + reach_of(buffer.shape, buffer.strides).end * size;
    image.resize(std::max(image.size(), end), '\xff');
    if (!is_read || elements.empty()) continue;
    const char* next = elements.data();
    for_each_offset(buffer.shape, buffer.strides, [&](std::int64_t offset) {
      std::memcpy(&image[buffer.memory_offset + offset * size], next, size);
      next += size;
    });
  }
  for (const auto& [number, image] : images) {
    device_.upload(memories_.try_emplace(number, device_, image.size()).first->second.data(), image.data(),
                   image.size());
  }
}

void Replay::pack_arguments() {
  for (const DumpedArgument& argument : launch_.arguments) {
    if (!argument.is_buffer()) {
      backend::pack_parameter(parameters_, argument.bits, size_of(argument.dtype));
      continue;
    }
    std::byte* data = memories_.at(argument.memory).data() + argument.memory_offset;
    backend::pack_parameter(parameters_, reinterpret_cast<std::uintptr_t>(data), sizeof(data));
    regions_.push_back({argument.name, region_role(argument.role), data, size_of(argument.dtype),
                        argument.shape, argument.strides});
  }
}

CapturedLaunch Replay::run() const {
  backend::Launch launch{.blocks = launch_.blocks, .parameters = parameters_, .regions = regions_};
  for (const DumpedArgument& argument : launch_.arguments) launch.bytes_moved += argument.bytes();
  return capture_launch(device_, *kernel_, generated_, launch);
}

}  // namespace surefuse::runtime
