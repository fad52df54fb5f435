#include "text/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "graph/argument.h"
#include "graph/attention.h"
#include "graph/binding.h"
#include "graph/fault.h"
#include "support/error.h"
#include "text/parse.h"
#include "text/spellings.h"

namespace surefuse::text {
namespace {

using graph::Literal;
using graph::Node;
using graph::Op;
using graph::ScheduleCommand;
using graph::ValueId;

std::string spell_constant(const Literal& literal) {
  const std::string_view dtype = name_of(literal.dtype);
  if (literal.dtype == DType::Bool) return literal.bits != 0 ? "bool(true)" : "bool(false)";
  if (!graph::is_float(literal.dtype)) return formatted("{}({})", dtype, literal.integer());
  // The digits of an f32 are shorter, if they lead back to it by way of an f64.
  const std::string shortest = formatted("{}", static_cast<float>(literal.real()));
  double nearby = 0;
  std::from_chars(shortest.data(), shortest.data() + shortest.size(), nearby);
  for (double candidate : {nearby, literal.real()}) {
    if (std::isnan(candidate))
      candidate = std::numeric_limits<double>::quiet_NaN();  // all that `nan` can say
    if (Literal::of_real(literal.dtype, candidate) != literal) continue;
    return formatted("{}({})", dtype, graph::spell_real(candidate));
  }
  return formatted("from_bits(0x{:x}, {})", literal.bits, dtype);
}

std::string spell_command(const ScheduleCommand& command) {
  using Kind = ScheduleCommand::Kind;
  std::string arguments = join(command.numbers, ", ");
  switch (command.kind) {
    case Kind::Split:
    case Kind::Merge: break;
    case Kind::Reorder:
    case Kind::Rfactor: arguments = "[" + arguments + "]"; break;
    case Kind::Parallelize:
      arguments += formatted(", {}", kParallelWords[static_cast<int>(command.parallel)]);
      break;
    case Kind::Cache: arguments = kMemoryWords[static_cast<int>(command.memory)]; break;
    case Kind::ComputeAt:
      arguments = formatted("{}, {}, {}", command.other, arguments,
                            kInliningWords[static_cast<int>(command.inlining)]);
      break;
  }
  return formatted("{}{}.{}({})", command.kind == Kind::Rfactor ? command.other + " = " : "", command.tensor,
                   kCommandWords[static_cast<int>(command.kind)], arguments);
}

/// Writes the nodes in their order and the names in theirs. A node that bears no name when its turn comes
/// gets a temporary, which the parser does not record.
class Printer {
 public:
  explicit Printer(const graph::Program& program) : program_(program), spellings_(program.nodes.size()) {}

  std::string print() {
    text_ = formatted("version {}\n", kFormatVersion);
    if (!program_.symbols.empty()) text_ += formatted("symbol {}\n", join(program_.symbols, ", "));
    // These come first, so that an operation which needs one finds it there, and the order is kept.
    for (const graph::Requirement& requirement : program_.requirements) {
      text_ += formatted("require {} {} {}, \"{}\"\n", spell(program_, requirement.left),
                         requirement.relation == graph::Requirement::Relation::Equal ? "==" : "<=",
                         spell(program_, requirement.right), requirement.reason);
    }
    text_ += '\n';
    for (ValueId value = 0; value < program_.nodes.size() || is_step_next(value);) {
      value = is_step_next(value) ? print_step(program_.steps[next_step_++]) : print_statement(value);
      print_aliases(value);
    }
    text_ += formatted("\noutput {}\n",
                       join(program_.outputs, ", ", [](const auto& output) { return output.name; }));
    if (!program_.schedule.empty()) {
      text_ += formatted("\nschedule {{\n  {}\n}}\n", join(program_.schedule, "\n  ", spell_command));
    }
    return std::move(text_);
  }

 private:
  bool is_named_next(ValueId value) const {
    return next_name_ < program_.names.size() && program_.names[next_name_].value == value;
  }

  bool is_step_next(ValueId value) const {
    return next_step_ < program_.steps.size() && program_.steps[next_step_].position == value;
  }

