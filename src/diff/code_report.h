// A comparison of generated code, for a terminal, a script or a browser.
#pragma once

#include <string>

#include "diff/code.h"
#include "files/json_fwd.h"

namespace surefuse::diff {

std::string text_report(const CodeComparison& comparison);
void add_to_json(files::Json& object, const CodeComparison& comparison);
/// One page that loads nothing else. `a` and `b` name the folders.
std::string html_report(const CodeComparison& comparison, const std::string& a, const std::string& b);

}  // namespace surefuse::diff
