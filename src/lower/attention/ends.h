// What goes into a kernel of attention and what comes out of it, on any target.
#pragma once

#include "lower/tiles/tile_builder.h"

namespace surefuse::lower {

/// `operand` is a `graph::AttentionOperand`.
bool is_constant_operand(const fuse::Group& group, int operand, double number);

/// Stores a result at a point, through whatever has joined the kernel.
void store_result(TileBuilder& tiles, int result, Value value, const Coordinates& at,
                  const Guards& conditions = {});

}  // namespace surefuse::lower
