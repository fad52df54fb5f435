#include "check/arguments.h"

#include <algorithm>
#include <cstring>

#include "check/launch.h"
#include "check/map_argument.h"
#include "reference/reference.h"
#include "support/error.h"
#include "support/numbers.h"
#include "support/suggest.h"

namespace surefuse::check {
namespace {

using graph::Literal;
using reference::HostTensor;

constexpr std::string_view kScratch = "scratch:";
constexpr std::string_view kUnwritten = ":unwritten";
constexpr std::string_view kInput = "input:";
constexpr std::string_view kOutput = "output:";
constexpr std::ptrdiff_t kMostStructures = 256;

/// What takes a value: a parameter, or a field of one.
struct Slot {
  std::size_t size = 0;
  bool is_float = false;
  bool is_integer = false;
  std::optional<DType> dtype;  // if the user or the spec has said

  static Slot of(DType dtype) {
    return {static_cast<std::size_t>(size_of(dtype)), graph::is_float(dtype), !graph::is_float(dtype), dtype};
  }
};

/// Fields at the offsets that C gives them.
struct Structure {
  std::vector<Argument> fields;
  std::size_t size = 0;
  std::size_t alignment = 1;

  void append(const Structure& member) {
    pad_to(member.alignment);
    for (const Argument& field : member.fields) fields.emplace_back(field).offset += size;
    size += member.size;
  }

  void pad_to(std::size_t multiple) {
    alignment = std::max(alignment, multiple);
    size = (size + multiple - 1) / multiple * multiple;
  }
};

class Binder {
 public:
  Binder(const sim::Kernel& kernel, const Spec& spec, Report& report)
      : kernel_(kernel), spec_(spec), tensors_(report.tensors), labels_(report.arguments) {
    for (const Tensor& tensor : tensors_) names_.push_back(tensor.name);
    first_symbol_ = names_.size();
    for (const auto& [name, value] : spec.symbols) names_.push_back(name);
  }

  std::vector<Argument> bind_all(const std::optional<std::vector<std::string>>& given) {
    const std::vector<std::string>& words = given ? *given : names_;
    if (words.size() != kernel_.parameters.size()) refuse_count(words, given.has_value());
    std::vector<Argument> arguments;
    for (; next_ < words.size(); ++next_) {
      const std::string& word = words[next_];
      const sim::Parameter& parameter = kernel_.parameters[next_];
      labels_.push_back(label_of(word));
      for (const Argument& argument : bind_parameter(word, parameter))
        arguments.emplace_back(argument).offset += parameter.offset;
    }
    return arguments;
  }

 private:
  [[noreturn]] void refuse_count(const std::vector<std::string>& words, bool given) const {
    const std::string has =
        formatted("{} has {}", plain_name(kernel_.name), counted(kernel_.parameters.size(), "parameter"));
    if (!given && !spec_.evaluate)
      fail("{}, and no spec describes them\nList them, as in --args 'input:f32[256],output:f32[256],256'.",
           has);
    fail("{}, but {} {}: {}\nList them with --args{}.", has, given ? "was given" : "the spec has",
         words.size(), join(words, ", "),
         words.size() + 2 == kernel_.parameters.size() ? "; Triton's two last ones can be 0" : "");
  }

  [[noreturn]] void refuse(std::string_view word, std::string_view reason) const {
    fail("{}parameter {} of {} is {} of {}, and cannot take {}: {}", is_field_ ? "a field in " : "",
         next_ + 1, plain_name(kernel_.name), slot_.is_float ? "a float" : "a value",
         counted(slot_.size, "byte"), label_of(word), reason);
  }

  std::size_t find(std::string_view name) const {
    return std::find(names_.begin(), names_.end(), name) - names_.begin();
  }

  /// The value of a symbol or a scalar.
  std::optional<Literal> number_named(std::string_view name) const {
    const std::size_t index = find(name);
    if (index < spec_.inputs.size() && spec_.inputs[index].is_scalar) return tensors_[index].values.at(0);
    if (const auto extent = spec_.symbol(name)) return Literal::of_integer(DType::I64, *extent);
    return std::nullopt;
  }

  std::string label_of(std::string_view word) const {
    const std::optional<Literal> number = number_named(word);
    return number ? formatted("{}={}", word, reference::to_string(*number)) : std::string(word);
  }

  std::vector<Argument> bind_parameter(const std::string& word, const sim::Parameter& parameter) {
    const Slot whole{parameter.size, parameter.is_float, parameter.is_integer};
    is_field_ = word.starts_with('{');
    if (!is_field_) {
      slot_ = whole;
      const bool is_zeroed_structure = word == "0" && parameter.size > sizeof(std::uint64_t);
      return is_zeroed_structure ? std::vector<Argument>{} : std::vector{bind(word)};
    }
    if (std::count(word.begin(), word.end(), '{') > kMostStructures)
      fail("a parameter has too many structures");
    Structure structure = bind_structure(word);
    structure.pad_to(parameter.alignment);
    is_field_ = false;
    slot_ = whole;
    if (structure.size != parameter.size) {
      refuse(word,
             formatted("those fields take {}; a number has 4 unless it has a type, as in i64:N or f64:0.5",
                       counted(structure.size, "byte")));
    }
    return structure.fields;
  }

