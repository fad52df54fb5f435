#include "runtime/native/replacement.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "backend/parameters.h"
#include "runtime/native/launch_file.h"
#include "runtime/tensor_maps.h"
#include "support/error.h"
#include "support/files.h"

namespace surefuse::runtime {
namespace {

using backend::Format;
using Role = backend::Region::Role;

std::vector<Format> formats_of(const backend::Device& device) {
  std::vector<Format> formats{Format::Source, Format::Ptx, Format::Binary};
  std::erase_if(formats, [&](Format format) { return format != Format::Source && !device.loads(format); });
  return formats;
}

std::optional<Format> format_of(const backend::Device& device, const std::string& path) {
  for (const Format format : formats_of(device)) {
    if (path.ends_with(formatted(".{}", backend::file_extension(device.target(), format)))) return format;
  }
  return std::nullopt;
}

/// Loaders trust an object's tables, and crash on a file that was cut short.
void check_whole(const std::string& object) {
  if (!object.starts_with(ELFMAG)) return;
  Elf64_Ehdr header{};
  std::memcpy(&header, object.data(), std::min(object.size(), sizeof header));
  const auto holds = [&](std::uint64_t offset, std::uint64_t count, std::uint64_t size) {
    return offset <= object.size() && count * size <= object.size() - offset;
  };
  if (!holds(0, 1, sizeof header) || !holds(header.e_shoff, header.e_shnum, header.e_shentsize) ||
      !holds(header.e_phoff, header.e_phnum, header.e_phentsize)) {
    fail("the file is cut short");
  }
}

/// A shared object does not tell its functions' parameters, so the compiler is made to check them.
std::string signature_checks(const LaunchFile& launches) {
  std::string text = R"(
namespace surefuse::signature {
template <class Parameters, class First, class End>
constexpr bool fits(int (*)(Parameters*, First, End)) { return sizeof(First(1) % End(1)) == 8 && sizeof(First) == sizeof(End); }
constexpr bool fits(...) { return false; }
}
namespace surefuse {
)";
  for (const LaunchFile::Step& step : launches.steps) {
    text += formatted(
        "static_assert(signature::fits(&{}), \"its parameters must be (const void* parameters, long long "
        "first_block, long long end_block), and its result an int\");\n",
        step.entry.name);
  }
  return text + "}\n";
}

std::string read_code(const std::string& path, const LaunchFile& launches, const backend::Device& device,
                      CodeMaker& maker) {
  const std::optional<Format> format = format_of(device, path);
  if (!format) {
    fail("device {} takes only {}", device.name(), join(formats_of(device), ", ", [&](Format taken) {
           return formatted(".{}", backend::file_extension(device.target(), taken));
         }));
  }
  if (format == Format::Ptx) return read_text_file(path);
  if (format == Format::Source) {
    return maker.compile(launches.steps.back().entry.name,
                         read_text_file(path) + (device.target().is_gpu() ? "" : signature_checks(launches)));
  }
  std::string object = read_file(path);
  check_whole(object);
  return object;
}

/// An array may stand for a run of parameters, as in a kernel that does the work of several launches.
bool fits(const std::vector<std::size_t>& taken, const std::vector<std::size_t>& given) {
  auto next = given.begin();
  for (const std::size_t size : taken) {
    if (next == given.end()) return false;
    const std::size_t element = *next;
    const auto count = static_cast<std::ptrdiff_t>(size > sizeof(void*) ? size / element : 1);
    if (count > given.end() - next || count * element != size ||
        std::count(next, next + count, element) != count)
      return false;
    next += count;
  }
  return next == given.end();
}

class Replacement final : public backend::Kernel {
 public:
  Replacement(const std::string& path, const GeneratedKernel& kernel, backend::Device& device,
              CodeMaker& maker)
      : path_(path),
        parameters_(kernel.parameters),
        device_(device),
        launches_(launch_file_beside(path, kernel)) {
    const std::string code = read_code(path, launches_, device, maker);
    for (const LaunchFile::Step& step : launches_.steps) {
      kernels_.push_back(device.load(step.entry, code));
      const bool takes_maps = !launches_.scratch_bytes && takes_tensor_maps(*kernels_.back(), kernel);
      check_parameters(step.entry.name, *kernels_.back(), takes_maps ? kernel.maps.size() : 0);
      if (takes_maps) kernels_.back() = load_with_maps(device, step.entry, code, kernel);
    }
  }

