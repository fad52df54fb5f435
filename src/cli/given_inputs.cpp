#include "cli/given_inputs.h"

#include <algorithm>
#include <cmath>

#include "files/npy.h"
#include "files/safetensors.h"
#include "graph/binding.h"
#include "reference/reference.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/suggest.h"

namespace surefuse::cli {
namespace {

using graph::Literal;
using reference::HostTensor;

std::optional<Literal> parse_literal(DType dtype, std::string_view text) {
  if (graph::is_float(dtype)) {
    const auto real = parse_number<double>(text);
    return real ? std::optional(Literal::of_real(dtype, *real)) : std::nullopt;
  }
  if (dtype == DType::Bool && (text == "true" || text == "True")) text = "1";
  if (dtype == DType::Bool && (text == "false" || text == "False")) text = "0";
  const auto integer = parse_number<std::int64_t>(text);
  if (!integer || Literal::of_integer(dtype, *integer).integer() != *integer) return std::nullopt;
  return Literal::of_integer(dtype, *integer);
}

/// An input's name cannot have the dots that a checkpoint's names have.
std::string without_dots(std::string name) {
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
}

/// The tensors that an input's name may mean. The best are those of that very name, then `norm.weight` for
/// `norm_weight`, and then `layers.0.norm.weight` for `norm_weight` or `weight`.
std::vector<std::string> candidates_for(const std::string& input, const std::vector<std::string>& tensors) {
  if (std::find(tensors.begin(), tensors.end(), input) != tensors.end()) return {input};
  std::vector<std::string> wholes;
  std::vector<std::string> endings;
  for (const std::string& tensor : tensors) {
    if (!without_dots(tensor).ends_with(input)) continue;
    if (tensor.size() == input.size()) {
      wholes.push_back(tensor);
    } else if (tensor[tensor.size() - input.size() - 1] == '.') {
      endings.push_back(tensor);
    }
  }
  return wholes.empty() ? endings : wholes;
}

/// NumPy makes f64 and i64 unless it is told otherwise, and has no bf16 or fp8.
bool may_narrow(DType from, DType to) {
  if (from == DType::F32) return graph::is_narrow_float(to) && to != DType::F16;
  if (from == DType::F64) return graph::is_float(to);
  return from == DType::I64 && !graph::is_float(to) && to != DType::Bool;
}

/// Floats are rounded. Throws an `Error` for a 64-bit element that is beyond the dtype's range.
HostTensor narrowed(const HostTensor& tensor, DType dtype, const std::string& source) {
  if (tensor.dtype == DType::F32) return reference::convert_floats(tensor, dtype);
  const bool is_float = graph::is_float(dtype);
  HostTensor result = HostTensor::zeros(dtype, tensor.shape);
  for (std::int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const Literal wide = tensor.at(i);
    const Literal narrow =
        is_float ? Literal::of_real(dtype, wide.real()) : Literal::of_integer(dtype, wide.integer());
    if (is_float ? std::isfinite(wide.real()) && !std::isfinite(narrow.real())
                 : wide.integer() != narrow.integer()) {
      fail("element {} of {} is {}, which {} cannot hold", i, source, reference::to_string(wide),
           name_of(dtype));
    }
    result.set(i, narrow);
  }
  return result;
}

class InputReader {
 public:
  InputReader(const graph::Program& program, const Console& console)
      : program_(program), console_(console), sources_(program.inputs.size()) {
    for (const graph::NamedValue& input : program.inputs) names_.push_back(input.name);
    given.tensors.resize(names_.size());
  }

  bool names_an_input(const std::string& option) const {
    const std::size_t equals = option.find('=');
    return equals != std::string::npos &&
           (find(option.substr(0, equals)) < names_.size() || !is_file(option));
  }

