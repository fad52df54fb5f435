#include "fuse/pieces.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "fuse/fuse.h"
#include "fuse/repetition.h"
#include "fuse/runs.h"
#include "plan/cost.h"

namespace surefuse::fuse {
namespace {

using Kind = Node::Kind;

// Past this many, the pieces are mostly one kernel, which a GPU launches once.
constexpr std::size_t kMostInlinedParts = 8;
// Past this many the code is too long, and the pointers too many, whatever the pieces cost.
constexpr std::size_t kMostInterleavedParts = 48;
// A CPU's block takes several rows only if it knows their length, which is worth so many kernels.
constexpr std::size_t kMostCpuLengths = 4;
// Each element of a border is another copy of the code.
constexpr std::int64_t kWidestBorder = 8;
// Beside a longer row, the cache lines that a border would fetch by itself do not count.
constexpr std::int64_t kLongestBorderedRow = 2048;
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
  // The parts' guards leave each element at most one such load.
  const auto is_scattered = [&](const Node& node) { return is_scattered_load(group, node); };
  if (std::ranges::any_of(group.nodes, is_scattered)) instructions += kInstructionsOfLoneLoad;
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

/// Without its names and, if asked, the length of its rows. Either would make each piece a kernel of its own.
Group generalized(const Group& given, bool hides_length) {
  Group piece = coalesce(without_unused(given));
  piece.tensors.clear();
  for (Argument& argument : piece.arguments) argument.is_anonymous = true;
  if (!hides_length || piece.rank() != 2 || !piece.extents[1].constant()) return piece;
  const Expr length = std::exchange(piece.extents[1], Expr::symbol(static_cast<int>(piece.symbols.size())));
  piece.symbols.push_back({"length", *length.constant()});
  for (Node& node : piece.nodes) {
    if (node.is_access() && linear_coefficient(node.index, {graph::Variable::Kind::Axis, 0}) == length)
      node.index = node.index + (piece.extents[1] - length) * Expr::axis(0);
  }
  return piece;
}

/// The longest part, if the others can be its border. On their own, they would fetch a cache line for each
/// element or two.
std::optional<Piece> with_border(const Group& whole, const std::vector<Piece>& parts) {
  const auto longest =
      std::ranges::max_element(parts, {}, [&](const Piece& part) { return whole.value_of(part.extent); });
  Piece piece = *longest;
  for (const Piece& part : parts) {
    if (&part == &*longest) continue;
    const std::optional<std::int64_t> extent = part.extent.constant();
    if (!extent || std::ssize(piece.border) + *extent > kWidestBorder) return std::nullopt;
    for (std::int64_t i = 0; i < *extent; ++i) piece.border.push_back(part.start + i);
  }
  const std::int64_t length = whole.value_of(piece.extent);
  return length > kWidestBorder && length <= kLongestBorderedRow ? std::optional(piece) : std::nullopt;
}

/// Whether it can be done row by row, and needs no tiles.
bool follows_rows(const Group& group) {
  const int last = group.rank() - 1;
  return std::ranges::all_of(group.nodes, [&](const Node& node) {
    if (!node.is_access() || !contains(node.axes, axis_bit(last))) return true;
    const int contiguous = unit_stride_axis(node);
    return contiguous < 0 || contiguous == last;
  });
}

double price_of(const Context& context, const Work& work) {
  const Prices& prices = prices_for(context);
  return work.instructions + prices.byte * work.bytes + prices.launch * work.launches;
}

/// Each piece may be split into its own runs, and the whole only into what divides them all.
double price_of(const Context& context, const std::vector<Group>& pieces) {
  double price = 0;
  for (const Group& piece : pieces) price += price_of(context, work_of(coalesce(without_unused(piece))));
  return price;
}

/// The first part with the others as its twins, if all have one length.
std::optional<Piece> with_twins(const std::vector<Piece>& parts) {
  Piece piece = parts.front();
  for (const Piece& part : std::span(parts).subspan(1)) {
    if (part.extent != piece.extent) return std::nullopt;
    piece.twins.push_back(part.start);
  }
  return piece;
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

  std::vector<Piece> parts;
  for (const Expr& end : ends) {
    const Expr start = parts.empty() ? 0 : parts.back().start + parts.back().extent;
    parts.push_back({axis, start, end - start});
  }
  const bool is_fastest = axis == whole.rank() - 1;
  const bool may_have_border =
      is_fastest && axis > 0 && reduced == 0 && !are_many && context.plan().is_for_cpu;
  if (const std::optional<Piece> only = may_have_border ? with_border(whole, parts) : std::nullopt) {
    if (Group group = without_unused(build(*only)); follows_rows(group)) return {std::move(group)};
  }

  std::set<Expr> lengths;
  for (const Piece& part : parts) lengths.insert(part.extent);
  const bool hides_length = !context.plan().is_for_cpu || lengths.size() > kMostCpuLengths;
  std::vector<Group> pieces;
  for (const Piece& part : parts) {
    // Such a piece would lose the fastest axis, by which the way to reduce was chosen.
    if (reduced != 0 && is_fastest && context.equal(part.extent, 1)) return {};
    Group piece = build(part);
    pieces.push_back(are_many ? generalized(piece, hides_length) : std::move(piece));
  }
  if (are_many) return pieces;

  const double price_to_beat = price_of(context, work) - prices_for(context).spare * elements_of(whole);
  const double price_apart = price_of(context, pieces);
  if (const std::optional<Piece> only = reduced == 0 ? with_twins(parts) : std::nullopt) {
    std::vector<Group> together{without_unused(build(*only))};
    const bool is_simple = follows_rows(together.front()) && compiles_quickly(together.front());
    if (is_simple && price_of(context, together) < std::min(price_apart, price_to_beat)) return together;
  }
  return price_apart < price_to_beat ? pieces : std::vector<Group>();
}

}  // namespace surefuse::fuse
