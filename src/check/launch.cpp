#include "check/launch.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

#include "check/map_argument.h"
#include "reference/reference.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/numbers.h"
#include "support/suggest.h"

namespace surefuse::check {
namespace {

using graph::Literal;

constexpr std::uint32_t kDefaultThreads = 32;
constexpr std::int64_t kMostThreads = 1024;
constexpr std::string_view kScratch = "scratch:";

/// Whether `name` is the kernel's, with or without its namespace and its template arguments.
bool answers_to(const sim::Kernel& kernel, const std::string& name) {
  const std::string plain = "::" + plain_name(kernel.name);
  return plain.ends_with("::" + name) || plain.substr(0, plain.find('<')).ends_with("::" + name);
}

Dim3 extents_of(const std::vector<std::int64_t>& axes) {
  const auto axis = [&](std::size_t i) { return static_cast<std::uint32_t>(i < axes.size() ? axes[i] : 1); };
  return {axis(0), axis(1), axis(2)};
}

class Binder {
 public:
  Binder(const sim::Kernel& kernel, const graph::Program& spec, std::span<const std::int64_t> symbols,
         std::vector<Tensor>& tensors)
      : kernel_(kernel), spec_(spec), symbols_(symbols), tensors_(tensors) {
    for (const Tensor& tensor : tensors) names_.push_back(tensor.name);
    names_.insert(names_.end(), spec.symbols.begin(), spec.symbols.end());
  }

  std::vector<Argument> bind_all(const std::optional<std::vector<std::string>>& given) {
    const std::vector<std::string>& words = given ? *given : names_;
    if (words.size() != kernel_.parameters.size()) {
      fail("{} has {}, but {} {}: {}\nList them with --args{}.", plain_name(kernel_.name),
           counted(kernel_.parameters.size(), "parameter"), given ? "was given" : "the spec has",
           words.size(), join(words, ", "),
           words.size() + 2 == kernel_.parameters.size() ? "; Triton's two last ones can be 0" : "");
    }
    std::vector<Argument> arguments;
    for (; next_ < words.size(); ++next_) arguments.push_back(given ? bind(words[next_]) : named(next_));
    return arguments;
  }

 private:
  const sim::Parameter& parameter() const { return kernel_.parameters[next_]; }

  [[noreturn]] void refuse(std::string_view word, std::string_view reason) const {
    fail("parameter {} of {} is {} of {}, and cannot take {}: {}", next_ + 1, plain_name(kernel_.name),
         parameter().is_float ? "a float" : "a value", counted(parameter().size, "byte"), word, reason);
  }

  std::size_t find(std::string_view name) const {
    return std::find(names_.begin(), names_.end(), name) - names_.begin();
  }

  Argument bind(const std::string& word) {
    if (const std::size_t index = find(word); index < names_.size()) return named(index);
    if (const auto number = parse_number<std::int64_t>(word)) return {word, {}, integer_bits(word, *number)};
    if (const auto number = parse_number<std::uint64_t>(word); number && !parameter().is_float) {
      if (parameter().size != sizeof *number) refuse(word, "that does not fit");
      return {word, {}, *number};
    }
    if (const auto number = parse_number<double>(word)) {
      if (parameter().is_integer) refuse(word, "it needs an integer that fits, written in digits");
      return {word, {}, float_bits(word, *number)};
    }
    if (word.starts_with(kScratch)) return scratch(word);
    if (word.starts_with(kMapPrefix)) return tensor_map(word);
    if (word.find('=') != std::string::npos) return address(word, filled_output(word));
    fail("the argument '{}' is neither a number nor a name of the spec{}\nThe names are {}.", word,
         suggestion(word, names_), join(names_, ", "));
  }

