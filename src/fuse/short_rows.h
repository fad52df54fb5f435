// Rows of a few elements, such as a `stack` makes, or a pixel's colours. A vector along one would be mostly
// empty. With the row unrolled, vectors lie across rows, each part of a concatenation is computed once, and a
// reduction of the row is elementwise.
#pragma once

#include <optional>

#include "fuse/inliner.h"
#include "fuse/pieces.h"

namespace surefuse::fuse {

/// The group to run in place of `whole`, with the code for each element of a row, if that is faster.
std::optional<Group> unroll_short_rows(const Context& context, const Group& whole,
                                       const std::function<Group(const Piece&)>& build);

/// The results of a reduction over an unrolled row, in the `plan::Order` that has a lane for each term.
std::vector<NodeId> reduce_unrolled(Inliner& inliner, const graph::Node& reduction,
                                    std::vector<NodeId> terms);

}  // namespace surefuse::fuse
