#include "runtime/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::runtime {
namespace {

/// Any multiple of `step` from 0 to `most` times it.
struct Term {
  std::int64_t step = 1;
  std::int64_t most = 0;
};

/// Decides whether terms can add up to a number in a range. That is hard in general, but real strides nest,
/// so taking the largest step first leaves one or two choices at each level.
class SumSearch {
 public:
  explicit SumSearch(std::vector<Term> terms) {
    std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) { return a.step < b.step; });
    for (const Term& term : terms) {
      if (term.step == 0 || term.most == 0) continue;
      if (levels_.back().term.step != term.step) {
        levels_.push_back(
            {{term.step, 0}, levels_.back().total, std::gcd(levels_.back().divisor, term.step)});
      }
      levels_.back().term.most += term.most;
      levels_.back().total = checked_add(levels_.back().total, checked_mul(term.step, term.most));
    }
  }

  bool may_reach(std::int64_t low, std::int64_t high) { return search(levels_.size() - 1, low, high); }

 private:
  struct Level {
    Term term;
    std::int64_t total = 0;    // the greatest sum of this term and the smaller ones
    std::int64_t divisor = 0;  // of every such sum
  };

  bool search(std::size_t depth, std::int64_t low, std::int64_t high) {
    const Level& level = levels_[depth];
    if (high < 0 || low > level.total) return false;
    if (low <= 0 || --steps_left_ < 0) return true;
    if (round_up(low, level.divisor) > high) return false;

    const std::int64_t step = level.term.step;
    const std::int64_t first = std::max<std::int64_t>(0, ceil_quotient(low - levels_[depth - 1].total, step));
    const std::int64_t last = std::min(level.term.most, high / step);
    for (std::int64_t times = first; times <= last; ++times) {
      if (search(depth - 1, low - times * step, high - times * step)) return true;
    }
    return false;
  }

  std::vector<Level> levels_{{{0, 0}}};
  int steps_left_ = 1 << 20;
};

void add_byte_steps(const Buffer& buffer, std::vector<Term>& terms) {
  for (std::size_t axis = 0; axis < buffer.shape().size(); ++axis) {
    if (buffer.shape()[axis] < 2) continue;
    terms.push_back({std::abs(buffer.strides()[axis]) * size_of(buffer.dtype()), buffer.shape()[axis] - 1});
  }
}

}  // namespace

ByteRange byte_range(const Buffer& buffer) {
  const Reach reach = reach_of(buffer.shape(), buffer.strides());
  if (reach.begin == reach.end) return {};
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
  const int size = size_of(buffer.dtype());
  return {address + checked_mul(reach.begin, size), address + checked_mul(reach.end, size)};
}

std::pmr::vector<Meeting> find_meetings(List<Argument> inputs, List<Buffer> outputs,
                                        std::pmr::memory_resource& memory) {
  struct Placed {
    ByteRange range;
    std::int64_t number;
  };
  const auto first_output = static_cast<std::int64_t>(inputs.size());
  std::pmr::vector<Placed> placed(&memory);
  placed.reserve(inputs.size() + outputs.size());
  for (std::int64_t i = 0; i < first_output; ++i) {
    if (const auto* buffer = std::get_if<Buffer>(&inputs[i])) placed.push_back({byte_range(*buffer), i});
  }
  for (std::int64_t i = 0; i < outputs.size(); ++i)
    placed.push_back({byte_range(outputs[i]), first_output + i});
  std::sort(placed.begin(), placed.end(), [](const Placed& a, const Placed& b) {
    return a.range.begin != b.range.begin ? a.range.begin < b.range.begin : a.number < b.number;
  });

  std::pmr::vector<Meeting> meetings(&memory);
  for (auto low = placed.begin(); low != placed.end(); ++low) {
    for (auto high = low + 1; high != placed.end() && high->range.begin < low->range.end; ++high) {
      if (std::max(low->number, high->number) < first_output) continue;
      meetings.push_back(
          {low->number, high->number, static_cast<std::int64_t>(high->range.begin - low->range.begin)});
    }
  }
  // By number, or the same updates in place at other addresses would be another signature.
  std::sort(meetings.begin(), meetings.end());
  return meetings;
}

bool may_overlap(const Buffer& a, const Buffer& b) {
  const ByteRange range_a = byte_range(a);
  const ByteRange range_b = byte_range(b);
  if (range_a.end <= range_b.begin || range_b.end <= range_a.begin) return false;

  // Steps up from a's lowest byte and down from b's highest must meet, but for the bytes within two elements.
  std::vector<Term> terms;
  add_byte_steps(a, terms);
  add_byte_steps(b, terms);
  const auto distance = static_cast<std::int64_t>(range_b.end - 1 - range_a.begin);
  const int within_elements = size_of(a.dtype()) - 1 + size_of(b.dtype()) - 1;
  return SumSearch(std::move(terms)).may_reach(distance - within_elements, distance);
}

bool may_overlap_itself(const Buffer& buffer) {
  if (element_count(buffer.shape()) == 0) return false;
  std::vector<Term> axes;
  add_byte_steps(buffer, axes);

  // Of the axes on which two elements differ, take the last: there they are 1 to `most` apart, and on each
  // earlier one -`most` to `most`. Counted from the least of each range, these steps must add up to `origin`.
  std::vector<Term> earlier;
  std::int64_t origin = 0;
  for (const Term& axis : axes) {
    std::vector<Term> terms = earlier;
    terms.push_back({axis.step, axis.most - 1});
    if (SumSearch(std::move(terms)).may_reach(origin - axis.step, origin - axis.step)) return true;
    earlier.push_back({axis.step, checked_mul(axis.most, 2)});
    origin = checked_add(origin, axis.step * axis.most);
  }
  return false;
}

bool coincide(const Buffer& a, const Buffer& b) {
  if (a.data() != b.data() || size_of(a.dtype()) != size_of(b.dtype())) return false;
  if (!std::equal(a.shape().begin(), a.shape().end(), b.shape().begin(), b.shape().end())) return false;
  for (std::size_t axis = 0; axis < a.shape().size(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

}  // namespace surefuse::runtime
