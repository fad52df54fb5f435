// Chooses how a `ScatterAlong` is carried out. No choice changes bits: a sum or a product of floats has the
// one order of `reduce_runs`, which a short run takes in turn, and everything else is exact.
#include <algorithm>
#include <bit>
#include <limits>

#include "graph/extreme.h"
#include "plan/cost.h"
#include "plan/passes.h"
#include "plan/sorts.h"

namespace surefuse::plan {
namespace {

using graph::Expr;
using graph::Node;
using graph::Op;
using graph::Shape;
using graph::Value;
using graph::ValueId;

// Each element of the result looks at so many indices in less time than it takes to store.
constexpr std::int64_t kMostChoices = 8;
// A reduction that compares each index with each destination takes one launch, and about this long.
constexpr std::int64_t kMostComparisons = 1 << 22;
constexpr std::int64_t kMostComparedIndices = 1 << 14;
// In elements that share an index. With fewer, the work on indices outweighs that on elements.
constexpr std::int64_t kWideSlice = 16;
constexpr std::int64_t kWideSliceOnCpu = 128;
// Atomics on one address take turns, so a destination that gets many has several copies.
constexpr std::int64_t kCopies[] = {1024, 128, 16};
constexpr std::int64_t kLeastTermsOfCopy = 4;
// An overwrite that one of so many neighbours would undo is left out, for the same reason.
constexpr int kNeighboursCompared = 4;
// A piece of a run is 32 elements, and a longer piece 64 shorter ones.
constexpr int kFirstPieceBits = 5;
constexpr int kFurtherPieceBits = 6;

/// The operands of a scatter. The index has extent 1 on the axes along which it is the same.
struct Operands {
  Value x;
  Value index;
  Value source;
  int axis = 0;
  Op op = Op::Copy;

  const Expr& destinations() const { return x.shape()[axis]; }
  const Expr& count() const { return source.shape()[axis]; }
  /// Of the part of `x` that it can reach.
  Shape reached() const { return with_extent(source.shape(), axis, destinations()); }
  Value combine(Value old, Value term) const { return op == Op::Copy ? term : binary(op, old, term); }
};

/// The elements of an index, in any shape.
struct Indices {
  Value flat;
  bool ascend = false;
};

/// Where each of some runs of equal keys begins and ends, as [rows, runs].
struct Runs {
  Value first;
  Value end;
};

/// Keeps the order of floats of either sign, and is its own inverse.
Value flip_negative(Value bits) {
  const Value flipped = binary(Op::Xor, bits, constant(*bits.builder, graph::extreme(bits.dtype(), true)));
  return where(bits < 0.0, flipped, bits);
}

/// An integer that a maximum or a minimum treats as it does the float.
Value ordered(Value x, Op op) {
  const DType integers = x.dtype() == DType::F32 ? DType::I32 : DType::I64;
  const Value number = flip_negative(bitcast(x, integers));
  const Value winner = constant(*x.builder, graph::extreme(integers, op == Op::Maximum));
  return where(binary(Op::Equal, x, x), number, winner);
}

class Decomposer {
 public:
  /// With `may_update`, the result may be given the memory of `x`.
  Decomposer(Composition& in, Hardware hardware, bool may_update)
      : in_(in), hardware_(hardware), may_update_(may_update) {}

  Value run(const Operands& s, const Indices& indices) {
    const std::int64_t count = in_.value_of(s.count());
    const std::int64_t destinations = in_.value_of(s.destinations());
    const std::int64_t slice = elements(s.source) / elements(s.index);
    const bool updates = may_update_ && destinations > 2 * count;
    const bool is_sparse = updates || (slice < kWideSlice && destinations > 4 * count);
    const bool is_exact = s.op == Op::Maximum || s.op == Op::Minimum || (s.op == Op::Add && !is_float(s.x));

    if (count <= kMostChoices && !updates) return with_rest(s, choose_each(s));
    if (hardware_.is_cpu && slice < kWideSliceOnCpu && !indices.ascend && count > 1 &&
        !(updates && s.x.dtype() != s.source.dtype()))
      return cast(accumulate(s), s.x.dtype());
    if (s.op == Op::Copy && !is_sparse) return with_rest(s, take_last(s));
    if (is_exact && slice < kWideSlice && !indices.ascend && count > 1 && !(is_sparse && is_float(s.x)))
      return updates ? accumulate(s) : with_rest(s, reduce_exactly(s));
    const Sorted sorted = sort_destinations(s, indices);
    if (!is_sparse) return with_rest(s, reduce_into_all(s, sorted));
    return s.op == Op::Copy ? store_last(s, sorted) : store_totals(s, sorted);
  }

