#include "graph/binding.h"

#include <algorithm>

#include "graph/limits.h"
#include "support/error.h"
#include "support/suggest.h"

namespace surefuse::graph {
namespace {

using Known = std::vector<std::optional<std::int64_t>>;

/// Solves `size == value` if it is linear in its one unknown symbol, and has a whole, non-negative solution.
bool solve_for_one(const Expr& size, std::int64_t value, Known& known) {
  const Expr rest = substitute(
      size, [&](Variable symbol) { return known[symbol.id] ? Expr(*known[symbol.id]) : Expr(symbol); });
  const std::vector<Variable> unknown = variables_of(rest);
  if (unknown.size() != 1) return false;
  const Expr offset = substitute(rest, [](Variable) { return Expr(0); });
  const std::optional<Expr> slope = exact_div(rest - offset, Expr(unknown.front()));
  if (!slope || !slope->constant()) return false;
  const std::optional<Expr> solution = exact_div(value - offset, *slope);
  if (!solution || !is_never_negative(*solution)) return false;
  known[unknown.front().id] = solution->constant();
  return true;
}

/// Whether an unknown symbol of `size` could still make it `value`: `2 * N` is never 7.
bool may_equal(const Expr& size, std::int64_t value, Known known) {
  const std::vector<Variable> symbols = variables_of(size);
  const auto is_unknown = [&](Variable symbol) { return !known[symbol.id]; };
  if (std::count_if(symbols.begin(), symbols.end(), is_unknown) != 1) return true;
  const auto is_linear = [&](const Term& term) {
    int degree = 0;
    for (const Atom& atom : term.factors) {
      degree += atom.compound ? 2 : is_unknown(atom.variable) ? 1 : known[atom.variable.id] == 0 ? 2 : 0;
    }
    return degree <= 1;
  };
  return !std::all_of(size.terms().begin(), size.terms().end(), is_linear) ||
         solve_for_one(size, value, known);
}

/// " for M = 4, N = 7": the symbols that the sizes mention.
std::string spell_values(const Program& program, const Shape& sizes, std::span<const std::int64_t> symbols) {
  std::vector<bool> mentioned(symbols.size());
  for (const Expr& size : sizes) {
    for (const Variable symbol : variables_of(size)) mentioned[symbol.id] = true;
  }
  std::string text;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    if (!mentioned[i]) continue;
    text += formatted("{}{} = {}", text.empty() ? " for " : ", ", program.symbols[i], symbols[i]);
  }
  return text;
}

std::string spell_mismatch(const Program& program, const NamedValue& tensor,
                           std::span<const std::int64_t> extents) {
  return formatted("'{}' is {}, but was given the shape [{}]", tensor.name, spell_type(program, tensor.value),
                   join(extents, ", "));
}

void check_node(const Program& program, const Node& node, std::span<const std::int64_t> symbols) {
  const std::vector<std::int64_t> extents = concrete_shape(node.shape, symbols);
  check_extents(extents);
  if (node.op != Op::Slice) return;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    check_slice(evaluate(node.sizes[axis], symbols), node.steps[axis], extents[axis],
                evaluate(program[node.operands[0]].shape[axis], symbols));
  }
}

}  // namespace

SymbolBinder::SymbolBinder(const Program& program) : program_(program), given_(program.symbols.size()) {}

void SymbolBinder::set(std::string_view symbol, std::int64_t value) {
  const std::vector<std::string>& symbols = program_.symbols;
  const auto found = std::find(symbols.begin(), symbols.end(), symbol);
  if (found == symbols.end()) {
    fail("{} has no symbol '{}' (it has {}){}", program_.source_name, symbol,
         symbols.empty() ? "none" : join(symbols, ", "), suggestion(symbol, symbols));
  }
  if (value < 0) fail("the symbol {} cannot be negative, but was given {}", symbol, value);
  std::optional<std::int64_t>& given = given_[found - symbols.begin()];
  if (given && given != value) fail("the symbol {} was given both {} and {}", symbol, *given, value);
  given = value;
}

void SymbolBinder::match(const NamedValue& tensor, std::span<const std::int64_t> extents) {
  const std::size_t rank = program_[tensor.value].shape.size();
  if (extents.size() != rank) {
    fail("{}: its rank should be {}, not {}", spell_mismatch(program_, tensor, extents), rank,
         extents.size());
  }
  if (std::any_of(extents.begin(), extents.end(), [](std::int64_t extent) { return extent < 0; })) {
    fail("{}: an extent cannot be negative", spell_mismatch(program_, tensor, extents));
  }
  observations_.push_back({tensor, {extents.begin(), extents.end()}});
}

