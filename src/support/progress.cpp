#include "support/progress.h"

#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "support/fork.h"
#include "support/format.h"
#include "support/stopwatch.h"

namespace surefuse {
namespace {

constexpr double kSecondsOfSilence = 2;
constexpr const char* kEraseLine = "\r\x1b[K";

struct Line {
  Mutex mutex;
  std::size_t done = 0;
  std::size_t total = 0;
  Stopwatch stopwatch;
  bool is_shown = false;
};

Line& line() {
  static Line& line = *new Line;  // never destroyed, since a thread may still compile as the process ends
  return line;
}

}  // namespace

CompileProgress::CompileProgress(std::size_t kernels) : left_(kernels) {
  const std::lock_guard lock(line().mutex);
  if (line().total == 0) line().stopwatch = {};
  line().total += kernels;
}

void CompileProgress::finish_one() {
  const std::lock_guard lock(line().mutex);
  --left_;
  ++line().done;
  if (line().stopwatch.seconds() < kSecondsOfSilence || isatty(STDERR_FILENO) == 0) return;
  const std::string text =
      formatted("{}surefuse: compiled {} of {} kernels...\r", kEraseLine, line().done, line().total);
  std::fputs(text.c_str(), stderr);
  line().is_shown = true;
}

CompileProgress::~CompileProgress() {
  const std::lock_guard lock(line().mutex);
  line().total -= left_;
  if (line().done < line().total) return;
  if (line().is_shown) std::fputs(kEraseLine, stderr);
  line().done = line().total = 0;
  line().is_shown = false;
}

}  // namespace surefuse
