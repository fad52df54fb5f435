// What the library tells users without failing. It goes to stderr, and a process says each thing once.
#pragma once

#include <string>

namespace surefuse {

void note_once(const std::string& message);
void warn_once(const std::string& message);

}  // namespace surefuse
