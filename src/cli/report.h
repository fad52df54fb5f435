// What every JSON report starts with.
#pragma once

#include "files/json.h"

namespace surefuse::cli {

/// It rises only if a member goes or changes its meaning.
constexpr int kReportVersion = 1;

inline files::Json empty_report() { return files::Json::object({{"version", kReportVersion}}); }

}  // namespace surefuse::cli
