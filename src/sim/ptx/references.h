// Which of a file's variables and functions name which others.
#pragma once

#include <set>
#include <string>

#include "sim/ptx/syntax.h"

namespace surefuse::sim::ptx {

/// The variables and functions of the file that a kernel names, directly or through others.
std::set<std::string> reachable_from(const File& file, const std::string& kernel);

/// The functions that an indirect call may reach, whichever kernel took their address.
std::set<std::string> address_taken_functions(const File& file);

}  // namespace surefuse::sim::ptx