 private:
  static bool is_float(Value x) { return graph::is_float(x.dtype()); }
  std::int64_t elements(Value x) const { return in_.value_of(graph::product(x.shape())); }
  Value truth(bool value) const { return constant(in_.builder, {DType::Bool, value ? 1U : 0U}); }
  Value identity(Op op, DType dtype) const {
    return constant(in_.builder, graph::identity_of(graph::reduction_of(op), dtype));
  }
  DType positions_for(const Expr& extent) const {
    return in_.value_of(extent) < std::numeric_limits<std::int32_t>::max() ? DType::I32 : DType::I64;
  }
  Value coordinate_on(const Operands& s, const Expr& extent) const {
    return unsqueeze(coordinate(in_.builder, extent, s.x.rank() - 1 - s.axis), 0, s.axis);
  }
  static Value start_of(const Operands& s) { return cast(corner(s.x, s.reached()), s.source.dtype()); }

  Value checked(Value index, const Expr& extent) const {
    const Value is_below = index < size_value(in_.builder, extent, DType::I64);
    const Value is_inside = binary(Op::And, is_below, binary(Op::LessEqual, 0.0, index));
    return cast(require(index, is_inside, graph::Fault::Index), positions_for(extent));
  }

  /// The result, given the part that the scatter can reach.
  Value with_rest(const Operands& s, Value reached) const {
    reached = cast(reached, s.x.dtype());
    if (elements(reached) == elements(s.x)) return corner(reached, s.x.shape());
    Shape missing = s.x.shape();
    for (int axis = 0; axis < s.x.rank(); ++axis) missing[axis] = missing[axis] - reached.shape()[axis];
    const Value everywhere = expand(truth(true), reached.shape());
    const Value inside = pad(everywhere, truth(false), Shape(s.x.rank()), missing);
    return where(inside, pad(reached, constant_like(reached, 0), Shape(s.x.rank()), missing), s.x);
  }

  /// Elementwise, so that it needs no kernel of its own.
  Value choose_each(const Operands& s) const {
    const Value index = checked(s.index, s.destinations());
    const Value position = cast(coordinate_on(s, s.destinations()), index.dtype());
    Value result = start_of(s);
    for (std::int64_t i = 0; i < in_.value_of(s.count()); ++i) {
      const Value is_hit = binary(Op::Equal, position, part_of(index, s.axis, i, 1));
      result = where(is_hit, s.combine(result, part_of(s.source, s.axis, i, 1)), result);
    }
    return result;
  }

  /// A scatter changes its operand where it lies, so any other gets memory of its own.
  Value writable(Value x) const { return may_update_ ? x : unary(Op::Copy, x); }

  /// One `Scatter`: in order on a CPU, and with atomics on a GPU.
  Value accumulate(const Operands& s, std::optional<Value> mask = {}) const {
    const Value start = writable(cast(s.x, s.source.dtype()));
    Node node{
        Op::Scatter, start.dtype(), s.x.shape(), {start.id, s.source.id}, {s.axis, static_cast<int>(s.op)}};
    node.operands.push_back(mask ? mask->id : truth(true).id);
    for (const Value& index : indices_along(s.axis, s.index, s.source.shape()))
      node.operands.push_back(index.id);
    return in_.add(std::move(node));
  }

  /// The axis that it scatters along becomes two, of which the second is `width` long.
  static Value in_columns(Value x, int axis, const Expr& width, Value fill) {
    const Expr rows = graph::ceil_div(x.shape()[axis], width);
    Shape shape = with_extent(x.shape(), axis, width);
    shape.insert(shape.begin() + axis, rows);
    return reshape(filled_up(x, axis, rows * width, fill), shape);
  }

