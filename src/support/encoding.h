// Text files as editors save them.
#pragma once

#include <string>
#include <string_view>

namespace surefuse {

/// As UTF-8, without byte-order marks or a DOS end-of-file mark. UTF-16 is converted if it has its mark, and
/// is otherwise an `Error` about the file `name`. Any other bytes are kept as they are.
std::string as_utf8(std::string_view bytes, std::string_view name);

}  // namespace surefuse