  Structure bind_structure(const std::string& word) {
    if (!word.ends_with('}')) fail("'{}' needs a closing brace", word);
    Structure structure;
    for (const std::string& item : split_arguments(std::string_view(word).substr(1, word.size() - 2)))
      structure.append(item.starts_with('{') ? bind_structure(item) : bind_field(item));
    structure.pad_to(structure.alignment);
    return structure;
  }

  /// PTX does not show the types of a structure's fields, so they come from the items.
  Structure bind_field(std::string word) {
    const std::size_t colon = word.find(':');
    const auto dtype = colon == std::string::npos ? std::nullopt : graph::find_dtype(word.substr(0, colon));
    if (dtype) {
      slot_ = Slot::of(*dtype);
      word.erase(0, colon + 1);
    } else if (spec_.symbol(word) || parse_number<std::int64_t>(word)) {
      slot_ = Slot::of(DType::I32);
    } else if (const std::optional<Literal> scalar = number_named(word)) {
      slot_ = Slot::of(scalar->dtype);
    } else if (parse_number<double>(word)) {
      slot_ = Slot::of(DType::F32);
    } else {
      slot_ = {word.starts_with(kMapPrefix) ? sim::kTensorMapBytes : sizeof(void*)};
    }
    return {{bind(word)}, slot_.size, std::min(slot_.size, sim::kTensorMapAlignment)};
  }

  Argument bind(const std::string& word) {
    Argument argument = value_of(word);
    argument.size = slot_.size;
    return argument;
  }

  Argument value_of(const std::string& word) {
    if (const std::optional<Literal> number = number_named(word)) return {{}, bits_of(word, *number)};
    if (const std::size_t index = find(word); index < first_symbol_) return address(word, index);
    if (const auto number = parse_number<std::int64_t>(word)) return {{}, integer_bits(word, *number)};
    if (const auto number = parse_number<std::uint64_t>(word); number && !slot_.is_float) {
      if (slot_.size != sizeof *number) refuse(word, "that does not fit");
      return {{}, *number};
    }
    if (const auto number = parse_number<double>(word)) {
      if (slot_.is_integer) refuse(word, "it needs an integer that fits, written in digits");
      return {{}, float_bits(word, *number)};
    }
    if (word.starts_with(kScratch)) return scratch(word);
    if (word.starts_with(kInput) || word.starts_with(kOutput)) return typed_buffer(word);
    if (word.starts_with(kMapPrefix)) return tensor_map(word);
    if (word.find('=') != std::string::npos) return address(word, filled_output(word));
    if (!spec_.evaluate && names_.empty())
      fail("the argument '{}' names nothing, since there is no spec; a buffer is given as in input:f32[256]",
           word);
    fail("the argument '{}' is neither a number nor a name of the spec{}\nThe names are {}.", word,
         suggestion(word, names_), join(names_, ", "));
  }

  std::uint64_t bits_of(std::string_view name, Literal value) const {
    if (!graph::is_float(value.dtype)) return integer_bits(name, value.integer());
    if (slot_.dtype ? slot_.dtype == value.dtype : slot_.size == size_of(value.dtype)) return value.bits;
    if (!slot_.is_float) refuse(name, formatted("that is {}", name_of(value.dtype)));
    return float_bits(name, value.real());
  }

  Argument address(const std::string& word, std::size_t tensor) const {
    if (slot_.size == sim::kTensorMapBytes)
      refuse(word, formatted("a tensor map is given as in map:{}:64x64", word));
    if (slot_.size != sizeof(void*) || slot_.is_float)
      refuse(word, "that is a tensor, which needs a pointer");
    return {tensor};
  }

  Argument add_buffer(const std::string& word, sim::Role role, HostTensor values, bool filled = false) {
    const std::string name = formatted("{} (parameter {})", word.substr(0, word.find(':')), next_ + 1);
    tensors_.push_back({name, role, std::move(values), filled});
    return address(word, tensors_.size() - 1);
  }

  Argument scratch(const std::string& word) {
    std::string_view size = std::string_view(word).substr(kScratch.size());
    const bool is_unwritten = size.ends_with(kUnwritten);
    if (is_unwritten) size.remove_suffix(kUnwritten.size());
    const auto bytes = parse_number<std::int64_t>(size);
    if (!bytes || *bytes < 0)
      fail("'{}' needs a number of bytes, as in scratch:1024 or scratch:1024:unwritten", word);
    return add_buffer(word, sim::Role::Scratch, HostTensor::zeros(DType::U8, {*bytes}), !is_unwritten);
  }

