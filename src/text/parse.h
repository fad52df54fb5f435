// Reads the `.fuse` language, which docs/reference/language.md describes.
#pragma once

#include <string>
#include <string_view>

#include "graph/program.h"

namespace surefuse::text {

/// The newest version of the language, and the one that `print` writes.
constexpr int kFormatVersion = 2;

/// Throws an `Error` of the form "file:line:column: error: ...", followed by the line and a caret.
graph::Program parse(std::string_view source, std::string source_name = "<text>");

}  // namespace surefuse::text
