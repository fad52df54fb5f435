// Keeps users' text from becoming markup.
#pragma once

#include <string>
#include <string_view>

namespace surefuse {

/// Safe between tags, and in an attribute with double quotes.
inline std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    switch (character) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      default: result += character;
    }
  }
  return result;
}

}  // namespace surefuse
