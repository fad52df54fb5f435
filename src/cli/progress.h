// One line on a terminal that says what long work is doing. Nothing of it reaches a file or a pipe.
#pragma once

#include <string>

#include "cli/command.h"
#include "support/stopwatch.h"

namespace surefuse::cli {

class Progress {
 public:
  explicit Progress(const Console& console) : console_(console) {}
  ~Progress() { clear(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(const std::string& step) {
    if (!console_.err_is_terminal) return;
    console_.err(kEraseLine + step + "...\r");  // a message from the library then writes over it
    is_shown_ = true;
    since_shown_ = {};
  }

  /// For steps that may come too fast to read.
  void show_when_slow(const std::string& step) {
    if (since_shown_.seconds() > 0.2) show(step);
  }

  /// Comes before any other output.
  void clear() {
    if (is_shown_) console_.err(kEraseLine);
    is_shown_ = false;
  }

 private:
  static constexpr const char* kEraseLine = "\r\x1b[K";

  const Console& console_;
  bool is_shown_ = false;
  Stopwatch since_shown_;
};

}  // namespace surefuse::cli