  Argument named(std::size_t index) const {
    const std::string& name = names_[index];
    const std::size_t first_symbol = names_.size() - symbols_.size();
    if (index >= first_symbol) {
      const std::int64_t value = symbols_[index - first_symbol];
      const std::string label = formatted("{}={}", name, value);
      return {label, {}, integer_bits(label, value)};
    }
    if (index >= spec_.inputs.size() || spec_[spec_.inputs[index].value].op != graph::Op::Scalar)
      return address(name, index);
    const Literal value = tensors_[index].values.at(0);
    const std::string label = formatted("{}={}", name, reference::to_string(value));
    if (!graph::is_float(value.dtype)) return {label, {}, integer_bits(label, value.integer())};
    const bool same_size = parameter().size == size_of(value.dtype);
    if (!same_size && !parameter().is_float) refuse(label, formatted("that is {}", name_of(value.dtype)));
    return {label, {}, same_size ? value.bits : float_bits(label, value.real())};
  }

  Argument address(const std::string& label, std::size_t tensor) const {
    if (parameter().size == sim::kTensorMapBytes)
      refuse(label, formatted("a tensor map is given as in map:{}:64x64", label));
    if (parameter().size != sizeof(void*) || parameter().is_float)
      refuse(label, "that is a tensor, which needs a pointer");
    return {label, tensor};
  }

  Argument scratch(const std::string& word) {
    const auto bytes = parse_number<std::int64_t>(word.substr(kScratch.size()));
    if (!bytes || *bytes < 0) fail("'{}' needs a number of bytes, as in scratch:1024", word);
    tensors_.push_back({formatted("scratch (parameter {})", next_ + 1), sim::Role::Scratch,
                        reference::HostTensor::zeros(DType::U8, {*bytes}), true});
    return address(word, tensors_.size() - 1);
  }

  std::size_t tensor_in(const std::string& word, const std::string& name, sim::Role role) const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (tensors_[i].name == name && tensors_[i].role == role) return i;
    }
    fail("'{}' must be OUTPUT=0 or OUTPUT=INPUT, and the spec has no {} '{}'", word,
         role == sim::Role::Input ? "input" : "output", name);
  }

  std::size_t filled_output(const std::string& word) {
    const std::size_t equals = word.find('=');
    const std::size_t index = tensor_in(word, word.substr(0, equals), sim::Role::Output);
    reference::HostTensor& values = tensors_[index].values;
    const std::string source = word.substr(equals + 1);
    if (source == "0") {
      std::fill(values.bytes.begin(), values.bytes.end(), std::byte{0});
    } else {
      const reference::HostTensor& input = tensors_[tensor_in(word, source, sim::Role::Input)].values;
      if (input.dtype != values.dtype || input.size() != values.size()) {
        fail("in '{}' the output is {} and the input is {}, so one cannot start as the other", word,
             reference::spell_type(values.dtype, values.shape),
             reference::spell_type(input.dtype, input.shape));
      }
      values.bytes = input.bytes;
    }
    tensors_[index].filled = true;
    return index;
  }

  Argument tensor_map(const std::string& word) {
    if (parameter().size != sim::kTensorMapBytes) refuse(word, "a tensor map has 128");
    const std::string name = tensor_of_map(word);
    const std::size_t index = name.find('=') == std::string::npos ? find(name) : filled_output(name);
    if (index >= names_.size() - symbols_.size())
      fail("in '{}', the spec has no tensor '{}'{}", word, name, suggestion(name, names_));
    return {word, index, 0, parse_map(word, tensors_[index].values)};
  }

  std::uint64_t integer_bits(std::string_view word, std::int64_t value) const {
    if (parameter().is_float) return float_bits(word, static_cast<double>(value));
    const std::size_t bits = 8 * parameter().size;
    if (bits == 0 || bits > 64) refuse(word, "structures cannot be passed");
    // PTX does not say whether the parameter is signed.
    if (bits < 64 && (value >> bits > 0 || value >> (bits - 1) < -1)) refuse(word, "that does not fit");
    return static_cast<std::uint64_t>(value);
  }