  void read_named(const std::string& option) {
    const std::string name = option.substr(0, option.find('='));
    const std::string value = option.substr(name.size() + 1);
    const std::size_t input = find(name);
    if (input == names_.size()) {
      fail("{} has no input '{}'{}\nIts inputs are {}.", program_.source_name, name, suggestion(name, names_),
           join(names_, ", "));
    }
    const graph::Node& node = program_[program_.inputs[input].value];
    const std::optional<Literal> literal = parse_literal(node.dtype, value);
    if (literal && node.shape.empty()) {
      HostTensor tensor = HostTensor::zeros(node.dtype, {});
      tensor.set(0, *literal);
      return give(input, std::move(tensor), value);
    }
    constexpr std::string_view kPick = ".safetensors:";
    if (const std::size_t pick = value.find(kPick); pick != value.npos && !is_file(value)) {
      const std::string path = value.substr(0, pick + kPick.size() - 1);
      const std::string bytes = read_input_file(path);
      return give(input, files::Safetensors(bytes, path).tensor(value.substr(path.size() + 1)), value);
    }
    const bool means_a_file = is_file(value) || value.ends_with(".npy") || value.ends_with(".safetensors");
    if (!means_a_file && (node.shape.empty() || parse_number<double>(value))) {
      fail("'{}' is {}, and cannot be '{}'", name, type_of(input), value);
    }
    const std::string bytes = read_input_file(value);
    if (files::is_npy(bytes) || !value.ends_with(".safetensors")) {
      return give(input, files::parse_npy(bytes, value), value);
    }
    const files::Safetensors file(bytes, value);
    give(input, file.tensor(file.names().size() == 1 ? file.names()[0] : tensor_for(input, file, value)),
         value);
  }

  /// Takes the tensors that have an input's name, but for the inputs that are `overridden`.
  void read_bundle(const std::string& path, const std::vector<bool>& overridden) {
    const std::string bytes = read_input_file(path);
    if (files::is_npy(bytes)) {
      fail("say which input {} is for, as in --input {}={}", path, names_.empty() ? "x" : names_[0], path);
    }
    const files::Safetensors file(bytes, path);
    bool useful = false;
    for (std::size_t input = 0; input < names_.size(); ++input) {
      if (candidates_for(names_[input], file.names()).empty()) continue;
      useful = true;
      if (!overridden[input]) give(input, file.tensor(tensor_for(input, file, path)), path);
    }
    if (!useful) {
      fail("{} holds none of the inputs {}, but {:.200}", path, join(names_, ", "),
           file.names().empty() ? "is empty" : join(file.names(), ", "));
    }
  }

  GivenInputs given;

 private:
  std::string read_input_file(const std::string& path) {
    given.from_files = true;
    return read_file(path);
  }

  std::string tensor_for(std::size_t input, const files::Safetensors& file, const std::string& path) const {
    const std::string& name = names_[input];
    const std::vector<std::string> candidates = candidates_for(name, file.names());
    if (candidates.empty()) return name;  // the file's error suggests another
    if (candidates.size() > 1) {
      fail("'{}' could be any of {} tensors in {}: {:.200}\nPick one, as in --input {}={}:{}", name,
           candidates.size(), path, join(candidates, ", "), name, path, candidates[0]);
    }
    if (without_dots(candidates[0]) != name)
      console_.note(formatted("taking '{}' from {}:{}", name, path, candidates[0]));
    return candidates[0];
  }

  std::size_t find(const std::string& name) const {
    return std::find(names_.begin(), names_.end(), without_dots(name)) - names_.begin();
  }

  std::string type_of(std::size_t input) const {
    return graph::spell_type(program_, program_.inputs[input].value);
  }

  void give(std::size_t input, HostTensor tensor, const std::string& source) {
    if (given.tensors[input])
      fail("'{}' is given twice: by {} and by {}", names_[input], sources_[input], source);
    const DType dtype = program_[program_.inputs[input].value].dtype;
    if (tensor.dtype != dtype && !may_narrow(tensor.dtype, dtype)) {
      fail("'{}' is {}, but {} holds {}", names_[input], type_of(input), source,
           reference::spell_type(tensor.dtype, tensor.shape));
    }
    given.tensors[input] = tensor.dtype == dtype ? std::move(tensor) : narrowed(tensor, dtype, source);
    sources_[input] = source;
  }

  const graph::Program& program_;
  const Console& console_;
  std::vector<std::string> names_;
  std::vector<std::string> sources_;
};

}  // namespace

GivenInputs read_given_inputs(const graph::Program& program, const std::vector<std::string>& options,
                              const Console& console) {
  InputReader reader(program, console);
  std::vector<std::string> bundles;
  for (const std::string& option : options) {
    reader.names_an_input(option) ? reader.read_named(option) : bundles.push_back(option);
  }
  std::vector<bool> overridden;
  for (const std::optional<HostTensor>& tensor : reader.given.tensors)
    overridden.push_back(tensor.has_value());
  for (const std::string& path : bundles) reader.read_bundle(path, overridden);
  return std::move(reader.given);
}

}  // namespace surefuse::cli
