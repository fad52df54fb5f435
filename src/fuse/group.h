// A group: the work of one kernel, over one set of logical axes. No views are left in it, only index
// arithmetic.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuse/ranges.h"
#include "graph/fault.h"
#include "graph/program.h"
#include "plan/math.h"
#include "plan/order.h"

namespace surefuse::fuse {

using graph::Expr;

/// An index into `Group::nodes`.
using NodeId = int;

/// Bit i stands for logical axis i.
using AxisSet = std::uint64_t;
constexpr int kMostAxes = 64;

/// Of a GPU's widest access.
constexpr int kVectorBytes = 16;

inline AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
inline bool contains(AxisSet set, AxisSet subset) { return (subset & ~set) == 0; }
AxisSet axis_set(const std::vector<int>& axes);

/// Conditions, each met where its expression is not negative.
using Guards = std::vector<Expr>;

/// In a node's expressions, `Expr::axis(i)` is the coordinate on logical axis i, and `Expr::data(n)` is the
/// value of node n, which is then among its operands.
struct Node {
  enum class Kind : std::uint8_t {  // their numbers are part of every kernel's name
    Constant,                       // `literal`
    Scalar,                         // by-value argument `number`
    Index,                          // the value of `index`
    Inside,                         // whether all `guards` are met
    Load,                           // element `index` of argument `number`, or zero where a guard is not met
    Apply,                          // the elementwise `op`
    // Its first operand if that is in [0, `index`); else 0, and a fault where the guards are met. If `number`
    // is 1, it is known to be.
    CheckIndex,
    After,   // its first operand, with the others computed all the same
    Reduce,  // `op` over the axes `reduced`; `Cumsum` keeps them
    Result,  // part `number` of its operand's state
    // Its operand, to element `index` of argument `number`, where the guards are met. Along the axes
    // `reduced` several may go to one place, and `op` combines each with what is there.
    Store,
    Check,  // its operand, a bool, and the `graph::Fault` `number` where that is false and the guards are met
    // The sum over the axis `reduced` of the products of its two operands; `number` is 1 if they may be
    // rounded to TF32. See fuse/product.h.
    Product,
    // The `graph::AttentionPass` `number`. Its results are `Result` nodes. See fuse/attention.h.
    Attention,
    // The `plan::SortPass` `number`, with runs of `index`. Its results are `Result` nodes. See fuse/sort.h.
    Sort,
    // The next two are loops within one element, whose first operand is a `Counter`: a position in [0,
    // `index`) that the loop sets. The second operand depends on it.
    Counter,
    Search,         // (counter, sorted integer, integer): as `Op::Search`, in `number` steps
    SegmentReduce,  // (counter, term, start, first, count): by the `Op` `number`
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::F32;
  std::vector<NodeId> operands;
  graph::Op op = graph::Op::Copy;
  plan::Accuracy accuracy = plan::Accuracy::Portable;
  std::uint64_t literal = 0;
  int number = 0;
  Expr index;
  Guards guards;

  AxisSet axes = 0;  // those along which it varies; for a `Store` or `Reduce`, those of its result

  std::vector<int> reduced;  // flattened in this order
  plan::Order order;
  bool merges = false;    // the operands are partial states, not elements
  bool is_split = false;  // only a later kernel needs the result, so it may be reduced across blocks

  // For a reduction, its node in the source program. Otherwise set only to keep a named value distinct.
  graph::ValueId origin = -1;

  auto operator<=>(const Node&) const = default;

  bool is_scan() const { return kind == Kind::Reduce && graph::is_scan(op); }
  /// Once it is scheduled, argument `number` is its board. See schedule/look_back.h.
  bool looks_back() const { return order.kind == plan::Order::Kind::LookBack; }
  bool accumulates() const { return kind == Kind::Store && !reduced.empty(); }
  bool is_access() const { return kind == Kind::Load || kind == Kind::Store; }
  /// The axes that computing it loops over.
  AxisSet loop_axes() const { return axes | axis_set(reduced); }
};

/// The dtypes of a reduction's state, whose first parts are its results.
std::vector<DType> state_dtypes(const Node& reduction);

/// Which of a call's tensors or scalars is meant.
struct Storage {
  enum class Kind : std::uint8_t { Input, Output, Temporary };
  Kind kind = Kind::Input;
  int index = 0;