  void launch(const backend::Launch& original) const override {
    std::vector<std::int64_t> values;
    values.reserve(parameters_.size());
    for (const KernelParameter& parameter : parameters_) {
      const bool is_integer = !parameter.is_pointer && graph::is_integer(parameter.dtype);
      values.push_back(is_integer ? parameter.value_in(original.parameters).integer() : 0);
    }

    std::vector<std::byte> parameters(original.parameters.begin(), original.parameters.end());
    std::vector<backend::Region> regions(original.regions.begin(), original.regions.end());
    const std::int64_t scratch_bytes =
        launches_.scratch_bytes ? evaluate("scratch_bytes", *launches_.scratch_bytes, values, 0, kMost) : 0;
    const backend::Memory scratch(device_, scratch_bytes, original.stream);
    if (launches_.scratch_bytes) {
      backend::pack_parameter(parameters, reinterpret_cast<std::uintptr_t>(scratch.data()), sizeof(void*));
      regions.push_back({"scratch", Role::Scratch, scratch.data(), 1, {scratch_bytes}, {1}});
    }

    for (std::size_t step = 0; step < kernels_.size(); ++step) {
      for (backend::Region& region : regions) {  // no one of several launches has to write all of an output
        if (region.role == Role::Input || region.role == Role::InOut || kernels_.size() == 1) continue;
        region.role = step == 0 ? Role::Scratch : Role::InOut;
      }
      backend::Launch launch = original;
      launch.parameters = parameters;
      launch.regions = regions;
      if (const auto& grid = launches_.steps[step].grid) {
        const int most_rows = device_.target().is_gpu() ? kMostGridRows : 1;
        launch.blocks = evaluate("grid's x", (*grid)[0], values, 1, kMost);
        launch.blocks_y = static_cast<int>(evaluate("grid's y", (*grid)[1], values, 1, most_rows));
        launch.blocks_z = static_cast<int>(evaluate("grid's z", (*grid)[2], values, 1, most_rows));
      }
      kernels_[step]->launch(launch);
    }
  }

 private:
  static constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  static constexpr int kMostGridRows = 65535;

  std::int64_t evaluate(const char* what, const graph::Expr& formula, std::span<const std::int64_t> values,
                        std::int64_t least, std::int64_t most) const {
    const std::int64_t value = graph::evaluate(formula, values);
    if (value < least || value > most) {
      fail("cannot launch the replacement {}: its {} is {}, and must be at {} {}", path_, what, value,
           value < least ? "least" : "most", value < least ? least : most);
    }
    return value;
  }

  void check_parameters(const std::string& name, const backend::Kernel& kernel, std::size_t maps) const {
    std::vector<std::size_t> given;
    std::vector<std::string> names;
    for (const KernelParameter& parameter : parameters_) {
      given.push_back(parameter.size());
      names.push_back(
          formatted("{}{} {}", name_of(parameter.dtype), parameter.is_pointer ? "*" : "", parameter.name));
    }
    if (launches_.scratch_bytes) {
      given.push_back(sizeof(void*));
      names.emplace_back("void* scratch");
    }
    given.insert(given.end(), maps, sizeof(backend::EncodedTensorMap));
    names.insert(names.end(), maps, "a tensor map");
    const std::vector<std::size_t> taken = kernel.parameter_sizes().value_or(given);
    if (fits(taken, given)) return;
    fail("the parameters do not fit: {} takes ({}) bytes, but gets ({}) for ({})", name, join(taken, ", "),
         join(given, ", "), join(names, ", "));
  }

  std::string path_;
  std::vector<KernelParameter> parameters_;
  backend::Device& device_;
  LaunchFile launches_;
  std::vector<std::unique_ptr<backend::Kernel>> kernels_;  // one for each step
};

}  // namespace

bool can_load(const backend::Device& device, const std::string& path) {
  return format_of(device, path).has_value();
}

std::unique_ptr<backend::Kernel> load_replacement(const std::string& path, const GeneratedKernel& kernel,
                                                  backend::Device& device, CodeMaker& maker) {
  try {
    return std::make_unique<Replacement>(path, kernel, device, maker);
  } catch (const Error& error) {
    fail("cannot use the replacement {}: {}", path, error.what());
  }
}

}  // namespace surefuse::runtime
