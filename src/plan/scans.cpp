// A long scan takes three steps: the total of each segment, a scan of those, and a scan of each segment, to
// which the totals before it are added. It reads its operand twice, but no block waits for another.
#include "graph/binding.h"
#include "plan/passes.h"
#include "plan/plan.h"

namespace surefuse::plan {
namespace {

using graph::Expr;
using graph::Node;
using graph::Op;
using graph::Shape;
using graph::ValueId;

struct Segments {
  std::int64_t longest_whole = 0;  // up to here, a lone row is done in about the time of two more launches
  std::int64_t length = 0;
};

constexpr Segments kOfBlocks{4 * kTiledScan.lanes * kTiledScan.chunk, 2048};
constexpr Segments kOfThreads{2048, 128};

bool is_along_last_axis(const Node& scan) { return scan.axes[0] + 1 == std::ssize(scan.shape); }

class Segmenter {
 public:
  Segmenter(Rewriter& out, std::span<const std::int64_t> symbols, const MathOptions& math)
      : out_(out), symbols_(symbols), math_(math) {}

  ValueId add(Node scan, bool is_of_totals = false) {
    const int axis = scan.axes[0];
    const bool may_take_tiles = is_along_last_axis(scan) && !(math_.portable && graph::is_float(scan.dtype));
    const auto [longest_whole, length] = may_take_tiles ? kOfBlocks : kOfThreads;
    // Totals are few, so it costs nothing to read them twice.
    const std::int64_t longest = is_of_totals && !may_take_tiles ? 2 * length : longest_whole;
    if (graph::evaluate(scan.shape[axis], symbols_) <= longest) return out_.add(std::move(scan));

    const DType dtype = scan.dtype;
    const Shape shape = scan.shape;
    const Expr count = graph::ceil_div(shape[axis], length);
    const Shape padded = with_extents(shape, axis, {count * length});
    const Shape segmented = with_extents(shape, axis, {count, length});
    const Shape of_totals = with_extents(shape, axis, {count});

    scan.dtype = accumulator_dtype(scan);
    scan.steps = {length};
    const ValueId segments = reshape(pad(scan.operands[0], padded, axis, 0), segmented);
    // Taken from the end, they leave in the cache what the scan starts with.
    const ValueId totals =
        flip(out_.add({Op::Sum, scan.dtype, of_totals, {flip(segments, axis)}, {axis + 1}}), axis);
    const ValueId running = add({Op::Cumsum, scan.dtype, of_totals, {totals}, {axis}}, true);
    const ValueId before = reshape(pad(running, of_totals, axis, 1), with_extents(shape, axis, {count, 1}));
    const ValueId spread = reshape(out_.add(Op::Expand, scan.dtype, segmented, {before}), padded);
    const ValueId carried = out_.add(slice_from_start(spread, shape));
    const ValueId sums = out_.add(Op::Add, scan.dtype, shape, {carried, out_.add(scan)});
    return scan.dtype == dtype ? sums : out_.add(Op::Cast, dtype, shape, {sums});
  }

 private:
  static Shape with_extents(Shape shape, int axis, std::initializer_list<Expr> extents) {
    shape.insert(shape.erase(shape.begin() + axis), extents);
    return shape;
  }

  ValueId reshape(ValueId x, const Shape& shape) { return out_.add(Op::Reshape, out_[x].dtype, shape, {x}); }

  /// With zeros: `before` of them on the axis, and after it as many as the shape takes.
  ValueId pad(ValueId x, const Shape& shape, int axis, std::int64_t before) {
    const DType dtype = out_[x].dtype;
    if (before == 0 && shape == out_[x].shape) return x;
    Node node{Op::Pad, dtype, shape, {x, out_.constant(graph::Literal::of_real(dtype, 0))}};
    node.sizes.resize(shape.size());
    node.sizes[axis] = before;
    return out_.add(std::move(node));
  }

  Node slice_from_start(ValueId x, const Shape& shape) const {
    return {Op::Slice,
            out_[x].dtype,
            shape,
            {x},
            {},
            std::vector<Expr>(shape.size()),
            std::vector<std::int64_t>(shape.size(), 1)};
  }

  /// Along each axis up to `last`.
  ValueId flip(ValueId x, int last) {
    Node node = slice_from_start(x, out_[x].shape);
    for (int axis = 0; axis <= last; ++axis)
      std::tie(node.sizes[axis], node.steps[axis]) = std::pair(node.shape[axis] - 1, -1);
    return out_.add(std::move(node));
  }

  Rewriter& out_;
  std::span<const std::int64_t> symbols_;
  const MathOptions& math_;
};

}  // namespace

// The layout must not matter, so the last axis stands for the fastest.
bool is_scanned_in_tiles(const Node& scan, const Target& target, const MathOptions& math) {
  return is_along_last_axis(scan) && target.is_gpu() && !math.portable && graph::is_float(scan.dtype);
}

Rewritten segment_scans(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
                        const MathOptions& math) {
  // A core scans as fast as it reads.
  const bool segments = (target.is_gpu() || math.portable) && source.program.schedule.empty();
  Rewriter out(source);
  Segmenter segmenter(out, symbols, math);
  return out.run([&](ValueId, Node node) {
    return segments && node.op == Op::Cumsum ? segmenter.add(std::move(node)) : out.add(std::move(node));
  });
}

}  // namespace surefuse::plan
