#include "graph/builder.h"

#include <algorithm>

#include "graph/argument.h"
#include "graph/binding.h"
#include "graph/limits.h"
#include "support/error.h"

namespace surefuse::graph {
namespace {

void check_limits(const Node& node) {
  check_rank(node.shape.size());
  std::vector<std::int64_t> constants;
  for (const Expr& extent : node.shape) {
    check_complexity(extent);
    if (const auto constant = extent.constant()) constants.push_back(*constant);
  }
  check_extents(constants);
  for (const Expr& size : node.sizes) check_complexity(size);
}

}  // namespace

void check_name(std::string_view name) {
  if (name.size() > kMaxNameLength) fail("a name may have at most {} characters", kMaxNameLength);
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  if (name.empty() || is_digit(name.front()) || !std::all_of(name.begin(), name.end(), is_allowed)) {
    fail("'{}' is not a name: use ASCII letters, digits and '_', and do not start with a digit", name);
  }
  if (name == "_") fail("'_' stands for a result that is not wanted, and cannot name anything");
  if (find_named_constant(name)) fail("'{}' is a constant, and cannot name anything else", name);
}

bool Builder::NodeOrder::operator()(ValueId a, ValueId b) const {
  return (*nodes)[a].key() < (*nodes)[b].key();
}

Builder::Builder(std::string source_name) { program_.source_name = std::move(source_name); }

void Builder::check_unused(std::string_view name) const {
  check_name(name);
  if (symbols_.contains(name)) fail("'{}' is already the name of a symbol", name);
  if (values_.contains(name)) fail("'{}' is already the name of a value", name);
}

Expr Builder::symbol(std::string_view name) {
  if (const auto found = symbols_.find(name); found != symbols_.end()) return Expr::symbol(found->second);
  check_unused(name);
  const int id = static_cast<int>(symbols_.size());
  symbols_.emplace(name, id);
  program_.symbols.emplace_back(name);
  return Expr::symbol(id);
}

ValueId Builder::declare(std::string_view name, Node node) {
  check_unused(name);
  const ValueId value = add(std::move(node));
  this->name(name, value);
  program_.inputs.push_back(program_.names.back());
  return value;
}

ValueId Builder::input(std::string_view name, DType dtype, Shape shape) {
  return declare(name, {.op = Op::Input, .dtype = dtype, .shape = std::move(shape)});
}

ValueId Builder::scalar(std::string_view name, DType dtype) {
  return declare(name, {.op = Op::Scalar, .dtype = dtype});
}

void Builder::name(std::string_view name, ValueId value) {
  check_unused(name);
  values_.emplace(name, value);
  program_.names.push_back({std::string(name), value});
}

void Builder::output(std::string_view name, ValueId value) {
  if (outputs_.contains(name)) fail("'{}' is already an output", name);
  const auto found = values_.find(name);
  if (found == values_.end() || found->second != value) this->name(name, value);
  outputs_.emplace(name);
  program_.outputs.push_back({std::string(name), value});
}

void Builder::step(std::string name, std::vector<ValueId> operands, std::vector<ValueId> overwritten) {
  for (const ValueId value : overwritten) {
    if (!nodes_[value].is_distinct()) fail("a step can overwrite only an input, a copy or a scatter");
    if (std::ranges::count(operands, value) == 0) operands.push_back(value);
  }
  for (const ValueId operand : operands) check_intact(operand);
  for (const ValueId value : overwritten) overwritten_.emplace(value, program_.steps.size());
  shared_.clear();  // no later value may be one that it overwrites
  program_.steps.push_back(
      {std::move(name), static_cast<ValueId>(nodes_.size()), std::move(operands), std::move(overwritten)});
}

ValueId Builder::step_result(std::string_view name, DType dtype, Shape shape) {
  invariant(!program_.steps.empty(), "a result has a step");
  OpaqueStep& step = program_.steps.back();
  invariant(step.position + step.results.size() == nodes_.size(), "a step's results follow it at once");
  return step.results.emplace_back(input(name, dtype, std::move(shape)));
}

void Builder::check_intact(ValueId value) const {
  const auto found = overwritten_.find(value);
  if (found == overwritten_.end()) return;
  fail("a value is used after the step \"{}\" has overwritten it", program_.steps[found->second].name);
}

void Builder::check_steps() const {
  if (!program_.steps.empty() && !program_.schedule.empty())
    fail("a program with opaque steps cannot have a schedule");
  const auto is_irregular = [](const Node& node) {
    return node.op == Op::Sort || node.op == Op::ScatterAlong;
  };
  if (!program_.schedule.empty() && std::ranges::any_of(nodes_, is_irregular))
    fail("a program with sort, topk or scatter cannot have a schedule");
  std::set<ValueId> outputs;
  for (const NamedValue& output : program_.outputs) outputs.insert(output.value);
  for (const OpaqueStep& step : program_.steps) {
    for (const ValueId operand : step.operands) {
      const Op op = nodes_[operand].op;
      if (op == Op::Input || op == Op::Scatter || outputs.contains(operand)) continue;
      fail("an operand of the step \"{}\" must be an input, an output, or a scatter", step.name);
    }
  }
}

ValueId Builder::add(Node node) {
  check_limits(node);
  for (const ValueId operand : node.operands) check_intact(operand);
  // A node that both sides of a fence shared would be rounded to suit the users on both.
  if (node.op == Op::Fence) shared_.clear();
  const bool is_distinct = node.is_distinct() || node.op == Op::Fence;
  const auto value = static_cast<ValueId>(nodes_.size());
  nodes_.push_back(std::move(node));
  if (const ValueId first = is_distinct ? value : *shared_.insert(value).first; first != value) {
    nodes_.pop_back();
    return first;
  }
  if (value < kMaxOperations) return value;
  roll_back({nodes_.size() - 1, program_.requirements.size()});
  fail("a program may have at most {} primitive operations", kMaxOperations);
}

void Builder::require(const Expr& left, Requirement::Relation relation, const Expr& right,
                      std::string reason) {
  const bool equal = relation == Requirement::Relation::Equal;
  if (equal ? left == right : is_always_at_most(left, right)) return;
  if (is_always_at_most(right + 1, left) || (equal && is_always_at_most(left + 1, right))) {
    fail("{}, but {} is {} {}", reason, spell(left), equal ? "not" : "more than", spell(right));
  }
  if (equal && required_.contains({right, relation, left})) return;
  if (!required_.emplace(left, relation, right).second) return;
  program_.requirements.push_back({left, relation, right, std::move(reason)});
}

std::string Builder::spell(const Expr& size) const { return graph::spell(program_, size); }

std::string Builder::spell(const Shape& shape) const { return graph::spell(program_, shape); }

void Builder::roll_back(Checkpoint checkpoint) {
  for (; nodes_.size() > checkpoint.nodes; nodes_.pop_back()) {
    shared_.erase(static_cast<ValueId>(nodes_.size() - 1));
  }
  for (auto& list = program_.requirements; list.size() > checkpoint.requirements; list.pop_back()) {
    required_.erase({list.back().left, list.back().relation, list.back().right});
  }
}

Program Builder::finish() const {
  if (program_.outputs.empty()) fail("the program has no output");
  check_steps();
  Program program = program_;
  program.nodes.assign(nodes_.begin(), nodes_.end());
  return program;
}

}  // namespace surefuse::graph
