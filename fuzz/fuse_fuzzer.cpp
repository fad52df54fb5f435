// Parses arbitrary text as a program. Anything but an `Error` is a fault, and so is a program that is not
// well formed or does not survive printing.
#include <cstdint>

#include "graph/binding.h"
#include "graph/verify.h"
#include "support/error.h"
#include "text/parse.h"
#include "text/print.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace surefuse;
  graph::Program program;
  try {
    program = text::parse({reinterpret_cast<const char*>(data), size});
  } catch (const Error&) {
    return 0;
  }
  graph::verify(program);
  const graph::Program again = text::parse(text::print(program));
  invariant(again.nodes == program.nodes && again.names == program.names, "printing keeps the program");

  try {
    graph::SymbolBinder binder(program);
    for (const graph::NamedValue& input : program.inputs) {
      binder.match(input, std::vector<std::int64_t>(program[input.value].shape.size(), size % 5));
    }
    binder.solve();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
