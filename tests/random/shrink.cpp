#include "random/shrink.h"

#include <algorithm>

#include "surefuse/error.h"

namespace surefuse::test {
namespace {

/// The first name that a statement defines, if it is not an input.
std::string defined_by(const std::string& statement) {
  return statement.starts_with("input") ? "" : statement.substr(0, statement.find_first_of(", "));
}

/// Every case that is one step simpler, the largest steps first.
std::vector<RandomCase> simpler_than(const RandomCase& given) {
  std::vector<RandomCase> all;
  const auto another = [&]() -> RandomCase& { return all.emplace_back(given); };
  for (std::size_t count = 1; count < given.statements.size(); ++count) {
    if (defined_by(given.statements[count - 1]).empty()) continue;
    RandomCase& cut = another();
    cut.statements.resize(count);
    cut.outputs = {defined_by(cut.statements.back())};
    cut.setup.in_place.clear();
  }
  for (const auto list : {&RandomCase::outputs, &RandomCase::schedule, &RandomCase::statements}) {
    for (std::ptrdiff_t i = std::ssize(given.*list) - 1; i >= 0; --i) {
      std::vector<std::string>& items = another().*list;
      items.erase(items.begin() + i);
    }
  }
  for (const auto layouts : {&RunSetup::input_layouts, &RunSetup::output_layouts}) {
    for (const auto& entry : given.setup.*layouts) (another().setup.*layouts).erase(entry.first);
  }
  if (!given.setup.in_place.empty()) another().setup.in_place.clear();
  // Strides were chosen for the sizes.
  const bool can_resize =
      given.setup.input_layouts.empty() && given.setup.output_layouts.empty() && given.setup.in_place.empty();
  for (const auto& [symbol, extent] : given.setup.dims) {
    if (can_resize && extent > 3) another().setup.dims[symbol] = extent / 2;
  }
  return all;
}

bool is_valid_or_faults(const RandomCase& candidate) {
  try {
    return is_valid(candidate);
  } catch (const InternalError&) {
    return true;
  }
}

}  // namespace

RandomCase shrink(RandomCase failing, const std::function<bool(const RandomCase&)>& fails) {
  while (true) {
    std::vector<RandomCase> candidates = simpler_than(failing);
    const auto simpler = std::find_if(candidates.begin(), candidates.end(), [&](const RandomCase& each) {
      return is_valid_or_faults(each) && fails(each);
    });
    if (simpler == candidates.end()) return failing;
    failing = std::move(*simpler);
  }
}

}  // namespace surefuse::test
