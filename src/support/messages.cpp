#include "support/messages.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "support/fork.h"

namespace surefuse {
namespace {

void say_once(const std::string& line) {
  struct Said {
    Mutex mutex;
    std::set<std::string> lines;
  };
  static Said& said = *new Said;  // never destroyed, since some warnings come as the process ends
  const std::lock_guard lock(said.mutex);
  if (said.lines.insert(line).second) std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void note_once(const std::string& message) { say_once("surefuse: note: " + message + "\n"); }
void warn_once(const std::string& message) { say_once("surefuse: warning: " + message + "\n"); }

}  // namespace surefuse
