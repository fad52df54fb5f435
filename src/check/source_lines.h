// Quotes the lines that findings point at.
#pragma once

#include "check/report.h"
#include "check/request.h"

namespace surefuse::check {

/// Fills in `Report::source_lines`.
void quote_source_lines(const Source& source, Report& report);

}  // namespace surefuse::check
