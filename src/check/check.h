// Runs anyone's GPU kernel, and judges its results against a program and its accesses by the simulator's
// checks. This header is all that a front end needs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "check/report.h"
#include "check/request.h"
#include "files/json.h"
#include "graph/program.h"
#include "reference/random_inputs.h"

namespace surefuse::check {

/// The ranges of the inputs that the user does not give.
inline constexpr reference::RandomOptions kRandomInputs{.float_limit = 0.5, .integer_limit = 100'000};

/// `inputs` has one tensor for each of the spec's. A faulty kernel gives a report that has not passed; an
/// `Error` means that it could not be compiled or launched. A caller that has the outputs' values passes them
/// as `expected`, and the spec then gives only names and types.
Report check_kernel(const Request& request, const graph::Program& spec, std::span<const std::int64_t> symbols,
                    std::vector<reference::HostTensor> inputs,
                    std::vector<reference::HostTensor> expected = {});

/// The verdicts. With `log`, or if the kernel failed, also the launch, the values and the accesses.
std::string to_text(const Report& report, bool log);

/// Adds the report's members to a JSON object.
void add_report(files::Json& object, const Report& report);

/// A page that needs no other file, and draws each block's accesses on the tensors.
std::string to_html(const Report& report);

}  // namespace surefuse::check
