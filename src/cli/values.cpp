#include "cli/values.h"

#include <algorithm>

#include "support/error.h"
#include "support/numbers.h"

namespace surefuse::cli {

std::int64_t whole_number(std::string_view option, std::string_view text, std::int64_t least,
                          std::int64_t most) {
  const auto number = parse_number<std::int64_t>(text);
  if (!number || *number < least)
    fail("{} needs a whole number of at least {}, but got '{}'", option, least, text);
  if (*number > most) fail("{} can be {} at most, but got {}", option, most, text);
  return *number;
}

int choice(std::string_view option, std::string_view text, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) fail("{} must be one of {}, but got '{}'", option, join(choices, ", "), text);
  return static_cast<int>(found - choices.begin());
}

std::vector<std::string> comma_separated(std::string_view text) {
  std::vector<std::string> pieces;
  for (std::size_t begin = 0; !text.empty() && begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    std::string_view piece = text.substr(begin, end - begin);
    while (piece.starts_with(' ')) piece.remove_prefix(1);
    while (piece.ends_with(' ')) piece.remove_suffix(1);
    pieces.emplace_back(piece);
    begin = end + 1;
  }
  return pieces;
}

}  // namespace surefuse::cli
