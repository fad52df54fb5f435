// Index-set splitting. Inlined, a concatenation computes every part for every element and keeps one. Where
// that wastes much, the kernel is cut at the seams, and each piece computes only its own part. Parts of one
// length can instead share their loops, and so whatever they both read and compute.
#pragma once

#include <functional>
#include <vector>

#include "fuse/context.h"

namespace surefuse::fuse {

/// A range of one axis of a group.
struct Piece {
  int axis = 0;
  Expr start;
  Expr extent;
  std::vector<Expr> border;  // coordinates outside the range, each of which its group computes once for a row
  std::vector<Expr> twins;   // where other ranges of its extent start, which its loops go through in step
  bool is_unrolled = false;  // the range is a copy of the code for each coordinate, and no axis
};

/// Such a concatenation is stored and cut, so no reduction may share its kernel.
bool has_many_parts(const graph::Node& node);

/// The groups to run in place of `whole`, or none if it is best left whole. A reduced axis is never cut.
std::vector<Group> cut_at_seams(const Context& context, const Group& whole,
                                const std::function<Group(const Piece&)>& build);

}  // namespace surefuse::fuse
