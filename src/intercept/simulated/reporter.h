// Tells the findings of a simulated program, each once however often its kernel or its call is repeated.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "check/waiver.h"
#include "files/json.h"

namespace surefuse::intercept {

class Reporter {
 public:
  struct Told {
    std::string text;  // indented lines
    std::vector<files::Json> findings;
  };
  /// `subject` is the launch, or empty for a call by the host.
  using Listener = std::function<void(const std::string& subject, const Told& told)>;

  Reporter(std::vector<check::Waiver> waivers, Listener listener)
      : waivers_(std::move(waivers)), listener_(std::move(listener)) {}

  /// `ptx` is quoted where the code has no line information.
  void report(const std::string& subject, const std::string& kernel, const std::string& ptx,
              sim::Outcome outcome);
  void report(sim::Finding finding);

 private:
  bool is_worth_telling(const std::string& kernel, const sim::Finding& finding, bool is_allowed);

  std::vector<check::Waiver> waivers_;
  Listener listener_;
  std::set<std::tuple<std::string, sim::FindingKind, int, int>> seen_;
  std::map<std::pair<sim::FindingKind, bool>, int> told_;
};

}  // namespace surefuse::intercept
