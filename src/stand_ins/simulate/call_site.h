// The place in the host's source from which the current call came.
#pragma once

#include <string>

namespace surefuse::intercept {

/// "add.cu:12, from add.cu:40". Empty unless the program was built with `-g`, and `addr2line` is there to
/// read that.
std::string describe_call_site();

}  // namespace surefuse::intercept
