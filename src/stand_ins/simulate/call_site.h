// The place in the host's source from which the current call came.
#pragma once

#include <string>

namespace surefuse::intercept {

/// "add.cu:12, from add.cu:40". Empty without `addr2line`, or if the program was built without `-g`.
std::string describe_call_site();

}  // namespace surefuse::intercept
