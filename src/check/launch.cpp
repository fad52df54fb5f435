#include "check/launch.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

#include "support/error.h"
#include "support/integers.h"
#include "support/suggest.h"

namespace surefuse::check {
namespace {

constexpr std::uint32_t kDefaultThreads = 32;
constexpr std::int64_t kMostThreads = 1024;

/// Whether `name` is the kernel's, with or without its namespace and its template arguments.
bool answers_to(const sim::Kernel& kernel, const std::string& name) {
  const std::string plain = "::" + plain_name(kernel.name);
  return plain.ends_with("::" + name) || plain.substr(0, plain.find('<')).ends_with("::" + name);
}

Dim3 extents_of(const std::vector<std::int64_t>& axes) {
  const auto axis = [&](std::size_t i) { return static_cast<std::uint32_t>(i < axes.size() ? axes[i] : 1); };
  return {axis(0), axis(1), axis(2)};
}

// CUB's headers add a kernel of their own to every file.
bool is_cubs(const sim::Kernel& kernel) { return answers_to(kernel, "EmptyKernel"); }

}  // namespace

std::string plain_name(const std::string& kernel) {
  if (!kernel.starts_with("_Z")) return kernel;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(kernel.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!demangled) return kernel;
  std::string name = demangled.get();
  if (name.starts_with("void ")) name.erase(0, std::strlen("void "));
  int depth = 0;
  for (std::size_t i = name.size(); i-- > 0;) {
    depth += (name[i] == ')') - (name[i] == '(');
    if (depth == 0 && name[i] == '(') return name.substr(0, i);
  }
  return name;
}

std::vector<const sim::Kernel*> find_kernels(const sim::Module& module, const std::string& name) {
  std::vector<const sim::Kernel*> matches;
  for (const sim::Kernel& kernel : module.kernels()) {
    if (kernel.name == name) return {&kernel};
    if (name.empty() ? !is_cubs(kernel) : answers_to(kernel, name)) matches.push_back(&kernel);
  }
  return matches;
}

const sim::Kernel& choose_kernel(const sim::Module& module, const std::string& file,
                                 const std::string& name) {
  const std::vector<sim::Kernel>& kernels = module.kernels();
  if (std::all_of(kernels.begin(), kernels.end(), is_cubs))
    fail("{} has no kernel: it needs a __global__ function, and a template needs --kernel 'NAME<ARGUMENTS>'",
         file);
  const std::vector<const sim::Kernel*> matches = find_kernels(module, name);
  if (matches.size() == 1) return *matches[0];
  const std::string list = join(kernels, "", [](const sim::Kernel& kernel) {
    const std::string plain = plain_name(kernel.name);
    return formatted("\n  {}{}", plain, plain == kernel.name ? "" : formatted(" ({})", kernel.name));
  });
  if (matches.empty()) fail("{} has no kernel named '{}'. Its kernels are:{}", file, name, list);
  fail("{} has several kernels; choose one with --kernel:{}", file, list);
}

Dim3 choose_grid(const Request& request, const Spec& spec) {
  if (request.tiles.empty()) return request.grid;
  if (request.tiles.size() > 3) fail("a grid has three axes, but {} tiles were given", request.tiles.size());
  std::vector<std::int64_t> axes;
  for (const Tile& tile : request.tiles) {
    const std::optional<std::int64_t> extent = spec.symbol(tile.symbol);
    if (!extent) {
      fail("a tile covers a symbol, and {} has none named '{}'{}", spec.name.empty() ? "--dim" : spec.name,
           tile.symbol, suggestion(tile.symbol, spec.symbol_names()));
    }
    if (tile.size < 1) fail("the tile of {} must be at least 1, but is {}", tile.symbol, tile.size);
    axes.push_back(std::max<std::int64_t>(ceil_quotient(*extent, tile.size), 1));
    if (axes.back() > std::numeric_limits<std::int32_t>::max())
      fail("{} needs {} tiles, which is more than a grid holds", tile.symbol, axes.back());
  }
  return extents_of(axes);
}

Dim3 choose_block(const Request& request, const sim::Kernel& kernel) {
  if (request.block) return *request.block;
  if (kernel.required_block) return *kernel.required_block;
  if (request.tiles.empty()) return {kDefaultThreads};
  std::vector<std::int64_t> axes;
  std::int64_t threads = 1;
  for (const Tile& tile : request.tiles) {
    axes.push_back(tile.size);
    threads *= std::min(tile.size, kMostThreads + 1);
  }
  if (threads > kMostThreads) {
    fail("a tile of {} has more elements than a block has threads; give the block with --block",
         join(axes, " by "));
  }
  return extents_of(axes);
}

}  // namespace surefuse::check