  /// `input:f32[M, 64]` or `output:f32[M]`
  Argument typed_buffer(const std::string& word) {
    const std::size_t type = word.find(':') + 1;
    const std::size_t bracket = word.find('[');
    const std::optional<DType> dtype = graph::find_dtype(word.substr(type, bracket - type));
    if (!dtype || bracket == std::string::npos || !word.ends_with(']'))
      fail("'{}' needs a dtype and a shape, as in input:f32[N,64]", word);
    reference::Extents shape;
    for (const std::string& item : split_arguments(word.substr(bracket + 1, word.size() - bracket - 2))) {
      shape.push_back(spec_.symbol(item).value_or(parse_number<std::int64_t>(item).value_or(-1)));
      if (shape.back() < 0)
        fail("in '{}', '{}' is neither an extent nor a symbol that --dim gives", word, item);
    }
    if (word.starts_with(kOutput))
      return add_buffer(word, sim::Role::Output, HostTensor::poisoned(*dtype, shape));
    const std::uint64_t stream = reference::random_word(spec_.seed, tensors_.size());
    return add_buffer(word, sim::Role::Input, random_tensor(*dtype, shape, stream));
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
    HostTensor& values = tensors_[index].values;
    const std::string source = word.substr(equals + 1);
    if (source == "0") {
      std::fill(values.bytes.begin(), values.bytes.end(), std::byte{0});
    } else {
      const HostTensor& input = tensors_[tensor_in(word, source, sim::Role::Input)].values;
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
    if (slot_.size != sim::kTensorMapBytes) refuse(word, "a tensor map has 128");
    const std::string name = tensor_of_map(word);
    const std::size_t index = name.find('=') == std::string::npos ? find(name) : filled_output(name);
    if (index >= first_symbol_)
      fail("in '{}', the spec has no tensor '{}'{}", word, name, suggestion(name, names_));
    return {index, 0, parse_map(word, tensors_[index].values)};
  }

  std::uint64_t integer_bits(std::string_view word, std::int64_t value) const {
    if (slot_.is_float) return float_bits(word, static_cast<double>(value));
    const std::size_t bits = 8 * slot_.size;
    if (bits == 0 || bits > 64) refuse(word, "a structure is given as in {x,N,0.5}, or as 0");
    // PTX does not say whether the parameter is signed.
    if (bits < 64 && (value >> bits > 0 || value >> (bits - 1) < -1)) refuse(word, "that does not fit");
    return static_cast<std::uint64_t>(value);
  }

  std::uint64_t float_bits(std::string_view word, double value) const {
    for (const DType dtype : {slot_.dtype.value_or(DType::F16), DType::F32, DType::F64}) {
      if (slot_.size == size_of(dtype)) return Literal::of_real(dtype, value).bits;
    }
    refuse(word, "no float has that size");
  }

  const sim::Kernel& kernel_;
  const Spec& spec_;
  std::vector<Tensor>& tensors_;
  std::vector<std::string>& labels_;
  std::vector<std::string> names_;  // of the spec's tensors, then of its symbols
  std::size_t first_symbol_ = 0;

  // What is being bound.
  std::size_t next_ = 0;
  Slot slot_;
  bool is_field_ = false;
};

}  // namespace

std::vector<std::string> split_arguments(std::string_view list) {
  std::vector<std::string> items(list.empty() ? 0 : 1);
  int depth = 0;
  for (const char character : list) {
    depth += (character == '{' || character == '[') - (character == '}' || character == ']');
    if (character == ',' && depth == 0) {
      items.emplace_back();
    } else if (character != ' ') {
      items.back() += character;
    }
  }
  return items;
}

std::vector<Argument> bind_arguments(const Request& request, const sim::Kernel& kernel, const Spec& spec,
                                     Report& report) {
  return Binder(kernel, spec, report).bind_all(request.arguments);
}

std::vector<std::byte> pack_arguments(const backend::Device& device, const sim::Kernel& kernel,
                                      std::span<const Argument> arguments, std::span<void* const> addresses) {
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (const Argument& argument : arguments) {
    const std::uint64_t bits =
        argument.tensor ? reinterpret_cast<std::uintptr_t>(addresses[*argument.tensor]) : argument.bits;
    std::byte* place = &bytes[argument.offset];
    if (std::optional<sim::TensorMap> map = argument.map) {
      map->address = bits;
      std::memcpy(place, device.encode(*map).data(), sim::kTensorMapBytes);
    } else {
      std::memcpy(place, &bits, argument.size);
    }
  }
  return bytes;
}

}  // namespace surefuse::check
