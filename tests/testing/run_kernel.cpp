#include "testing/run_kernel.h"

#include "backend/parameters.h"
#include "support/format.h"

namespace surefuse::test {

LoadedKernel::LoadedKernel(backend::Device& device, const backend::Entry& entry, const std::string& source)
    : device_(device) {
  const auto compiler = backend::open_compiler(device.target());
  kernel_ = device.load(entry, compiler->compile(entry.name, source, device.format()).code);
}

void LoadedKernel::run(std::int64_t blocks, const std::vector<KernelArgument>& arguments) const {
  std::vector<backend::Memory> memories;
  std::vector<backend::Region> regions;
  std::vector<std::byte> parameters;
  std::int64_t bytes_moved = 0;
  for (const KernelArgument& argument : arguments) {
    std::byte* data = memories.emplace_back(device_, argument.is_pointer ? argument.bytes : 0).data();
    if (!argument.is_pointer) {
      backend::pack_parameter(parameters, argument.bits, argument.bytes);
      continue;
    }
    device_.upload(data, argument.host, argument.bytes);
    backend::pack_parameter(parameters, reinterpret_cast<std::uintptr_t>(data), sizeof(data));
    const auto size = static_cast<std::int64_t>(argument.bytes);
    regions.push_back({formatted("parameter {}", memories.size() - 1), argument.role, data, 1, {size}, {1}});
    bytes_moved += size;
  }

  kernel_->launch({blocks, bytes_moved, parameters, regions});
  device_.synchronize(nullptr);

  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].role == backend::Region::Role::Input) continue;
    device_.download(arguments[i].host, memories[i].data(), arguments[i].bytes);
  }
}

}  // namespace surefuse::test