  /// For a combination in which the order does not matter. Only terms under the mask need count.
  Value reduce_exactly(const Operands& s, std::optional<Value> mask = {}) const {
    const Value start = start_of(s);
    if (is_float(start)) {
      const Value keys = ordered(start, s.op);
      return bitcast(flip_negative(reduce_exactly({keys, s.index, ordered(s.source, s.op), s.axis, s.op})),
                     start.dtype());
    }
    if (hardware_.is_cpu) return accumulate({start, s.index, s.source, s.axis, s.op});
    const std::int64_t count = in_.value_of(s.count());
    const Op reduction = graph::reduction_of(s.op);
    const Value nothing = identity(s.op, start.dtype());
    if (count <= kMostComparedIndices && elements(start) <= kMostComparisons / count) {
      const Value index = unsqueeze(checked(s.index, s.destinations()), s.axis);
      const Value position = cast(unsqueeze(coordinate_on(s, s.destinations()), s.axis + 1), index.dtype());
      const Value is_hit = binary(Op::Equal, position, index);
      const Value terms = where(is_hit, unsqueeze(s.source, s.axis), nothing);
      return s.combine(start, reduce(reduction, terms, {s.axis + 1}, false));
    }
    const auto* copies = std::ranges::find_if(kCopies, [&](std::int64_t each) {
      return in_.value_of(s.destinations()) <= count / (each * kLeastTermsOfCopy);
    });
    const bool is_privatized = start.dtype() == DType::I32 && count > kMostTermsNotPrivatized &&
                               elements(s.source) == count &&
                               s.destinations().constant().value_or(count) <= kMostPrivateElements;
    if (copies == std::end(kCopies) || is_privatized)
      return accumulate({start, s.index, s.source, s.axis, s.op}, mask);
    Shape shape = start.shape();
    shape.insert(shape.begin() + s.axis + 1, *copies);
    const Value index = in_columns(s.index, s.axis, *copies, integer_like(s.index, 0));
    const Value terms = in_columns(s.source, s.axis, *copies, nothing);
    const Value parts = accumulate({unary(Op::Copy, expand(nothing, shape)), index, terms, s.axis, s.op});
    return s.combine(start, reduce(reduction, parts, {s.axis + 1}, false));
  }

  /// Finds the last index that names each destination, and gathers from there.
  Value take_last(const Operands& s) const {
    const Value positions =
        expand(cast(coordinate_on(s, s.count()), positions_for(s.count())), s.index.shape());
    const Value none = integer_like(positions, -1);
    const Value padded =
        filled_up(s.index, s.axis, s.count() + kNeighboursCompared, integer_like(s.index, -1));
    Value may_last = truth(true);
    for (int distance = 1; distance <= kNeighboursCompared; ++distance)
      may_last = binary(Op::And, may_last,
                        binary(Op::NotEqual, s.index, part_of(padded, s.axis, distance, s.count())));
    const Value start = expand(none, with_extent(s.index.shape(), s.axis, s.destinations()));
    const Value last = Decomposer(in_, hardware_, false)
                           .reduce_exactly({start, s.index, positions, s.axis, Op::Maximum}, may_last);
    const Value taken = take(s.source, s.axis, binary(Op::Maximum, last, 0.0));
    const Value is_untouched = last < 0.0;
    return where(is_untouched, start_of(s), taken);
  }

  /// As [rows, count]. Scatters with one index get equal nodes, and so share the sort.
  Sorted sort_destinations(const Operands& s, const Indices& indices) const {
    const Shape rows = with_extent(s.index.shape(), s.axis, 1);
    const bool is_last = graph::product(std::span(rows).subspan(s.axis)) == 1;
    const Value in_order = is_last ? indices.flat : move_axis(s.index, s.axis, s.x.rank() - 1);
    const Value keys = checked(reshape(in_order, {graph::product(rows), s.count()}), s.destinations());
    if (indices.ascend) return {keys, reshape(iota(in_.builder, s.count()), keys.shape())};
    // Keys are signed, and each bit that they need may cost a pass.
    const int bits = static_cast<int>(
        std::bit_width(static_cast<std::uint64_t>((in_.value_of(s.destinations()) - 1) | 1)));
    const Value middle = integer_like(keys, std::int64_t{1} << (bits - 1));
    const Sorted sorted = sort_keys(in_, {keys - middle, bits}, s.count(), hardware_);
    return {cast(sorted.keys, keys.dtype()) + middle, sorted.positions};
  }

  /// From [rows, n] to the index's own axes.
  static Value spread(const Operands& s, Value table) {
    Shape shape = s.index.shape();
    shape.erase(shape.begin() + s.axis);
    shape.push_back(table.shape().back());
    return move_axis(reshape(table, shape), s.x.rank() - 1, s.axis);
  }

  Value search(Value sorted, Value keys) const {
    return in_.add({Op::Search, positions_for(sorted.shape().back()), keys.shape(), {sorted.id, keys.id}});
  }

  /// Adds `count` terms from `first` on to a `SegmentReduce`.
  static void add_segment(const Operands& s, Node& reduction, Value terms, Value first, Value count) {
    reduction.operands.push_back(terms.id);
    for (const Value table : {first, count}) reduction.operands.push_back(spread(s, table).id);
  }

