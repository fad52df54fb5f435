#include "runtime/generated_kernel.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "backend/parameters.h"
#include "emit/emit.h"
#include "emit/names.h"
#include "support/format.h"

namespace surefuse::runtime {

graph::Literal KernelParameter::value_in(std::span<const std::byte> packed) const {
  graph::Literal value{dtype};
  std::memcpy(&value.bits, packed.data() + offset, size());
  return value;
}

std::vector<KernelParameter> parameters_of(const ir::Kernel& kernel) {
  std::vector<KernelParameter> parameters;
  std::vector<std::byte> packed;
  std::set<std::string> taken;
  for (const ir::Parameter& declared : kernel.parameters) {
    KernelParameter parameter{declared.name, declared.dtype, declared.buffer != ir::kNone};
    std::string& name = parameter.name;
    std::replace_if(
        name.begin(), name.end(), [](char c) { return !emit::is_word_character(c); }, '_');
    if (name.empty() || (name[0] >= '0' && name[0] <= '9')) name.insert(0, "_");
    while (!taken.insert(name).second) name += formatted("_{}", parameters.size());
    parameter.offset = backend::pack_parameter(packed, 0, parameter.size());
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

GeneratedKernel generate(const ir::Kernel& kernel, const plan::Target& target) {
  return {{kernel.name, kernel.threads, kernel.shared_bytes},
          parameters_of(kernel),
          emit::source(kernel, target),
          kernel.maps};
}

}  // namespace surefuse::runtime
