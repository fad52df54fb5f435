// The one copy of fmt's implementation, so that nothing depends on its shared library.
#define FMT_HEADER_ONLY
#include "support/format.h"

#include <fmt/format.h>

namespace surefuse {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace surefuse
