// Text files as editors save them.
#pragma once

#include <string>
#include <string_view>

namespace surefuse {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

inline bool looks_like_utf16(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return true;
  return text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0');
}

/// The text without byte-order marks or a DOS end-of-file mark, and as UTF-8 if it was UTF-16. Any other
/// bytes are kept as they are.
std::string as_utf8(std::string_view bytes);

}  // namespace surefuse
