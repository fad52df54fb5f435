#include "runtime/native/unused_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"
#include "support/kernel_name.h"
#include "support/suggest.h"

namespace surefuse::runtime {
namespace {

constexpr std::size_t kMostSuccessors = 4;

/// The words that two names end with. A release that changes a formula changes the first ones too.
std::size_t shared_words(std::string_view a, std::string_view b) {
  const std::string left = formatted("_{}", without_hash(a));
  const std::string right = formatted("_{}", without_hash(b));
  const auto differs = std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend()).first;
  return without_hash(a).empty() ? 0 : std::count(left.rbegin(), differs, '_');
}

std::string sizes_of_file(const std::string& path) {
  try {
    return sizes_in(read_file(path));
  } catch (const Error&) {
    return "";
  }
}

/// Those that ran as generated and are most like the file, first in their sizes and then in their names.
std::vector<std::string> successors(const std::string& stem, const std::string& sizes,
                                    const KernelsSeen& kernels) {
  std::vector<std::string> best;
  std::pair<bool, std::size_t> most;
  for (const auto& [name, kernel] : kernels) {
    const std::pair likeness(kernel.sizes == sizes, shared_words(stem, name));
    if (kernel.is_replaced || likeness.second == 0 || likeness < most) continue;
    if (std::exchange(most, likeness) < likeness) best.clear();
    if (best.size() < kMostSuccessors) best.push_back(name);
  }
  return best;
}

}  // namespace

std::string sizes_in(std::string_view source) {
  constexpr std::string_view kLead = "// Sizes: ";
  const std::size_t start = source.find(kLead);
  if (start == std::string_view::npos) return "";
  source.remove_prefix(start + kLead.size());
  return std::string(source.substr(0, source.find_first_of(".\n")));
}

std::string why_unused(const std::string& path, const KernelsSeen& kernels) {
  const std::string stem = stem_of(path);
  if (kernels.contains(stem)) return "its kernel ran, but not from this file";

  std::string reason = "no kernel of that name ran";
  const std::string sizes = sizes_of_file(path);
  const std::vector<std::string> likely = successors(stem, sizes, kernels);
  if (likely.empty()) {
    // A well-formed name that is near another's is no misspelling.
    if (!without_hash(stem).empty()) return reason;
    std::vector<std::string> names;
    for (const auto& [name, kernel] : kernels) names.push_back(name);
    return reason + suggestion(stem, names);
  }
  if (const std::string& others = kernels.at(likely[0]).sizes; !sizes.empty() && sizes != others)
    return formatted("{}. It is for the sizes ({}), and {} ran for ({})", reason, sizes, likely[0], others);
  return formatted(
      "{}, but the generated {} did. A name changes with the program, its sizes and layouts, the math "
      "options and "
      "the release of Surefuse. To carry the file over, compare it and its launch with the new source, "
      "which SUREFUSE_KERNEL_DIR saves; then give the new name to the file, its function and its .json",
      reason, join(likely, " or "));
}

}  // namespace surefuse::runtime
