#include "diff/lines.h"

#include <algorithm>
#include <span>

#include "support/format.h"

namespace surefuse::diff {
namespace {

using Lines = std::span<const std::string_view>;

constexpr std::size_t kContext = 3;
// The search takes memory in the square of this. Texts that differ more are shown as replaced whole.
constexpr int kMostEdits = 4096;

/// A letter for each line: ' ' if both have it, '-' if only A does, '+' if only B does.
using Script = std::string;

/// For a number of edits: how far into A a path gets on each diagonal k = x - y, from -edits in steps of 2.
class Frontier {
 public:
  explicit Frontier(int edits) : edits_(edits), reach_(edits + 1) {}

  int& operator[](int diagonal) { return reach_[(diagonal + edits_) / 2]; }
  int operator[](int diagonal) const { return reach_[(diagonal + edits_) / 2]; }

  /// Whether the best path with one more edit comes to this diagonal by adding a line, and not by removing
  /// one.
  bool adds_to_reach(int diagonal) const {
    return diagonal < -edits_ || (diagonal < edits_ && (*this)[diagonal - 1] < (*this)[diagonal + 1]);
  }
  int start_on(int diagonal) const {
    return adds_to_reach(diagonal) ? (*this)[diagonal + 1] : (*this)[diagonal - 1] + 1;
  }

 private:
  int edits_;
  std::vector<int> reach_;
};

Script trace_back(const std::vector<Frontier>& frontiers, int diagonal) {
  Script script;
  for (std::size_t edits = frontiers.size() - 1; edits > 0; --edits) {
    const Frontier& earlier = frontiers[edits - 1];
    script.append(frontiers[edits][diagonal] - earlier.start_on(diagonal), ' ');
    const bool adds = earlier.adds_to_reach(diagonal);
    script += adds ? '+' : '-';
    diagonal += adds ? 1 : -1;
  }
  script.append(frontiers[0][0], ' ');
  std::reverse(script.begin(), script.end());
  return script;
}

/// Myers's greedy search for the fewest edits.
Script shortest_script(Lines a, Lines b) {
  std::vector<Frontier> frontiers;
  for (int edits = 0; edits <= kMostEdits && !a.empty() && !b.empty(); ++edits) {
    frontiers.emplace_back(edits);
    for (int diagonal = -edits; diagonal <= edits; diagonal += 2) {
      int x = edits == 0 ? 0 : frontiers[edits - 1].start_on(diagonal);
      while (x < std::ssize(a) && x - diagonal < std::ssize(b) && a[x] == b[x - diagonal]) ++x;
      frontiers[edits][diagonal] = x;
      if (x == std::ssize(a) && x - diagonal == std::ssize(b)) return trace_back(frontiers, diagonal);
    }
  }
  return Script(a.size(), '-') + Script(b.size(), '+');
}

/// The end of the hunk that holds the edit at `first`.
std::size_t end_of_hunk(const Script& script, std::size_t first) {
  const std::size_t gap = script.find(Script(2 * kContext + 1, ' '), first);
  const std::size_t last = script.find_last_not_of(' ', gap);
  return std::min(last + 1 + kContext, script.size());
}

std::string range(std::size_t before, std::size_t count) {
  return formatted("{},{}", count == 0 ? before : before + 1, count);
}

}  // namespace

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

std::string unified_diff(std::string_view a, std::string_view b, std::string_view label_a,
                         std::string_view label_b) {
  if (a == b) return "";
  const std::vector<std::string_view> lines_a = split_lines(a);
  const std::vector<std::string_view> lines_b = split_lines(b);
  const Script script = shortest_script(lines_a, lines_b);

  std::string text = formatted("--- {}\n+++ {}\n", label_a, label_b);
  std::size_t done = 0;
  std::size_t in_a = 0;
  std::size_t in_b = 0;
  for (std::size_t edit = 0; (edit = script.find_first_not_of(' ', done)) != Script::npos;) {
    const std::size_t skipped = edit - done - std::min(edit - done, kContext);
    const std::size_t start_a = in_a += skipped;
    const std::size_t start_b = in_b += skipped;
    const std::size_t end = end_of_hunk(script, edit);
    std::string hunk;
    for (done += skipped; done < end; ++done) {
      hunk += script[done];
      hunk += script[done] == '+' ? lines_b[in_b] : lines_a[in_a];
      if (!hunk.ends_with('\n')) hunk += "\n\\ No newline at end of file\n";
      in_a += script[done] != '+' ? 1 : 0;
      in_b += script[done] != '-' ? 1 : 0;
    }
    text +=
        formatted("@@ -{} +{} @@\n{}", range(start_a, in_a - start_a), range(start_b, in_b - start_b), hunk);
  }
  return text;
}

}  // namespace surefuse::diff
