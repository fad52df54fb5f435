#include "fuse/localize.h"

#include <algorithm>
#include <array>
#include <utility>

#include "fuse/renumbering.h"
#include "support/format.h"
#include "support/integers.h"

namespace surefuse::fuse {
namespace {

using graph::Variable;

// A shorter axis may be unrolled, or be the side of a tile.
constexpr std::int64_t kLeastPassedExtent = 64;

/// The terms of an index that are sizes, but no constants.
Expr symbolic_origin(const Expr& index) {
  std::vector<graph::Term> terms = index.terms();
  std::erase_if(terms, [](const graph::Term& term) {
    return term.factors.empty() || !is_size(Expr(std::vector{term}));
  });
  return Expr(std::move(terms));
}

/// Where the accesses start together, or nothing if that is before the tensor. It has symbols only if they
/// are the same in all. Beside those, a negative constant belongs to a reversal or to padding.
std::optional<Expr> common_origin(const Group& group, const std::vector<Node*>& accesses) {
  Expr symbolic = symbolic_origin(accesses.front()->index);
  std::int64_t constant = kUnbounded;
  for (const Node* access : accesses) {
    if (symbolic_origin(access->index) != symbolic) symbolic = 0;
    constant = std::min(constant, constant_term(access->index));
  }
  if (group.value_of(symbolic) > 0) return symbolic + std::max<std::int64_t>(constant, 0);
  return constant < 0 ? std::nullopt : std::optional<Expr>(constant);
}

/// The power of two that the kernel may take to divide the origin. Symbols count only beside whole vectors,
/// so that a size which grows by one needs no more kernels for it.
std::int64_t alignment_of(const Group& group, const std::vector<Node*>& accesses, const Expr& origin) {
  if (std::ranges::all_of(accesses, [](const Node* access) { return access->axes == 0; })) return 1;
  const std::int64_t useful =
      std::max<std::int64_t>(plan::kWidestVector, kVectorBytes / size_of(accesses.front()->dtype));
  const int axis = unit_stride_axis(*accesses.front());
  if (axis >= 0 && group.value_of(group.extents[axis]) % useful == 0 && group.value_of(origin) % useful == 0)
    return useful;
  std::int64_t multiple = useful;
  for (const graph::Term& term : origin.terms()) multiple = power_of_two_factor(term.coefficient, multiple);
  return multiple;
}

/// Each layer may take its own slice of one tensor, so where the slice starts becomes a symbol.
void pass_offset(Group& group, int argument) {
  std::vector<Node*> accesses;
  std::int64_t elements = 0;
  for (Node& node : group.nodes) {
    if (!node.is_access() || node.number != argument) continue;
    accesses.push_back(&node);
    // How much a gather or a scatter reaches says nothing of slices.
    const bool is_indexed = node.operands.size() > (node.kind == Node::Kind::Store ? 1 : 0);
    elements =
        is_indexed ? kUnbounded : std::min(kUnbounded, elements + group.value_of(group.size_of(node.axes)));
  }
  const std::optional<Expr> origin = accesses.empty() ? std::nullopt : common_origin(group, accesses);
  if (!origin) return;
  const Argument& tensor = group.arguments[argument];
  const bool is_whole =
      elements >= tensor.bytes / size_of(tensor.dtype) && (*origin == 0 || elements < kUnbounded);
  if (is_whole) return;
  const std::int64_t multiple = alignment_of(group, accesses, *origin);
  const Expr symbol = Expr::symbol(std::ssize(group.symbols));
  group.symbols.push_back({tensor.name + "_offset", group.value_of(*origin) / multiple});
  for (Node* node : accesses) node->index = node->index - *origin + multiple * symbol;
}

/// With no reduction, or no other axis, the outermost extent only says where to stop. So the casts of all a
/// model's weights can be one kernel, and so can their norms.
void pass_outer_extent(Group& group) {
  const bool reduces =
      std::ranges::any_of(group.nodes, [](const Node& node) { return !node.reduced.empty(); });
  if (group.rank() == 0 || (group.rank() > 1 && reduces)) return;
  const std::int64_t extent = group.extents.front().constant().value_or(0);
  if (extent < kLeastPassedExtent) return;
  group.extents.front() = Expr::symbol(std::ssize(group.symbols));
  group.symbols.push_back({"n", extent});
}

/// Whether neighbours along the fastest axis lie close together in memory, but not as one aligned vector.
bool is_window(const Group& group, const Node& load) {
  const Variable fastest{Variable::Kind::Axis, group.rank() - 1};
  if (group.rank() == 0 || !graph::mentions(load.index, fastest)) return false;
  const std::optional<Expr> stride = linear_coefficient(load.index, fastest);
  if (!stride) return true;
  if (*stride != 1) return std::abs(stride->constant().value_or(kUnbounded)) <= plan::kWidestVector;
  return constant_term(load.index) * size_of(load.dtype) % kVectorBytes != 0;
}

/// Each fact about an argument makes more kernels, and only a window gains by this one.
void forget_spans(Group& group) {
  std::vector<bool> has_window(group.arguments.size());
  for (const NodeId load : group.nodes_of(Node::Kind::Load)) {
    if (is_window(group, group[load])) has_window[group[load].number] = true;
  }
  for (std::size_t i = 0; i < has_window.size(); ++i) group.arguments[i].fills_vectors &= has_window[i];
}

/// Of the first symbols, which are the program's, drops those that only an offset used. The rest come in the
/// order of their first use, and are named by it if they are anonymous.
void renumber_symbols(Group& group, std::size_t program_symbols) {
  if (program_symbols == 0) return;
  std::vector<Symbol> symbols;
  Renumbering new_id(group.symbols, symbols);
  const auto keep_used = [&](const Expr& expr) {
    for (const Variable variable : graph::variables_of(expr)) {
      if (variable.kind == Variable::Kind::Symbol && variable.id < program_symbols) new_id(variable.id);
    }
  };
  std::ranges::for_each(group.extents, keep_used);
  for (const Node& node : group.nodes) for_each_expr(node, keep_used);
  for (int id = static_cast<int>(program_symbols); id < std::ssize(group.symbols); ++id) new_id(id);
  for (std::size_t id = 0; id < symbols.size(); ++id) {
    if (symbols[id].is_anonymous) symbols[id].name = formatted("n{}", id);
  }

  const auto renumbered = [&](Variable variable) {
    return variable.kind == Variable::Kind::Symbol ? Expr::symbol(new_id(variable.id)) : Expr(variable);
  };
  for (Expr& extent : group.extents) extent = graph::substitute(extent, renumbered);
  for (Node& node : group.nodes) replace_variables(node, renumbered);
  group.symbols = std::move(symbols);
}

}  // namespace

std::map<std::string, std::string> localize(Group& group) {
  std::vector<bool> written(group.arguments.size());
  for (const NodeId store : group.nodes_of(Node::Kind::Store)) written[group[store].number] = true;
  std::map<std::string, std::string> originals;
  std::map<std::string, std::string> locals;
  std::array<int, 2> counts{};
  const std::size_t program_symbols = group.symbols.size();
  for (std::size_t i = 0; i < written.size(); ++i) {
    Argument& argument = group.arguments[i];
    if (!argument.is_anonymous) continue;
    const std::string local = formatted("{}{}", written[i] ? 'y' : 'x', counts[written[i] ? 1 : 0]++);
    locals.emplace(argument.name, local);
    originals.emplace(local, std::exchange(argument.name, local));
    pass_offset(group, static_cast<int>(i));
  }
  if (!originals.empty()) pass_outer_extent(group);
  forget_spans(group);
  renumber_symbols(group, program_symbols);
  for (Symbol& symbol : group.symbols) {
    const std::size_t suffix = symbol.name.rfind(kStrideSuffix);
    const auto owner = locals.find(symbol.name.substr(0, suffix));
    if (owner != locals.end() && suffix != std::string::npos) symbol.name.replace(0, suffix, owner->second);
  }
  std::erase_if(group.tensors, [](const Tensor& tensor) { return graph::is_anonymous(tensor.name); });
  for (NodeId id = 0; id < std::ssize(group.nodes); ++id) {
    const Node& node = group[id];
    if (!node.is_access() || !group.arguments[node.number].is_anonymous) continue;
    group.tensors.push_back(
        {group.arguments[node.number].name, node.kind == Node::Kind::Load ? id : node.operands[0]});
  }
  return originals;
}

}  // namespace surefuse::fuse
