#include <algorithm>

#include "reference/operations.h"
#include "reference/parallel.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::reference {
namespace {

using graph::Op;

struct Window {
  Extents strides;
  std::int64_t origin = 0;
};

Window whole(const Cells& cells) { return {contiguous_strides(cells.shape())}; }

void copy_box(const Extents& box, const Cells& source, const Window& from, Cells& target, const Window& to) {
  in_parallel(element_count(box), 1, [&](std::int64_t begin, std::int64_t end) {
    Walk reads(box, from.strides, begin, from.origin);
    Walk writes(box, to.strides, begin, to.origin);
    for (std::int64_t i = begin; i < end; ++i) target.set(writes.next(), source.at(reads.next()));
  });
}

Cells read_through(const Step& step, const Cells& source, const Window& window) {
  Cells result(step.node.dtype, step.shape);
  copy_box(step.shape, source, window, result, whole(result));
  return result;
}

Cells expand(const Step& step, const Cells& source) {
  return read_through(step, source, {broadcast_strides(source.shape(), step.shape.size())});
}

Cells permute(const Step& step) {
  const Extents strides = contiguous_strides(step.operands[0].shape());
  Window window;
  for (const int axis : step.node.axes) window.strides.push_back(strides[axis]);
  return read_through(step, step.operands[0], window);
}

Cells slice(const Step& step) {
  Window window = whole(step.operands[0]);
  for (std::size_t axis = 0; axis < step.shape.size(); ++axis) {
    window.origin += step.sizes[axis] * window.strides[axis];
    window.strides[axis] *= step.shape[axis] > 1 ? step.node.steps[axis] : 0;
  }
  return read_through(step, step.operands[0], window);
}

Cells pad(const Step& step) {
  const Cells& source = step.operands[0];
  Cells result = expand(step, step.operands[1]);
  Window from = whole(source);
  Window to = whole(result);
  Extents box;
  for (std::size_t axis = 0; axis < step.shape.size(); ++axis) {
    const std::int64_t before = step.sizes[axis];
    const std::int64_t begin = std::max<std::int64_t>(before, 0);
    const std::int64_t end = std::min(before + source.shape()[axis], step.shape[axis]);
    box.push_back(std::max<std::int64_t>(end - begin, 0));
    from.origin += (begin - before) * from.strides[axis];
    to.origin += begin * to.strides[axis];
  }
  copy_box(box, source, from, result, to);
  return result;
}

Cells concatenate(const Step& step) {
  const int axis = step.node.axes[0];
  Cells result(step.node.dtype, step.shape);
  Window to = whole(result);
  for (const Cells& part : step.operands) {
    copy_box(part.shape(), part, whole(part), result, to);
    to.origin += part.shape()[axis] * to.strides[axis];
  }
  return result;
}

/// Makes `result` allow every element that these indices may pick, from `axis` on.
void include_picks(const Cells& source, const std::vector<Cell>& indices, std::size_t axis,
                   std::int64_t position, Cell& result) {
  if (axis == indices.size()) return result.include(source.at(position));
  const Cell& index = indices[axis];
  const std::int64_t extent = source.shape()[axis];
  for (Key i = std::max<Key>(index.low, 0); i <= std::min(index.high, extent - 1); ++i) {
    if (index.ends_only && i != index.low) i = index.high;
    if (i >= extent) break;
    include_picks(source, indices, axis + 1, position * extent + i, result);
  }
}

/// Where the ideal indices point.
std::int64_t position_of(const std::vector<Cell>& indices, const Extents& shape) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Key index = indices[axis].ideal;
    if (index < 0 || index >= shape[axis])
      fail("index {} is out of range for axis {}, whose extent is {}", index, axis, shape[axis]);
    position = position * shape[axis] + index;
  }
  return position;
}

Cell pick(const Cells& source, const std::vector<Cell>& indices) {
  constexpr double kMostPicks = 4096;  // keeps the time linear when nothing is known of an index
  const std::int64_t position = position_of(indices, source.shape());
  double picks = 1;
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    const Cell& index = indices[axis];
    picks *= index.ends_only ? 2 : 1 + std::min<std::uint64_t>(index.width(), source.shape()[axis] - 1);
  }
  Cell result = source.at(position);
  if (picks > kMostPicks) return source.coding().anything(result.ideal);
  if (picks > 1) include_picks(source, indices, 0, 0, result);
  return result;
}

Cells gather(const Step& step) {
  Cells result(step.node.dtype, step.shape);
  const std::span<const Cells> index_tensors = std::span(step.operands).subspan(1);
  in_parallel(result.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    std::vector<Walk> walks = broadcast_walks(index_tensors, step.shape, begin);
    std::vector<Cell> indices(walks.size());
    for (std::int64_t position = begin; position < end; ++position) {
      for (std::size_t i = 0; i < walks.size(); ++i) indices[i] = index_tensors[i].at(walks[i].next());
      result.set(position, pick(step.operands[0], indices));
    }
  });
  return result;
}

}  // namespace

Cells evaluate_scatter(const Step& step) {
  Cells result = read_through(step, step.operands[0], whole(step.operands[0]));
  const Cells& source = step.operands[graph::kScatterSource];
  if (source.size() == 0) return result;
  const std::span<const Cells> controls = std::span(step.operands).subspan(graph::kScatterMask);
  std::vector<Walk> walks = broadcast_walks(controls, source.shape(), 0);
  std::vector<Cell> indices(walks.size() - 1);
  std::vector<bool> written(result.size());
  bool is_certain = true;
  for (std::int64_t element = 0; element < source.size(); ++element) {
    const Cell mask = controls[0].at(walks[0].next());
    is_certain = is_certain && mask.width() == 0;
    for (std::size_t i = 1; i < walks.size(); ++i) {
      indices[i - 1] = controls[i].at(walks[i].next());
      is_certain = is_certain && indices[i - 1].width() == 0;
    }
    const std::int64_t position = position_of(indices, step.shape);
    if (mask.ideal == 0) continue;
    if (written[position]) fail("two elements of a scatter go to one place");
    written[position] = true;
    result.set(position, source.at(element));
  }
  // Rounding may have sent an element elsewhere.
  for (std::int64_t i = 0; !is_certain && i < result.size(); ++i)
    result.set(i, result.coding().anything(result.at(i).ideal));
  return result;
}

Cells evaluate_view(const Step& step) {
  switch (step.node.op) {
    case Op::Expand: return expand(step, step.operands[0]);
    case Op::Reshape: return step.operands[0].reshaped(step.shape);
    case Op::Permute: return permute(step);
    case Op::Slice: return slice(step);
    case Op::Pad: return pad(step);
    case Op::Cat: return concatenate(step);
    default: return gather(step);
  }
}

}  // namespace surefuse::reference