  const std::string& claim_name(ValueId value) {
    return spellings_[value] =
               is_named_next(value) ? program_.names[next_name_++].name : formatted("${}", value);
  }

  /// The names that are due, and whose values come before `end`.
  void print_aliases(ValueId end) {
    for (; next_name_ < program_.names.size() && program_.names[next_name_].value < end; ++next_name_) {
      const graph::NamedValue& alias = program_.names[next_name_];
      text_ += formatted("{} = {}\n", alias.name, spellings_[alias.value]);
    }
  }

  /// Whether a constant can stand inside the next statement, and so keep its place among the nodes.
  bool fits_inline(ValueId value) const {
    if (program_[value].op != Op::Constant || is_named_next(value) || value + 1 == program_.nodes.size())
      return false;
    if (is_step_next(value + 1)) return false;
    const std::vector<ValueId>& operands = program_[value + 1].operands;
    return std::find(operands.begin(), operands.end(), value) != operands.end();
  }

  /// Returns the first node that is left to print.
  ValueId print_statement(ValueId value) {
    if (fits_inline(value)) {
      spellings_[value] = spell_constant(program_[value].literal);
      ++value;
    }
    const Node& node = program_[value];
    if (node.op == Op::Input) {
      text_ += formatted("input {}: {}\n", claim_name(value), spell_type(program_, value));
    } else if (node.op == Op::Scalar) {
      text_ += formatted("scalar {}: {}\n", claim_name(value), name_of(node.dtype));
    } else if (has_several_results(node.op)) {
      std::vector<std::string> targets;
      while (value + 1 < program_.nodes.size() && program_[value + 1].op == Op::Result) {
        targets.push_back(claim_name(++value));
      }
      text_ += formatted("{} = {}\n", join(targets, ", "), spell_reduction(node));
    } else {
      text_ += formatted("{} = {}\n", claim_name(value), spell_operation(node));
    }
    return value + 1;
  }

  ValueId print_step(const graph::OpaqueStep& step) {
    const auto print_clause = [&](std::string_view word, const std::vector<ValueId>& values, auto spell) {
      if (!values.empty()) text_ += formatted(" {} {}", word, join(values, ", ", spell));
    };
    const auto spelling = [&](ValueId value) { return spellings_[value]; };
    text_ += formatted("opaque \"{}\"", step.name);
    print_clause("reads", step.operands, spelling);
    print_clause("writes", step.overwritten, spelling);
    print_clause("gives", step.results, [&](ValueId value) {
      return formatted("{}: {}", claim_name(value), spell_type(program_, value));
    });
    text_ += '\n';
    return step.position + std::ssize(step.results);
  }

  std::string spell_operands(const Node& node, std::size_t first = 0) const {
    return join(std::span(node.operands).subspan(first), ", ",
                [&](ValueId operand) { return spellings_[operand]; });
  }

  std::string spell_operation(const Node& node) const {
    if (node.op == Op::Constant) return spell_constant(node.literal);
    if (node.op == Op::Extent) return formatted("i64({})", spell(program_, node.sizes[0]));
    if (node.op == Op::Iota) return formatted("iota({})", spell(program_, node.shape[0]));
    if (is_elementwise(node.op)) return spell_elementwise(node);
    if (node.op == Op::Scatter) {
      return formatted("scatter_nd({}, [{}], {}, {})", spellings_[node.operands[0]],
                       spell_operands(node, graph::kScatterIndices),
                       spellings_[node.operands[graph::kScatterSource]],
                       spellings_[node.operands[graph::kScatterMask]]);
    }
    if (node.op == Op::ScatterAlong) {
      const auto* reduction = std::ranges::find(graph::kScatterReductions, static_cast<Op>(node.axes[1]),
                                                &std::pair<std::string_view, Op>::second);
      return formatted("scatter({}, {}, {}, {}, {})", spellings_[node.operands[0]], node.axes[0],
                       spellings_[node.operands[2]], spellings_[node.operands[1]], reduction->first);
    }
    if (node.op == Op::Matmul)
      return formatted("matmul({}, dtype=f32{})", spell_operands(node),
                       allows_tf32(node) ? ", tf32=true" : "");
    return is_view(node.op) ? spell_view(node) : spell_reduction(node);
  }