  static Node segment_reduce(const Operands& s, Value start, const Expr& results) {
    return {Op::SegmentReduce,
            s.source.dtype(),
            with_extent(s.source.shape(), s.axis, results),
            {start.id},
            {s.axis, static_cast<int>(s.op)}};
  }

  /// The totals of the whole pieces of 2^`bits` elements, counted from the start of each run.
  struct Pieces {
    Value totals;
    int bits = 0;
  };

  /// Two whole pieces never start within a piece's length, so `start >> bits` is a place of its own for each,
  /// and the element at the end of that place is in it. `run_at` has the run of each sorted element.
  Pieces total_pieces(const Operands& s, const Pieces& shorter, const Runs& runs, Value run_at,
                      int bits) const {
    const std::int64_t length = std::int64_t{1} << bits;
    const Expr places = graph::floor_div(s.count(), length);
    const Value run = part_of(run_at, 1, length - 1, places, length);
    const Value first = take(runs.first, 1, run);
    const Value end = take(runs.end, 1, run);
    const Value place = cast(iota(in_.builder, places), first.dtype()) * static_cast<double>(length);
    const Value start = place + binary(Op::And, first, static_cast<double>(length - 1));
    const Value is_cut = (end - start) < static_cast<double>(length);
    const Value none = integer_like(first, 0);
    const Value count = where(is_cut, none, integer_like(first, length >> shorter.bits));

    // Unlike +0, -0 changes no sum.
    const bool adds_floats = s.op == Op::Add && is_float(s.source);
    const Value nothing = adds_floats ? constant_like(s.source, -0.0) : identity(s.op, s.source.dtype());
    Node reduction = segment_reduce(s, nothing, places);
    add_segment(s, reduction, shorter.totals, binary(Op::ShiftRight, start, shorter.bits), count);
    return {in_.add(std::move(reduction)), bits};
  }

  /// Combines with each start the longest whole pieces of its run, then shorter ones, and last the elements
  /// that are left. So no thread has much to do, however many indices are equal. A CPU takes all in turn.
  Value reduce_runs(const Operands& s, const Sorted& sorted, const Runs& runs, Value run_at, Value start,
                    Value lengths) const {
    std::vector<Pieces> levels{{take(s.source, s.axis, spread(s, sorted.positions))}};
    for (int bits = kFirstPieceBits; !hardware_.is_cpu && in_.value_of(s.count()) >> bits > 0;
         bits += kFurtherPieceBits)
      levels.push_back(total_pieces(s, levels.back(), runs, run_at, bits));

    Node reduction = segment_reduce(s, start, lengths.shape().back());
    Value done = integer_like(lengths, 0);
    for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
      const Value first = binary(Op::ShiftRight, runs.first + done, level->bits);
      add_segment(s, reduction, level->totals, first, binary(Op::ShiftRight, lengths - done, level->bits));
      done = binary(Op::And, lengths, integer_like(lengths, -(std::int64_t{1} << level->bits)));
    }
    return cast(in_.add(std::move(reduction)), s.x.dtype());
  }

  /// Each destination has a run, which may be empty.
  Value reduce_into_all(const Operands& s, const Sorted& sorted) const {
    const Value all = cast(iota(in_.builder, s.destinations() + 1), sorted.keys.dtype());
    const Value bounds =
        search(sorted.keys, expand(all, with_extent(sorted.keys.shape(), 1, all.shape()[0])));
    const Value first = part_of(bounds, 1, 0, s.destinations());
    const Runs runs{first, part_of(bounds, 1, 1, s.destinations())};
    const Value start = start_of(s);
    return reduce_runs(s, sorted, runs, sorted.keys, start, runs.end - runs.first);
  }

  Value store(const Operands& s, const Sorted& sorted, Value values, Value mask) const {
    const Value start = writable(s.x);
    const Value index = cast(spread(s, sorted.keys), DType::I64);
    const std::vector<Value> indices = indices_along(s.axis, index, s.source.shape());
    return scatter(start, indices, values, spread(s, mask));
  }

  Value store_last(const Operands& s, const Sorted& sorted) const {
    const Value padded = filled_up(sorted.keys, 1, s.count() + 1, integer_like(sorted.keys, -1));
    const Value is_last = binary(Op::NotEqual, sorted.keys, part_of(padded, 1, 1, s.count()));
    return store(s, sorted, take(s.source, s.axis, spread(s, sorted.positions)), is_last);
  }

