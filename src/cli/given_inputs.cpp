#include "cli/given_inputs.h"

#include <algorithm>

#include "files/npy.h"
#include "files/safetensors.h"
#include "graph/binding.h"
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

class InputReader {
 public:
  explicit InputReader(const graph::Program& program) : program_(program), sources_(program.inputs.size()) {
    for (const graph::NamedValue& input : program.inputs) names_.push_back(input.name);
    tensors.resize(names_.size());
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
    const bool means_a_file = is_file(value) || value.ends_with(".npy") || value.ends_with(".safetensors");
    if (!means_a_file && (node.shape.empty() || parse_number<double>(value))) {
      fail("'{}' is {}, and cannot be '{}'", name, type_of(input), value);
    }
    const std::string bytes = read_file(value);
    if (files::is_npy(bytes) || !value.ends_with(".safetensors")) {
      return give(input, files::parse_npy(bytes, value), value);
    }
    const files::Safetensors file(bytes, value);
    give(input, file.tensor(file.names().size() == 1 ? file.names()[0] : name), value);
  }

  /// Takes the tensors that have an input's name, but for the inputs that are `overridden`.
  void read_bundle(const std::string& path, const std::vector<bool>& overridden) {
    const std::string bytes = read_file(path);
    if (files::is_npy(bytes)) {
      fail("say which input {} is for, as in --input {}={}", path, names_.empty() ? "x" : names_[0], path);
    }
    const files::Safetensors file(bytes, path);
    bool useful = false;
    for (std::size_t input = 0; input < names_.size(); ++input) {
      if (std::find(file.names().begin(), file.names().end(), names_[input]) == file.names().end()) continue;
      useful = true;
      if (!overridden[input]) give(input, file.tensor(names_[input]), path);
    }
    if (!useful) {
      fail("{} holds none of the inputs {}, but {:.200}", path, join(names_, ", "),
           file.names().empty() ? "is empty" : join(file.names(), ", "));
    }
  }

  std::vector<std::optional<HostTensor>> tensors;

 private:
  std::size_t find(const std::string& name) const {
    return std::find(names_.begin(), names_.end(), name) - names_.begin();
  }

  std::string type_of(std::size_t input) const {
    return graph::spell_type(program_, program_.inputs[input].value);
  }

  void give(std::size_t input, HostTensor tensor, const std::string& source) {
    if (tensors[input]) fail("'{}' is given twice: by {} and by {}", names_[input], sources_[input], source);
    const DType dtype = program_[program_.inputs[input].value].dtype;
    const bool rounds = tensor.dtype == DType::F32 && graph::is_narrow_float(dtype) && dtype != DType::F16;
    if (tensor.dtype != dtype && !rounds) {
      fail("'{}' is {}, but {} holds {}", names_[input], type_of(input), source,
           reference::spell_type(tensor.dtype, tensor.shape));
    }
    tensors[input] = rounds ? reference::convert_floats(tensor, dtype) : std::move(tensor);
    sources_[input] = source;
  }

  const graph::Program& program_;
  std::vector<std::string> names_;
  std::vector<std::string> sources_;
};

}  // namespace

std::vector<std::optional<HostTensor>> read_given_inputs(const graph::Program& program,
                                                         const std::vector<std::string>& options) {
  InputReader reader(program);
  std::vector<std::string> bundles;
  for (const std::string& option : options) {
    reader.names_an_input(option) ? reader.read_named(option) : bundles.push_back(option);
  }
  std::vector<bool> overridden;
  for (const std::optional<HostTensor>& tensor : reader.tensors) overridden.push_back(tensor.has_value());
  for (const std::string& path : bundles) reader.read_bundle(path, overridden);
  return std::move(reader.tensors);
}

}  // namespace surefuse::cli
