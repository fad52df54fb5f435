#include "lower/workspace.h"

#include <algorithm>
#include <map>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

constexpr std::int64_t kAlignment = 256;

std::int64_t bytes_of(const Temporary& temporary) {
  std::int64_t bytes = size_of(temporary.dtype);
  for (const std::int64_t extent : temporary.shape) bytes = checked_mul(bytes, extent);
  return round_up(bytes, kAlignment);
}

/// The gaps between what is in use, from each one's start to its end. Everything past the last is free too.
class FreeSpace {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                                  [&](const auto& each) { return each.second - each.first >= bytes; });
    if (gap == gaps_.end()) return (end_ += bytes) - bytes;
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_[start + bytes] = end;
    return start;
  }

  void give_back(std::int64_t start, std::int64_t bytes) {
    std::int64_t end = start + bytes;
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    if (auto before = gaps_.lower_bound(start); before != gaps_.begin() && (--before)->second == start) {
      start = gaps_.extract(before).key();
    }
    if (end == end_) {
      end_ = start;
    } else {
      gaps_[start] = end;
    }
  }

 private:
  std::map<std::int64_t, std::int64_t> gaps_;
  std::int64_t end_ = 0;
};

}  // namespace

void place_temporaries(LoweredProgram& program) {
  std::vector<int> uses(program.temporaries.size());
  std::vector<std::vector<std::int64_t>> used_by;
  for (const Launch& launch : program.launches) {
    std::vector<std::int64_t>& used = used_by.emplace_back();
    for (const Argument& argument : launch.arguments) {
      if (argument.kind == Argument::Kind::Temporary) ++uses[used.emplace_back(argument.value)];
    }
  }

  FreeSpace space;
  std::vector<bool> placed(uses.size());
  for (const std::vector<std::int64_t>& used : used_by) {
    for (const std::int64_t number : used) {
      if (placed[number]) continue;
      placed[number] = true;
      Temporary& temporary = program.temporaries[number];
      temporary.byte_offset = space.take(bytes_of(temporary));
      program.workspace_bytes =
          std::max(program.workspace_bytes, temporary.byte_offset + bytes_of(temporary));
    }
    for (const std::int64_t number : used) {
      const Temporary& temporary = program.temporaries[number];
      if (--uses[number] == 0) space.give_back(temporary.byte_offset, bytes_of(temporary));
    }
  }
}

}  // namespace surefuse::lower
