#include "support/version.h"

namespace surefuse {

std::string_view version() { return SUREFUSE_VERSION; }

}  // namespace surefuse
