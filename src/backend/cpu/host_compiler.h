// The host's C++ compiler, which makes shared objects of CPU kernels.
#pragma once

#include <memory>

#include "backend/compiler.h"

namespace surefuse::backend {

/// Takes the command in `SUREFUSE_CXX` or `CXX`, or else the first of c++, g++ and clang++ on `PATH`.
std::unique_ptr<Compiler> open_host_compiler();

}  // namespace surefuse::backend