  std::uint64_t float_bits(std::string_view word, double value) const {
    for (const DType dtype : {DType::F16, DType::F32, DType::F64}) {
      if (parameter().size == size_of(dtype)) return Literal::of_real(dtype, value).bits;
    }
    refuse(word, "no float has that size");
  }

  const sim::Kernel& kernel_;
  const graph::Program& spec_;
  std::span<const std::int64_t> symbols_;
  std::vector<Tensor>& tensors_;
  std::vector<std::string> names_;  // of the spec's tensors, then of its symbols
  std::size_t next_ = 0;
};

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

const sim::Kernel& choose_kernel(const sim::Module& module, const Request& request) {
  const std::vector<sim::Kernel>& kernels = module.kernels();
  const std::string& file = request.source.name;
  // CUB's headers add a kernel of their own to every file.
  const auto is_cubs = [](const sim::Kernel& kernel) { return answers_to(kernel, "EmptyKernel"); };
  if (std::all_of(kernels.begin(), kernels.end(), is_cubs))
    fail("{} has no kernel: it needs a __global__ function, and a template must be instantiated", file);
  std::vector<const sim::Kernel*> matches;
  for (const sim::Kernel& kernel : kernels) {
    if (kernel.name == request.kernel) return kernel;
    if (request.kernel.empty() ? !is_cubs(kernel) : answers_to(kernel, request.kernel))
      matches.push_back(&kernel);
  }
  if (matches.size() == 1) return *matches[0];
  const std::string list = join(kernels, "", [](const sim::Kernel& kernel) {
    const std::string plain = plain_name(kernel.name);
    return formatted("\n  {}{}", plain, plain == kernel.name ? "" : formatted(" ({})", kernel.name));
  });
  if (matches.empty()) fail("{} has no kernel named '{}'. Its kernels are:{}", file, request.kernel, list);
  fail("{} has several kernels; choose one with --kernel:{}", file, list);
}

Dim3 choose_grid(const Request& request, const graph::Program& spec, std::span<const std::int64_t> symbols) {
  if (request.tiles.empty()) return request.grid;
  if (request.tiles.size() > 3) fail("a grid has three axes, but {} tiles were given", request.tiles.size());
  std::vector<std::int64_t> axes;
  for (const Tile& tile : request.tiles) {
    const auto symbol = std::find(spec.symbols.begin(), spec.symbols.end(), tile.symbol);
    if (symbol == spec.symbols.end()) {
      fail("a tile covers a symbol, and {} has none named '{}'{}", spec.source_name, tile.symbol,
           suggestion(tile.symbol, spec.symbols));
    }
    if (tile.size < 1) fail("the tile of {} must be at least 1, but is {}", tile.symbol, tile.size);
    axes.push_back(
        std::max<std::int64_t>(ceil_quotient(symbols[symbol - spec.symbols.begin()], tile.size), 1));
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

std::vector<Argument> bind_arguments(const Request& request, const sim::Kernel& kernel,
                                     const graph::Program& spec, std::span<const std::int64_t> symbols,
                                     std::vector<Tensor>& tensors) {
  return Binder(kernel, spec, symbols, tensors).bind_all(request.arguments);
}

std::vector<std::byte> pack_arguments(const backend::Device& device, const sim::Kernel& kernel,
                                      std::span<const Argument> arguments, std::span<void* const> addresses) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    const std::uint64_t bits =
        argument.tensor ? reinterpret_cast<std::uintptr_t>(addresses[*argument.tensor]) : argument.bits;
    std::byte* place = &bytes[kernel.parameters[i].offset];
    if (std::optional<sim::TensorMap> map = argument.map) {
      map->address = bits;
      std::memcpy(place, device.encode(*map).data(), sim::kTensorMapBytes);
    } else {
      std::memcpy(place, &bits, kernel.parameters[i].size);
    }
  }
  return bytes;
}

}  // namespace surefuse::check
