// Findings that the user knows of, and that are to be reported without failing the kernel.
#pragma once

#include <string>
#include <string_view>

#include "sim/simulator.h"

namespace surefuse::check {

inline constexpr std::string_view kWrongResult = "wrong-result";

struct Waiver {
  std::string kind;
  std::string file;  // the end of a path; empty for anywhere
  int line = 0;

  /// Either line of a race will do.
  bool covers(const sim::Finding& finding) const;
};

/// `KIND` or `KIND@FILE:LINE`
Waiver parse_waiver(const std::string& text);

}  // namespace surefuse::check
