#include "harness.h"

#include <cstring>

#include "backend/cuda/nvrtc.h"
#include "support/error.h"

namespace surefuse::sim {

std::string compile_to_ptx(const std::string& source, std::vector<std::string> flags,
                           const std::string& architecture) {
  flags.insert(flags.end(), {"--gpu-architecture=" + architecture, "--std=c++17", "--generate-line-info"});
  return backend::Nvrtc().compile("kernel.cu", source, flags).ptx;
}

std::string ptx_kernel(const std::string& parameters, const std::string& body, const std::string& before) {
  return formatted(
      ".version 8.3\n.target sm_90\n.address_size 64\n{}.visible .entry k({}) {{\n"
      ".reg .pred %p<20>; .reg .b16 %h<20>; .reg .b32 %r<20>; .reg .b64 %rd<20>;\n{}\n}}\n",
      before, parameters, body);
}

Trial::Trial(const std::string& ptx, Dim3 grid, Dim3 block) : launch{grid, block}, module_(ptx) {
  launch.parameters.resize(module_.kernels().at(0).parameter_bytes);
}

Trial& Trial::add_buffer(const Buffer& buffer) {
  launch.buffers.push_back(buffer);
  return value(buffer.data);
}

Trial& Trial::add_bytes(const void* bytes, size_t size) {
  const Parameter& parameter = module_.kernels().at(0).parameters.at(next_parameter_++);
  invariant(parameter.size == size, "an argument has its parameter's size");
  std::memcpy(&launch.parameters[parameter.offset], bytes, size);
  return *this;
}

std::string problems(const Outcome& outcome) {
  std::string text = outcome.trap ? formatted("trap: {}\n", outcome.trap->message) : "";
  for (const Finding& finding : outcome.findings) {
    const Site site = finding.site.value_or(Site{});
    text += formatted("{} (line {}, PTX line {}): {}\n", name_of(finding.kind), site.source_line,
                      site.ptx_line, finding.message);
  }
  return text;
}

std::set<std::string> kinds(const Outcome& outcome) {
  std::set<std::string> names;
  for (const Finding& finding : outcome.findings) names.emplace(name_of(finding.kind));
  return names;
}

}  // namespace surefuse::sim
