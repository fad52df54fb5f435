#include "schedule/scheduler.h"

#include <vector>

#include "support/format.h"

namespace surefuse::schedule {

std::string describe(std::initializer_list<std::pair<std::string_view, std::int64_t>> parameters) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : parameters) {
    if (value > 1) settings.push_back(formatted("{}={}", name, value));
  }
  return join(settings, " ");
}

}  // namespace surefuse::schedule
