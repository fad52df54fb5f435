// A tensor program: immutable once built, and free of pointers, so that it compares and prints by value.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "graph/dtype.h"
#include "graph/expr.h"
#include "graph/ops.h"
#include "graph/schedule_command.h"

namespace surefuse::graph {

/// An index into `Program::nodes`.
using ValueId = int;
using Shape = std::vector<Expr>;

/// `Op` says which attributes each operation uses.
struct Node {
  Op op = Op::Input;
  DType dtype = DType::F32;
  Shape shape;
  std::vector<ValueId> operands;
  std::vector<int> axes;
  std::vector<Expr> sizes;
  std::vector<std::int64_t> steps;
  Literal literal;

  bool operator==(const Node&) const = default;
  /// Orders nodes, so that equal ones can be found.
  auto key() const { return std::tie(operands, op, dtype, literal.bits, axes, steps, sizes, shape); }
  /// Whether it stands for a value of its own, however like another node it is.
  bool is_distinct() const {
    return op == Op::Input || op == Op::Scalar || op == Op::Copy || op == Op::Scatter;
  }
};

/// Whether a `Matmul` may round its f32 operands to 11 significant bits.
inline bool allows_tf32(const Node& product) { return product.axes[0] != 0; }

/// Whether the planner made a `Gather`'s indices, and so knows them to be in range.
inline bool is_unchecked(const Node& gather) { return gather.op == Op::Gather && !gather.axes.empty(); }

struct NamedValue {
  std::string name;
  ValueId value = 0;

  bool operator==(const NamedValue&) const = default;
};

/// A name such as `_12` was made by a machine. Kernels ignore it, so that equal structures share one.
inline bool is_anonymous(std::string_view name) {
  return name.size() > 1 && name[0] == '_' && name.find_first_not_of("0123456789", 1) == name.npos;
}

/// A condition on the symbols that could not be settled while building, and so is checked on each new shape.
struct Requirement {
  enum class Relation : std::uint8_t { Equal, AtMost };
  Expr left;
  Relation relation = Relation::Equal;
  Expr right;
  std::string reason;  // such as "reshape must keep the number of elements"
};

/// Work that the caller does between two kernels, such as a call of a library. It divides the program into
/// gaps: gap i is what comes before step i.
struct OpaqueStep {
  std::string name;
  ValueId position = 0;              // the first node that comes after it
  std::vector<ValueId> operands;     // what it may read: inputs, outputs, and updates of an input in place
  std::vector<ValueId> overwritten;  // those of them that it may write; no later node uses these
  std::vector<ValueId> results;      // the inputs that it gives, which are the nodes from `position` on
};

struct Program {
  std::string source_name;           // the file, for messages
  std::vector<std::string> symbols;  // in order of first use; `Expr::symbol(i)` is `symbols[i]`
  std::vector<Node> nodes;           // operands come before their users; some may be unused
  std::vector<NamedValue> inputs;    // tensors and scalars, as declared
  std::vector<NamedValue> outputs;   // an input may be an output, and one value may be several
  std::vector<NamedValue> names;     // every named value, inputs and outputs included, in order of definition
  std::vector<Requirement> requirements;
  std::vector<OpaqueStep> steps;
  std::vector<ScheduleCommand> schedule;  // empty for the automatic one

  bool is_machine_made() const { return is_anonymous(outputs.front().name); }
  const Node& operator[](ValueId value) const { return nodes[value]; }
};

}  // namespace surefuse::graph
