// Values and verdicts as they appear in JSON reports.
#pragma once

#include "files/json_fwd.h"
#include "reference/reference.h"

namespace surefuse::files {

Json to_json(graph::Literal value);
Json to_json(const reference::Verdict& verdict);

}  // namespace surefuse::files
