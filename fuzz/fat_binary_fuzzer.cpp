// Gives arbitrary bytes to the readers of fat binaries and cubins. Anything but an `Error` is a fault.
#include <cstdint>

#include "intercept/cubin.h"
#include "intercept/fat_binary.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace surefuse;
  for (const int capability : {75, 90}) {
    try {
      const intercept::Code code =
          intercept::code_in({reinterpret_cast<const char*>(data), size}, capability);
      invariant(code.ptx.find('\0') == std::string::npos, "PTX is text");
      if (!code.cubin.empty()) intercept::symbols_of_cubin(code.cubin);
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