  auto operator<=>(const Storage&) const = default;
};

struct Argument {
  std::string name;
  DType dtype = DType::F32;
  Storage storage;
  std::int64_t bytes = 0;  // in this call
  bool by_value = false;
  bool aligned = true;
  bool aliased = false;  // it is one side of an update in place
  bool is_anonymous = false;
  /// The aligned 16 bytes around any element lie between its first and its last, and so may be loaded whole.
  bool fills_vectors = false;
  std::optional<Storage::Kind> acts_as;

  /// All that a kernel may know of the storage.
  Storage::Kind role() const { return acts_as.value_or(storage.kind); }
};

/// A stride that follows from no extents is a symbol, such as `x_stride0`.
constexpr std::string_view kStrideSuffix = "_stride";

struct Symbol {
  std::string name;
  std::int64_t value = 0;  // in this call
  bool is_anonymous = false;
};

/// A value that the program named.
struct Tensor {
  std::string name;
  NodeId node = 0;
  /// Only without `Options::simplifies`: the logical axes of each dimension; for a reduction, of its
  /// operand's.
  std::vector<std::vector<int>> dimensions;
};

/// A node of the source program that can stop the kernel.
struct Check {
  graph::ValueId origin = 0;
  graph::Fault fault = graph::Fault::Index;

  auto operator<=>(const Check&) const = default;
};

struct Group {
  std::vector<Symbol> symbols;
  std::vector<Expr> extents;  // of the logical axes; the last is the one that is fastest in memory
  std::vector<Argument> arguments;
  std::vector<Node> nodes;  // operands come before their users
  std::vector<Tensor> tensors;
  std::string cut_reason;
  std::vector<Check> checks;
  int gap = 0;
  /// It and the group before are cut from one, and write different elements of the same tensors.
  bool is_further_piece = false;
  /// Only while it is built: for each part of a concatenation but the first, the condition that it has begun.
  Guards seams;

  const Node& operator[](NodeId node) const { return nodes[node]; }
  int rank() const { return static_cast<int>(extents.size()); }
  AxisSet all_axes() const { return rank() == kMostAxes ? ~AxisSet{0} : axis_bit(rank()) - 1; }
  /// The product of their extents.
  Expr size_of(AxisSet axes) const;
  /// The first name of a node, or nothing.
  std::string name_of(NodeId node) const;
  /// For a message: its name in quotes, or else what it is.
  std::string mention(NodeId node) const;
  std::vector<NodeId> nodes_of(Node::Kind kind) const;
  std::string spell(const Expr& expr) const;

  // These two see the sizes of this call, which a schedule must not: it sees only their class.
  std::int64_t value_of(const Expr& size) const;
  Interval range_of(graph::Variable variable) const;
};

/// Calls `visit` on the index and on each guard.
void for_each_expr(const Node& node, const std::function<void(const Expr&)>& visit);
void replace_variables(Node& node, const std::function<Expr(graph::Variable)>& replacement);

/// The logical axis along which an access is contiguous, or -1.
int unit_stride_axis(const Node& access);

/// How far an access moves for each step along the axis, if that is a constant.
std::optional<std::int64_t> constant_stride(const Node& access, int axis);

/// The plain loads or stores, in the order of memory, that with this one fill a step along the last axis.
/// Empty unless there are several, and they neither leave a gap nor overlap the next step.
std::vector<NodeId> interleaved_accesses(const Group& group, const Node& access);

/// Of each argument, what its accesses can reach.
std::int64_t bytes_moved(const Group& group);

/// Drops the nodes, arguments and symbols that no store needs, and numbers the rest by first use, so that the
/// result does not depend on what else was in the program.
Group without_unused(const Group& group);

/// Gives the node a copy of its first operand, which takes its number. The later nodes move up by one.
NodeId insert_copy(Group& group, NodeId user);

/// For people and tests to read: one line for each node.
std::string to_string(const Group& group);

/// All that the group computes, as text: the basis of a kernel's name.
std::string describe(const Group& group);

}  // namespace surefuse::fuse