  /// Each sorted element looks up its own run, and the first of a run stores its total.
  Value store_totals(const Operands& s, const Sorted& sorted) const {
    const Shape shape = sorted.keys.shape();
    const Value steps = cast(iota(in_.builder, 2), sorted.keys.dtype());
    const Value bounds =
        search(sorted.keys, reshape(unsqueeze(sorted.keys, 2) + steps, {shape[0], 2 * shape[1]}));
    const Value first = part_of(bounds, 1, 0, s.count(), 2);
    const Runs runs{first, part_of(bounds, 1, 1, s.count(), 2)};
    const Value positions = expand(cast(iota(in_.builder, s.count()), first.dtype()), shape);
    const Value is_first = binary(Op::Equal, first, positions);
    const Value length = runs.end - first;
    const Value lengths = where(is_first, length, integer_like(first, 0));
    const Value old = start_of(s);
    const Value start = take(old, s.axis, spread(s, sorted.keys));
    return store(s, sorted, reduce_runs(s, sorted, runs, positions, start, lengths), is_first);
  }

  Composition& in_;
  Hardware hardware_;
  bool may_update_;
};

/// For each node, whether it is one of a chain of scatters from an input to an output.
std::vector<bool> find_updates(const graph::Program& program) {
  const auto is_scatter = [&](ValueId id) {
    return program[id].op == Op::Scatter || program[id].op == Op::ScatterAlong;
  };
  std::vector<bool> found(program.nodes.size());
  for (const graph::NamedValue& output : program.outputs) {
    std::vector<ValueId> chain{output.value};
    while (is_scatter(chain.back())) chain.push_back(program[chain.back()].operands[0]);
    for (const ValueId id : chain) found[id] = program[chain.back()].op == Op::Input;
  }
  return found;
}

ValueId behind(const Rewriter& out, ValueId value, Op view) {
  while (out[value].op == view || out[value].op == Op::Fence) value = out[value].operands[0];
  return value;
}

/// A shape that the value is broadcast from, with all its axes.
Shape before_expansion(const Rewriter& out, ValueId value) {
  const Shape& narrow = out[behind(out, value, Op::Expand)].shape;
  Shape shape = out[value].shape;
  for (std::size_t back = 1; back <= shape.size(); ++back) {
    if (back > narrow.size() || narrow[narrow.size() - back] == 1) shape[shape.size() - back] = 1;
  }
  return shape;
}

Value decompose(Composition& in, const Rewriter& out, const Node& scatter, Hardware hardware,
                bool may_update) {
  const int axis = scatter.axes[0];
  Value x = in.operand(scatter.operands[0]);
  Value source = in.operand(scatter.operands[1]);
  if (in.value_of(graph::product(source.shape())) == 0 || in.value_of(graph::product(x.shape())) == 0)
    return x;

  const ValueId elements = behind(out, behind(out, scatter.operands[2], Op::Expand), Op::Reshape);
  const Shape shape = before_expansion(out, scatter.operands[2]);
  Indices indices{in.operand(elements), out[elements].op == Op::Cummax && out[elements].shape.size() == 1};
  Value index = reshape(indices.flat, shape);
  indices.ascend = indices.ascend && graph::product(shape) == shape[axis];
  if (shape[axis] != source.shape()[axis])
    indices.flat = index = expand(index, with_extent(shape, axis, source.shape()[axis]));

  // Such as a count of the indices, which would be the same in each column.
  const Shape of_start = before_expansion(out, scatter.operands[0]);
  const Shape of_source = before_expansion(out, scatter.operands[1]);
  for (int each = 0; each < x.rank(); ++each) {
    const bool repeats = shape[each] == 1 && of_start[each] == 1 && of_source[each] == 1;
    if (each == axis || !repeats || x.shape()[each] != source.shape()[each]) continue;
    x = part_of(x, each, 0, 1);
    source = part_of(source, each, 0, 1);
  }
  const Operands operands{x, index, source, axis, static_cast<Op>(scatter.axes[1])};
  return expand(Decomposer(in, hardware, may_update).run(operands, indices), scatter.shape);
}

}  // namespace

Rewritten decompose_scatters(const Rewritten& source, std::span<const std::int64_t> symbols,
                             const Target& target, const MathOptions& math) {
  const std::vector<bool> updates = find_updates(source.program);
  Rewriter out(source);
  return out.run([&](ValueId id, Node node) {
    if (node.op != Op::ScatterAlong) return out.add(std::move(node));
    Composition in(out, source.program, symbols);
    return in.finish({decompose(in, out, node, {target, math}, updates[id])}).front();
  });
}

}  // namespace surefuse::plan
