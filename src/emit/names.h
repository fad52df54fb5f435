// Keeps users' text from becoming code: any name becomes a distinct identifier, and any comment one line.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "emit/helpers.h"

namespace surefuse::emit {

inline bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

class Names {
 public:
  explicit Names(const HelperLibrary& helpers) : helpers_(helpers) {}

  /// An identifier as near to `hint` as is safe, or to `fallback` if nothing of the hint can be kept.
  std::string fresh(std::string_view hint, std::string_view fallback);

 private:
  const HelperLibrary& helpers_;
  std::unordered_map<std::string, int> last_suffix_;  // of every name given out
};

/// `// text`, in characters that can neither end the comment nor continue it.
std::string comment(std::string_view text);

}  // namespace surefuse::emit
