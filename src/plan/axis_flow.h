// Where an operand's axis goes in the result of an operation.
#pragma once

#include <cstdint>

#include "graph/program.h"

namespace surefuse::plan {

/// Bit i stands for axis i.
using Axes = std::uint64_t;

constexpr Axes bit(std::int64_t axis) { return Axes{1} << axis; }

/// The axis of a reshape's result that starts where `axis` of its operand does, if there is one.
Axes reshaped(const graph::Shape& from, int axis, const graph::Shape& to);

/// All the axes of a reshape's result that may hold a part of `axis`.
Axes overlapping(const graph::Shape& from, int axis, const graph::Shape& to);

/// The axis of a product's left (0) or right (1) factor that is summed over.
Axes contracted(const graph::Node& factor, std::size_t side);

/// Where an axis of an operand is in the node's result.
Axes carried(const graph::Program& program, const graph::Node& node, graph::ValueId operand, int axis);

/// As `carried`, but also through broadcasts and products.
Axes followed(const graph::Program& program, const graph::Node& node, std::size_t position, int axis);

}  // namespace surefuse::plan
