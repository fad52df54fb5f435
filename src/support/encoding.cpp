#include "support/encoding.h"

#include <iconv.h>

#include "support/error.h"

namespace surefuse {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

std::string from_utf16(std::string bytes, std::string_view name) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread != 0) fail("{}: its UTF-16 is broken at byte {}", name, bytes.size() - unread);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string as_utf8(std::string_view bytes, std::string_view name) {
  std::string text(bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(std::move(text), name);
  if (text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0'))
    fail("{}: this looks like UTF-16 without its byte-order mark; save it as UTF-8", name);
  while (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  if (text.ends_with('\x1A')) text.pop_back();
  return text;
}

}  // namespace surefuse
