#include "runtime/observe/capture.h"

#include <algorithm>
#include <array>

#include "runtime/overlap.h"
#include "runtime/signature.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::runtime {
namespace {

using backend::Region;
using files::DumpedArgument;

constexpr std::array<std::pair<Region::Role, DumpedArgument::Role>, 4> kRoles{
    {{Region::Role::Input, DumpedArgument::Role::Input},
     {Region::Role::Output, DumpedArgument::Role::Output},
     {Region::Role::InOut, DumpedArgument::Role::InOut},
     {Region::Role::Scratch, DumpedArgument::Role::Scratch}}};

DumpedArgument::Role dumped_role(Region::Role role) {
  return std::find_if(kRoles.begin(), kRoles.end(), [&](const auto& pair) { return pair.first == role; })
      ->second;
}

std::byte* element(const Buffer& buffer, std::int64_t offset) {
  return static_cast<std::byte*>(const_cast<void*>(buffer.data())) + offset * size_of(buffer.dtype());
}

std::string download_elements(backend::Device& device, const Buffer& buffer) {
  const std::size_t size = size_of(buffer.dtype());
  const Reach reach = reach_of(buffer.shape(), buffer.strides());
  std::string image((reach.end - reach.begin) * size, '\0');
  device.download(image.data(), element(buffer, reach.begin), image.size());
  const std::vector<std::int64_t> contiguous = contiguous_strides(buffer.shape());
  if (image.empty() || std::equal(contiguous.begin(), contiguous.end(), buffer.strides().begin()))
    return image;

  std::string packed;
  packed.reserve(element_count(buffer.shape()) * size);
  for_each_offset(buffer.shape(), buffer.strides(),
                  [&](std::int64_t offset) { packed.append(image, (offset - reach.begin) * size, size); });
  return packed;
}

/// Run by run, since the memory between the elements belongs to others.
void fill_with_ones(backend::Device& device, const Buffer& buffer) {
  if (element_count(buffer.shape()) == 0) return;
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;
  for (std::size_t i = 0; i < buffer.shape().size(); ++i)
    axes.emplace_back(buffer.strides()[i], buffer.shape()[i]);
  std::sort(axes.begin(), axes.end());
  std::int64_t run = 1;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  for (const auto& [stride, extent] : axes) {
    if (stride == run) {
      run *= extent;
    } else {
      shape.push_back(extent);
      strides.push_back(stride);
    }
  }
  const std::string ones(run * size_of(buffer.dtype()), '\xff');
  for_each_offset(shape, strides, [&](std::int64_t offset) {
    device.upload(element(buffer, offset), ones.data(), ones.size());
  });
}

struct Placed {
  Buffer buffer;
  std::size_t argument;
};

/// Says how the buffers lie to each other, in terms that are the same in every run.
void describe_memory(const std::vector<Placed>& buffers, std::vector<DumpedArgument>& arguments) {
  std::vector<const Placed*> by_address;
  for (const Placed& placed : buffers) {
    arguments[placed.argument].memory = static_cast<int>(placed.argument);
    if (element_count(placed.buffer.shape()) > 0) by_address.push_back(&placed);
  }
  std::sort(by_address.begin(), by_address.end(), [](const Placed* a, const Placed* b) {
    return byte_range(a->buffer).begin < byte_range(b->buffer).begin;
  });

  for (auto first = by_address.begin(); first != by_address.end();) {
    ByteRange group = byte_range((*first)->buffer);
    std::size_t least = (*first)->argument;
    auto last = first;
    for (; last != by_address.end() && byte_range((*last)->buffer).begin < group.end; ++last) {
      group.end = std::max(group.end, byte_range((*last)->buffer).end);
      least = std::min(least, (*last)->argument);
    }
    for (; first != last; ++first) {
      DumpedArgument& argument = arguments[(*first)->argument];
      argument.memory = static_cast<int>(least);
      argument.memory_offset =
          static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>((*first)->buffer.data()) -
                                    group.begin / kVectorBytes * kVectorBytes);
    }
  }
}

}  // namespace

Region::Role region_role(DumpedArgument::Role role) {
  return std::find_if(kRoles.begin(), kRoles.end(), [&](const auto& pair) { return pair.second == role; })
      ->first;
}

CapturedLaunch capture_launch(backend::Device& device, const backend::Kernel& kernel,
                              const GeneratedKernel& generated, const backend::Launch& launch) {
  CapturedLaunch captured{{.kernel = generated.entry.name,
                           .target = device.target().name,
                           .blocks = launch.blocks,
                           .threads = generated.entry.threads,
                           .shared_bytes = generated.entry.shared_bytes,
                           .maps = generated.maps}};
  std::vector<DumpedArgument>& arguments = captured.description.arguments;
  std::vector<Placed> buffers;
  for (const KernelParameter& parameter : generated.parameters) {
    DumpedArgument argument{.name = parameter.name,
                            .offset = static_cast<std::int64_t>(parameter.offset),
                            .dtype = parameter.dtype};
    if (parameter.is_pointer) {
      invariant(buffers.size() < launch.regions.size(), "a captured launch has a region for each pointer");
      const Region& region = launch.regions[buffers.size()];
      argument.role = dumped_role(region.role);
      argument.shape = region.shape;
      argument.strides = region.strides;
      buffers.push_back(
          {Buffer(region.data, parameter.dtype, region.shape, region.strides), arguments.size()});
    } else {
      argument.bits = parameter.value_in(launch.parameters).bits;
    }
    arguments.push_back(std::move(argument));
  }
  describe_memory(buffers, arguments);
  captured.contents.resize(arguments.size());
  captured.earlier_contents.resize(arguments.size());

  device.synchronize(launch.stream);
  for (const Placed& placed : buffers) {
    DumpedArgument& argument = arguments[placed.argument];
    const bool is_shared_with_a_writer =
        std::any_of(buffers.begin(), buffers.end(), [&](const Placed& other) {
          const DumpedArgument& theirs = arguments[other.argument];
          return &other != &placed && theirs.memory == argument.memory &&
                 (argument.is_written() || theirs.is_written()) && may_overlap(placed.buffer, other.buffer);
        });
    argument.updated_in_place = argument.role == DumpedArgument::Role::InOut ||
                                (argument.role == DumpedArgument::Role::Input && is_shared_with_a_writer);
    if (argument.updated_in_place) {
      captured.earlier_contents[placed.argument] = download_elements(device, placed.buffer);
    } else if (argument.role == DumpedArgument::Role::Scratch && !is_shared_with_a_writer) {
      fill_with_ones(device, placed.buffer);
    }
  }

  kernel.launch(launch);
  device.synchronize(launch.stream);
  for (const Placed& placed : buffers)
    captured.contents[placed.argument] = download_elements(device, placed.buffer);
  return captured;
}

}  // namespace surefuse::runtime
