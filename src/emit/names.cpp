#include "emit/names.h"

#include "support/format.h"

namespace surefuse::emit {
namespace {

// Keywords, the lower-case macros of compilers and of the C library that nvcc includes, and the names that an
// entry point uses. Each has a space on both sides.
constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float for friend"
    " goto if import inline int long module mutable namespace new noexcept not not_eq nullptr operator or "
    "or_eq"
    " private protected public register reinterpret_cast requires restrict return short signed sizeof static"
    " static_assert static_cast struct switch template this thread_local throw true try typedef typeid"
    " typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " errno i386 linux math_errhandling stderr stdin stdout unix"
    " blockDim blockIdx gridDim threadIdx warpSize block_index instance run_block surefuse ";

constexpr std::size_t kLongestName = 48;

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

/// Letters and digits, with single underscores between them.
std::string legal_stem(std::string_view hint) {
  std::string stem;
  for (const char c : hint.substr(0, kLongestName)) {
    if (is_word_character(c) && c != '_') {
      stem += c;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (!stem.empty() && stem[0] <= '9') stem.insert(0, "v");
  // Headers define macros such as EOF, M_PIf and cudaStreamLegacy, but none as short as the usual sizes.
  if (stem.size() > 2 && (is_upper(stem[0]) || stem.starts_with("cuda") || stem.starts_with("hip"))) {
    for (char& c : stem) c = is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return stem;
}

}  // namespace

std::string Names::fresh(std::string_view hint, std::string_view fallback) {
  std::string stem = legal_stem(hint);
  if (stem.empty()) stem = fallback;
  const auto [entry, is_new] = last_suffix_.try_emplace(stem, 0);
  if (is_new && !helpers_.defines(stem) && kReserved.find(" " + stem + " ") == std::string_view::npos)
    return stem;
  const bool is_letter = stem.size() == 1 && !is_upper(stem[0]);
  for (int& suffix = entry->second;;) {
    std::string name = formatted("{}{}{}", stem, is_letter ? "" : "_", ++suffix);
    if (!helpers_.defines(name) && last_suffix_.try_emplace(name, 0).second) return name;
  }
}

std::string comment(std::string_view text) {
  std::string line = "// ";
  for (const char c : text) {
    // A backslash would join the next line, and so would the trigraph for one.
    const bool is_safe = c >= ' ' && c <= '~' && c != '\\' && !(c == '?' && line.back() == '?');
    line += is_safe ? c : '_';
  }
  while (line.back() == ' ') line.pop_back();
  return line;
}

}  // namespace surefuse::emit