std::vector<std::int64_t> SymbolBinder::solve() const {
  const auto for_each_axis = [&](const auto& visit) {
    for (const Observation& seen : observations_) {
      const Shape& shape = program_[seen.tensor.value].shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        visit(seen, axis, shape[axis], seen.extents[axis]);
    }
  };

  // An extent that is a bare symbol settles it. Only what is left needs algebra.
  Known known = given_;
  for_each_axis([&](const Observation&, std::size_t, const Expr& size, std::int64_t extent) {
    if (const auto symbol = size.variable(); symbol && !known[symbol->id]) known[symbol->id] = extent;
  });
  const auto first_unknown = [&] { return std::find(known.begin(), known.end(), std::nullopt); };
  for (bool progress = true; progress && first_unknown() != known.end();) {
    progress = false;
    for_each_axis([&](const Observation&, std::size_t, const Expr& size, std::int64_t extent) {
      progress |= solve_for_one(size, extent, known);
    });
    if (progress) continue;
    for (const Requirement& requirement : program_.requirements) {
      if (requirement.relation != Requirement::Relation::Equal) continue;
      progress |= solve_for_one(requirement.left - requirement.right, 0, known);
    }
  }

  if (first_unknown() != known.end()) {
    for_each_axis([&](const Observation& seen, std::size_t axis, const Expr& size, std::int64_t extent) {
      if (may_equal(size, extent, known)) return;
      fail("{}: axis {} is {}, which cannot be {}", spell_mismatch(program_, seen.tensor, seen.extents), axis,
           spell(program_, size), extent);
    });
    const std::string& symbol = program_.symbols[first_unknown() - known.begin()];
    fail("the symbol {} of {} is unbound: no shape determines it, so give its value (--dim {}=...)", symbol,
         program_.source_name, symbol);
  }

  std::vector<std::int64_t> symbols(known.size());
  std::transform(known.begin(), known.end(), symbols.begin(), [](auto value) { return *value; });
  for_each_axis([&](const Observation& seen, std::size_t axis, const Expr& size, std::int64_t extent) {
    if (evaluate(size, symbols) == extent) return;
    fail("{}: axis {} should be {}{}", spell_mismatch(program_, seen.tensor, seen.extents), axis,
         evaluate(size, symbols), spell_values(program_, {size}, symbols));
  });
  check_requirements(program_, symbols);
  return symbols;
}

void check_requirements(const Program& program, std::span<const std::int64_t> symbols) {
  for (const Requirement& requirement : program.requirements) {
    const std::int64_t left = evaluate(requirement.left, symbols);
    const std::int64_t right = evaluate(requirement.right, symbols);
    const bool equal = requirement.relation == Requirement::Relation::Equal;
    if (equal ? left == right : left <= right) continue;
    fail("{}: {}, but {} {} {} does not hold{}", program.source_name, requirement.reason,
         spell(program, requirement.left), equal ? "==" : "<=", spell(program, requirement.right),
         spell_values(program, {requirement.left, requirement.right}, symbols));
  }
  for (const Node& node : program.nodes) {
    if (is_elementwise(node.op) && node.operands.size() == 1) continue;  // has the shape of its operand
    try {
      check_node(program, node, symbols);
    } catch (const Error& error) {
      fail("{}: cannot make the shape {}{}: {}", program.source_name, spell(program, node.shape),
           spell_values(program, node.shape, symbols), error.what());
    }
  }
}

std::vector<std::int64_t> concrete_shape(const Shape& shape, std::span<const std::int64_t> symbols) {
  std::vector<std::int64_t> extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(evaluate(extent, symbols));
  return extents;
}

std::string spell(const Program& program, const Expr& size) {
  return to_string(size, [&](Variable symbol) { return program.symbols[symbol.id]; });
}

std::string spell(const Program& program, const Shape& shape) {
  return "[" + join(shape, ", ", [&](const Expr& extent) { return spell(program, extent); }) + "]";
}

std::string spell_type(const Program& program, ValueId value) {
  return formatted("{}{}", name_of(program[value].dtype), spell(program, program[value].shape));
}

std::vector<bool> live_nodes(const Program& program, std::span<const ValueId> other_roots) {
  std::vector<bool> live(program.nodes.size());
  for (const ValueId root : other_roots) live[root] = true;
  for (const NamedValue& output : program.outputs) live[output.value] = true;
  for (const OpaqueStep& step : program.steps) {
    for (const ValueId operand : step.operands) live[operand] = true;
  }
  for (std::size_t value = live.size(); value-- > 0;) {
    if (!live[value]) continue;
    for (const ValueId operand : program.nodes[value].operands) live[operand] = true;
  }
  return live;
}

}  // namespace surefuse::graph
