// Turns a family into one kernel, and runs it.
#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "families.h"
#include "operands.h"

namespace surefuse::conformance {

struct Form {
  std::string code;
  std::string result;
  std::vector<std::string> inputs;
};

std::vector<std::string> split(const std::string& text, char separator);
/// Every choice of a pattern's `<a|b>`.
std::vector<std::string> expand(const std::string& pattern);

std::vector<Form> forms_of(const Family& family);

/// `kCases` results for the first form, then for the second, and so on.
std::vector<std::uint64_t> run_forms(backend::Device& device, const std::vector<Form>& forms);

}  // namespace surefuse::conformance
