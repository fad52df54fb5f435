#include "fuse/pieces.h"

#include <algorithm>
#include <map>
#include <utility>

#include "fuse/fuse.h"
#include "fuse/repetition.h"
#include "plan/cost.h"

namespace surefuse::fuse {
namespace {

using Kind = Node::Kind;

// Past this many, the pieces are mostly one kernel, which a GPU launches once.
constexpr std::size_t kMostInlinedParts = 8;
// Past this many the code is too long, and the pointers too many, whatever the pieces cost.
constexpr std::size_t kMostInterleavedParts = 48;
// A test, an address and a load, for each vector.
constexpr double kInstructionsOfAccess = 1;

/// The coordinates, in order, at which the parts of concatenations begin along the axis.
std::vector<Expr> seams_along(const Group& group, int axis) {
  std::map<std::int64_t, Expr> seams;
  for (const Expr& has_begun : group.seams) {
    const Expr seam = Expr::axis(axis) - has_begun;
    if (!is_size(seam)) continue;
    const std::int64_t place = group.value_of(seam);
    if (place > 0 && place < group.value_of(group.extents[axis])) seams.emplace(place, seam);
  }
  std::vector<Expr> ordered;
  ordered.reserve(seams.size());
  for (const auto& [place, seam] : seams) ordered.push_back(seam);
  return ordered;
}

AxisSet reduced_axes(const Group& group) {
  AxisSet axes = 0;
  for (const NodeId reduction : group.nodes_of(Kind::Reduce)) axes |= axis_set(group[reduction].reduced);
  return axes;
}

struct Work {
  double instructions = 0;
  double bytes = 0;
  int launches = 1;
};

double elements_of(const Group& group) {
  return static_cast<double>(group.value_of(group.size_of(group.all_axes())));
}

Work work_of(const Group& given) {
  const Group group = without_unused(given);
  double instructions = 0;
  for (const Node& node : group.nodes) {
    if (node.kind == Kind::Apply) instructions += plan::instructions_of(node.op, node.dtype, node.accuracy);
    if (node.is_access()) instructions += kInstructionsOfAccess;
  }
  const bool is_split = std::ranges::any_of(group.nodes, &Node::is_split);
  return {instructions * elements_of(group), static_cast<double>(bytes_moved(group)), is_split ? 2 : 1};
}

/// Whether a piece would write so little of each sector that the others would write it again.
bool is_interleaved(const Group& whole, int axis, std::size_t count) {
  const std::int64_t run =
      whole.value_of(whole.size_of(whole.all_axes() >> axis << axis)) / static_cast<std::int64_t>(count);
  const DType dtype = whole[whole.nodes_of(Kind::Store).front()].dtype;
  return axis > 0 && run * size_of(dtype) < plan::kSectorBytes;
}

/// Without its names and the length of its rows, either of which would make each piece a kernel of its own.
Group generalized(const Group& given) {
  Group piece = coalesce(without_unused(given));
  piece.tensors.clear();
  for (Argument& argument : piece.arguments) argument.is_anonymous = true;
  if (piece.rank() != 2 || !piece.extents[1].constant()) return piece;
  const Expr length = std::exchange(piece.extents[1], Expr::symbol(static_cast<int>(piece.symbols.size())));
  piece.symbols.push_back({"length", *length.constant()});
  for (Node& node : piece.nodes) {
    if (node.is_access() && linear_coefficient(node.index, {graph::Variable::Kind::Axis, 0}) == length)
      node.index = node.index + (piece.extents[1] - length) * Expr::axis(0);
  }
  return piece;
}

bool pays(const Context& context, const Work& whole, const std::vector<Group>& pieces, double elements) {
  const Prices& prices = prices_for(context);
  const auto price_of = [&](const Work& work) {
    return work.instructions + prices.byte * work.bytes + prices.launch * work.launches;
  };
  double saved = price_of(whole) - prices.spare * elements;
  for (const Group& piece : pieces) saved -= price_of(work_of(piece));
  return saved > 0;
}

}  // namespace

bool has_many_parts(const graph::Node& node) {
  return node.op == graph::Op::Cat && node.operands.size() > kMostInlinedParts;
}

std::vector<Group> cut_at_seams(const Context& context, const Group& whole,
                                const std::function<Group(const Piece&)>& build) {
  int axis = 0;
  std::vector<Expr> ends;
  const AxisSet reduced = reduced_axes(whole);
  for (int each = 0; each < whole.rank(); ++each) {
    if (contains(reduced, axis_bit(each))) continue;
    if (std::vector<Expr> seams = seams_along(whole, each); seams.size() > ends.size())
      std::tie(axis, ends) = std::pair(each, std::move(seams));
  }
  if (ends.empty()) return {};
  ends.push_back(whole.extents[axis]);
  const bool are_many = ends.size() > kMostInlinedParts;
  if (are_many && reduced != 0) return {};
  const Work work = work_of(whole);
  if (ends.size() <= kMostInterleavedParts && is_interleaved(whole, axis, ends.size())) return {};
  if (!are_many && work.instructions < prices_for(context).launch) return {};

  std::vector<Group> pieces;
  Expr start;
  for (const Expr& end : ends) {
    // Such a piece would lose the fastest axis, by which the way to reduce was chosen.
    if (reduced != 0 && axis == whole.rank() - 1 && context.equal(end - start, 1)) return {};
    Group piece = build({axis, start, end - start});
    pieces.push_back(are_many ? generalized(piece) : std::move(piece));
    start = end;
  }
  return are_many || pays(context, work, pieces, elements_of(whole)) ? pieces : std::vector<Group>();
}

}  // namespace surefuse::fuse