  std::string spell_elementwise(const Node& node) const {
    const std::string operands = spell_operands(node);
    if (node.op == Op::Cast) return formatted("{}({})", name_of(node.dtype), operands);
    if (node.op == Op::Bitcast) return formatted("bitcast({}, {})", operands, name_of(node.dtype));
    if (node.op == Op::Require) {
      return formatted("require({}, {}, {})", spellings_[node.operands[1]], spellings_[node.operands[0]],
                       name_of(static_cast<graph::Fault>(node.axes[0])).word);
    }
    if (node.op == Op::Div && !graph::is_float(node.dtype)) return formatted("trunc_divide({})", operands);
    for (const Operator& prefix : kUnaryOperators) {
      if (prefix.function == name_of(node.op)) return formatted("{}{}", prefix.symbol, operands);
    }
    for (const Operator& infix : kBinaryOperators) {
      if (infix.function != name_of(node.op)) continue;
      return formatted("{} {} {}", spellings_[node.operands[0]], infix.symbol, spellings_[node.operands[1]]);
    }
    return formatted("{}({})", name_of(node.op), operands);
  }

  std::string spell_view(const Node& node) const {
    const std::string& x = spellings_[node.operands[0]];
    switch (node.op) {
      case Op::Permute: return formatted("permute({}, [{}])", x, join(node.axes, ", "));
      case Op::Slice:
        return formatted("slice({}, starts={}, steps=[{}], shape={})", x, spell(program_, node.sizes),
                         join(node.steps, ", "), spell(program_, node.shape));
      case Op::Pad:
        return formatted("pad({}, [{}], {})", x, spell_widths(node), spellings_[node.operands[1]]);
      case Op::Cat: return formatted("cat([{}], axis={})", spell_operands(node), node.axes[0]);
      case Op::Gather: return formatted("gather_nd({}, [{}])", x, spell_operands(node, 1));
      default: return formatted("{}({}, {})", name_of(node.op), x, spell(program_, node.shape));
    }
  }

  std::string spell_widths(const Node& pad) const {
    std::vector<std::string> pairs;
    for (std::size_t axis = 0; axis < pad.shape.size(); ++axis) {
      const graph::Expr after = pad.shape[axis] - program_[pad.operands[0]].shape[axis] - pad.sizes[axis];
      pairs.push_back(spell(program_, graph::Shape{pad.sizes[axis], after}));
    }
    return join(pairs, ", ");
  }

  std::string spell_reduction(const Node& node) const {
    if (node.op == Op::Attention) {
      return formatted("attention_pass({}, {}, causal={})", graph::kAttentionPasses[node.axes[0]],
                       spell_operands(node), node.axes[1] != 0);
    }
    const std::string& x = spellings_[node.operands[0]];
    if (is_scan(node.op)) return formatted("{}({}, axis={})", name_of(node.op), x, node.axes[0]);
    if (node.op == Op::Sort) {
      return formatted("topk({}, {}, axis={}, largest={})", x, spell(program_, node.shape[node.axes[0]]),
                       node.axes[0], node.axes[1] != 0);
    }
    const std::string_view function = node.op == Op::ArgMax   ? "max_with_index"
                                      : node.op == Op::ArgMin ? "min_with_index"
                                                              : name_of(node.op);
    const bool keeps_axes = node.shape.size() == program_[node.operands[0]].shape.size();
    // If the axes must not be empty, a requirement has said so.
    const bool is_extremum = node.op == Op::Max || node.op == Op::Min;
    return formatted("{}({}, axes=[{}]{}{})", function, x, join(node.axes, ", "),
                     keeps_axes ? ", keepdims=true" : "", is_extremum ? ", allow_empty=true" : "");
  }

  const graph::Program& program_;
  std::vector<std::string> spellings_;  // how each node is referred to
  std::size_t next_name_ = 0;
  std::size_t next_step_ = 0;
  std::string text_;
};

}  // namespace

std::string print(const graph::Program& program) { return Printer(program).print(); }

}  // namespace surefuse::text
