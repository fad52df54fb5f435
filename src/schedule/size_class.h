// All that a kernel may know about the symbolic sizes of a call. It does not depend on the target, so neither
// does a kernel's name; and every call in the same class can run the same kernel.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "fuse/group.h"

namespace surefuse::schedule {

using fuse::AxisSet;
using fuse::Expr;
using fuse::Group;
using fuse::kUnbounded;
using fuse::NodeId;

/// Up to this many elements, a kernel's time is its latency and not its traffic.
constexpr std::int64_t kSmallKernel = std::int64_t{1} << 21;
/// An axis no longer than this is not worth a tile.
constexpr std::int64_t kShortAxis = 8;

struct SizeClass {
  // Upper bounds, exact for constants.
  std::vector<std::int64_t> axis_limits;
  std::int64_t reduced_limit = kUnbounded;  // of the axes that `main_reduction` reduces, together
  std::int64_t kept_limit = kUnbounded;     // of the others
  std::int64_t nested_limit = 1;            // of those among them that `nested_reduction` reduces

  std::map<Expr, std::int64_t> multiples;  // products of symbols, and a power of two that divides each
  bool wide_index = false;                 // some offset does not fit in 32 bits

  std::int64_t most_elements() const { return fuse::saturating_mul(kept_limit, reduced_limit); }
  bool is_small() const { return most_elements() <= kSmallKernel; }

  /// A power of two that always divides the expression, whatever its coordinates are.
  std::int64_t multiple_of(const Expr& expr) const;
};

/// A row as long as its class allows, as most models' are, is a class of its own: its length becomes a
/// constant, and the kernel needs no masks.
Group with_full_rows_fixed(Group group);

/// With what the automatic schedulers ask about.
SizeClass classify(const Group& group);
/// With a bound on each axis, and the alignment of each access.
SizeClass classify_for_any_loops(const Group& group);

/// Such as "N <= 4096, 8 divides N, 32-bit offsets".
std::string describe(const Group& group, const SizeClass& sizes);

/// The reduction that the loops are arranged for, or null: one along the fastest axis if there is any, and
/// among those one with a planned order.
const fuse::Node* main_reduction(const Group& group);

/// A reduction over the results of the main one, or null. It has a planned order if any does.
const fuse::Node* nested_reduction(const Group& group);

/// Whether the axis that is fastest in memory is among these.
bool has_fastest_axis(const Group& group, AxisSet axes);

/// Whether an access's offset changes along that axis. Its guards alone do not count.
bool moves_along_fastest_axis(const Group& group, const fuse::Node& access);

}  // namespace surefuse::schedule
