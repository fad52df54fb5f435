// Runs anyone's GPU kernel, and judges its results against a program and its accesses by the simulator's
// checks. This header is all that a front end needs.
#pragma once

#include <string>

#include "check/report.h"
#include "check/request.h"
#include "check/spec.h"
#include "files/json_fwd.h"

namespace surefuse::check {

/// Tries each kind of input until one fails, and describes that launch, or else the first. A faulty kernel
/// gives a report that has not passed; an `Error` means that it could not be compiled or launched.
Report check_kernel(const Request& request, const Spec& spec);

/// The findings alone, indented, each with its source lines.
std::string list_findings(const Report& report);

/// The verdicts. With `log`, or if the kernel failed, also the launch, the values and the accesses.
std::string to_text(const Report& report, bool log);

files::Json entry_json(const Entry& entry);

/// Adds the report's members to a JSON object.
void add_report(files::Json& object, const Report& report);

/// A page that needs no other file, and draws each block's accesses on the tensors.
std::string to_html(const Report& report);

}  // namespace surefuse::check
