// The public `Program`. It lives here because it parses and prints.
#include "surefuse/program.h"

#include <fcntl.h>

#include <cerrno>

#include "graph/access.h"
#include "graph/binding.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "text/lexer.h"
#include "text/parse.h"
#include "text/print.h"

namespace surefuse {
namespace {

std::vector<Parameter> parameters_of(const graph::Program& program,
                                     const std::vector<graph::NamedValue>& values, bool are_inputs) {
  std::vector<Parameter> parameters;
  for (const graph::NamedValue& named : values) {
    const graph::Node& node = program[named.value];
    Parameter parameter{named.name, node.dtype, {}, are_inputs && node.op == graph::Op::Scalar};
    for (const graph::Expr& extent : node.shape) parameter.shape.push_back(spell(program, extent));
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

}  // namespace

Program Program::parse(std::string_view text, std::string name) {
  return graph::Access::wrap(text::parse(text, std::move(name)));
}

Program Program::load(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string source;
  if (file.is_open() && file.read_all(source, text::kMaxSourceBytes)) return parse(source, path);
  if (errno == EFBIG) text::refuse_long_source(path);
  fail_to("read", path, errno);
}

std::string Program::text() const { return text::print(*graph_); }

std::vector<Parameter> Program::inputs() const { return parameters_of(*graph_, graph_->inputs, true); }

std::vector<Parameter> Program::outputs() const { return parameters_of(*graph_, graph_->outputs, false); }

std::vector<std::string> Program::symbols() const { return graph_->symbols; }

}  // namespace surefuse
