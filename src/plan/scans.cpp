// A long scan is cut into segments. If it can look back, it stays one operation. Any other takes three steps:
// the total of each segment, a scan of those, and a scan of each segment, to which the totals before it are
// joined. That reads its operand twice, but no block waits for another.
#include "graph/binding.h"
#include "graph/extreme.h"
#include "graph/functions.h"
#include "plan/composition.h"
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

/// The layout must not matter, so the last axis stands for the fastest.
bool is_scanned_in_tiles(const Node& scan, const Target& target, const MathOptions& math) {
  return is_along_last_axis(scan) && target.is_gpu() && !math.portable && graph::is_float(scan.dtype);
}

/// Only NVIDIA's GPUs are known to start blocks in order, and only a float has spare bits to mark a total as
/// not yet posted.
bool can_look_back(const Node& scan, const Target& target, const MathOptions& math) {
  return scan.op == Op::Cumsum && target.kind == Target::Kind::Cuda &&
         is_scanned_in_tiles(scan, target, math);
}

class Segmenter {
 public:
  Segmenter(Rewriter& out, const graph::Program& source, std::span<const std::int64_t> symbols,
            const Target& target, const MathOptions& math)
      : out_(out), source_(source), symbols_(symbols), target_(target), math_(math) {}

  ValueId add(Node scan, bool is_of_totals = false) {
    const int axis = scan.axes[0];
    const bool may_take_tiles = is_along_last_axis(scan) && !(math_.portable && graph::is_float(scan.dtype));
    const auto [longest_whole, length] = may_take_tiles ? kOfBlocks : kOfThreads;
    // Totals are few, so it costs nothing to read them twice.
    const std::int64_t longest = is_of_totals && !may_take_tiles ? 2 * length : longest_whole;
    if (graph::evaluate(scan.shape[axis], symbols_) <= longest) return out_.add(std::move(scan));
    if (can_look_back(scan, target_, math_)) {
      scan.steps = {look_back_order(scan.dtype).segment};
      return out_.add(std::move(scan));
    }

    const DType dtype = scan.dtype;
    const Shape shape = scan.shape;
    const Expr count = graph::ceil_div(shape[axis], length);
    const Shape padded = with_extents(shape, axis, {count * length});
    const Shape segmented = with_extents(shape, axis, {count, length});
    const Shape of_totals = with_extents(shape, axis, {count});

    scan.dtype = accumulator_dtype(scan);
    scan.steps = {length};
    const ValueId segments = reshape(pad(scan, scan.operands[0], padded, 0), segmented);
    // Taken from the end, they leave in the cache what the scan starts with.
    const ValueId totals = flip(total(scan, flip(segments, axis), of_totals), axis);
    const ValueId running = add({scan.op, scan.dtype, of_totals, {totals}, {axis}}, true);
    const ValueId before = reshape(pad(scan, running, of_totals, 1), with_extents(shape, axis, {count, 1}));
    const ValueId spread = reshape(out_.add(Op::Expand, scan.dtype, segmented, {before}), padded);
    const ValueId carried = out_.add(slice_from_start(spread, shape));
    const ValueId sums = join(scan, carried, out_.add(scan), math_.portable ? scan.dtype : dtype);
    return scan.dtype == dtype ? sums : out_.add(Op::Cast, dtype, shape, {sums});
  }

 private:
  static Shape with_extents(Shape shape, int axis, std::initializer_list<Expr> extents) {
    shape.insert(shape.erase(shape.begin() + axis), extents);
    return shape;
  }

  ValueId reshape(ValueId x, const Shape& shape) { return out_.add(Op::Reshape, out_[x].dtype, shape, {x}); }

  ValueId total(const Node& scan, ValueId segments, const Shape& shape) {
    const int axis = scan.axes[0] + 1;
    if (scan.op != Op::Logcumsumexp)
      return out_.add(
          {graph::reduction_of(graph::combiner_of(scan.op)), scan.dtype, shape, {segments}, {axis}});
    Composition in(out_, source_, symbols_);
    const std::vector<graph::Argument> arguments{cast(in.operand(segments), scan.dtype), Expr(axis)};
    return in.finish({to_tensor(in.builder, call(in.builder, "logsumexp", arguments))}).front();
  }

  /// As the scan's own steps do, it computes the functions of a `logcumsumexp` in `precision`.
  ValueId join(const Node& scan, ValueId earlier, ValueId later, DType precision) {
    if (scan.op != Op::Logcumsumexp)
      return out_.add(graph::combiner_of(scan.op), scan.dtype, scan.shape, {earlier, later});
    Composition in(out_, source_, symbols_);
    const graph::Value a = in.operand(earlier);
    const graph::Value b = in.operand(later);
    const graph::Value distance = unary(Op::Abs, cast(a - b, precision));
    const graph::Value zero = constant_like(distance, 0);
    // Equal infinities have no difference.
    const graph::Value excess =
        unary(Op::Log1p, unary(Op::Exp, -where(binary(Op::Equal, a, b), zero, distance)));
    return in.finish({binary(Op::Maximum, a, b) + cast(excess, scan.dtype)}).front();
  }

  /// With the scan's identity: `before` times on its axis, and after it as often as the shape takes.
  ValueId pad(const Node& scan, ValueId x, const Shape& shape, std::int64_t before) {
    const DType dtype = out_[x].dtype;
    if (before == 0 && shape == out_[x].shape) return x;
    Node node{Op::Pad, dtype, shape, {x, out_.constant(graph::identity_of(scan.op, dtype))}};
    node.sizes.resize(shape.size());
    node.sizes[scan.axes[0]] = before;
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
  const graph::Program& source_;
  std::span<const std::int64_t> symbols_;
  const Target& target_;
  const MathOptions& math_;
};

}  // namespace

Order scan_order(const Node& scan, const Target& target, const MathOptions& math) {
  const bool has_segments = !scan.steps.empty();
  if (has_segments && can_look_back(scan, target, math)) return look_back_order(scan.dtype);
  Order order = is_scanned_in_tiles(scan, target, math) ? kTiledScan : Order{};
  if (has_segments) order.segment = scan.steps.front();
  return order;
}

Rewritten segment_scans(const Rewritten& source, std::span<const std::int64_t> symbols, const Target& target,
                        const MathOptions& math) {
  Rewriter out(source);
  Segmenter segmenter(out, source.program, symbols, target, math);
  return out.run([&](ValueId, Node node) {
    return graph::is_scan(node.op) ? segmenter.add(std::move(node)) : out.add(std::move(node));
  });
}

}  // namespace surefuse::plan
