// Integer arithmetic on coordinates, as index expressions. A gather by such an index is then a view: it needs
// no check, and its loads have a known pattern. The arithmetic also narrows to the width of an offset.
#pragma once

#include <optional>

#include "fuse/group.h"

namespace surefuse::fuse {

/// An `Index`, `Inside` or `Constant` node that equals this `Apply` node, if its operands are such nodes and
/// the sizes of this call allow it.
std::optional<Node> fold_index_arithmetic(const Group& group, const Node& applied);

}  // namespace surefuse::fuse
