// Files of tensors that Surefuse does not read, but can name.
#pragma once

#include <string_view>

namespace surefuse::files {

/// For bytes that a reader has rejected: if they are of a known format, throws an `Error` that says what to
/// do.
void refuse_other_formats(std::string_view bytes);

}  // namespace surefuse::files
