#include "lower/values.h"

#include <algorithm>
#include <limits>

#include "lower/interleaving.h"
#include "lower/passes.h"
#include "lower/windows.h"
#include "support/error.h"

namespace surefuse::lower {

using Kind = fuse::Node::Kind;

namespace {

std::vector<bool> find_possible_constants(const fuse::Group& group) {
  std::vector<bool> found;
  const auto may_be_constant = [&](NodeId operand) -> bool { return found[operand]; };
  for (const fuse::Node& node : group.nodes) {
    const std::vector<NodeId>& operands = node.operands;
    if (node.kind == Kind::Load || node.kind == Kind::Scalar) {
      found.push_back(!node.guards.empty());
    } else if (node.kind == Kind::Apply && node.op == Op::Where) {
      found.push_back(found[operands[0]] && (found[operands[1]] || found[operands[2]]));
    } else if (node.kind == Kind::After) {
      found.push_back(found[operands[0]]);
    } else {
      found.push_back(std::ranges::all_of(operands, may_be_constant));
    }
  }
  return found;
}

}  // namespace

Sources declare_sources(Context& context) {
  const fuse::Group& group = context.group;
  Builder& builder = context.builder;
  Sources sources{.may_be_constant = find_possible_constants(group)};
  sources.names.resize(group.nodes.size());
  for (const fuse::Tensor& tensor : group.tensors) {
    if (sources.names[tensor.node].empty()) sources.names[tensor.node] = tensor.name;
  }
  sources.arguments.resize(group.arguments.size());
  for (const int number : used_arguments(group)) {
    const fuse::Argument& argument = group.arguments[number];
    if (argument.by_value) {
      sources.arguments[number] = builder.add_parameter(argument.name, argument.dtype);
      continue;
    }
    sources.arguments[number] =
        builder.add_buffer({.name = argument.name, .dtype = argument.dtype, .aliased = argument.aliased});
    builder.kernel().parameters.push_back({argument.name, argument.dtype, sources.arguments[number]});
  }
  for (const fuse::Node& node : group.nodes) {
    if (node.kind == Kind::Store || node.looks_back())
      builder.kernel().buffers[sources.arguments[node.number]].written = true;
  }
  for (const fuse::Symbol& symbol : group.symbols)
    context.indexer.define_symbol(builder.add_parameter(symbol.name, context.indexer.dtype()));
  return sources;
}

Values::Values(Context& context, const Sources& sources, const Coordinates& at)
    : context_(context), builder_(context.builder), indexer_(context.indexer), sources_(sources), at_(at) {}

Guards Values::owner_of(NodeId store) {
  Guards conditions = context_.is_first_copy(store);
  for (Expr& guard : at_.unit_guards()) conditions.push_back(std::move(guard));
  return conditions;
}

Value Values::stored_by(NodeId store) {
  // Beside a reduction, many threads compute what only one of them stores.
  storing_ = context_.group.nodes_of(Kind::Reduce).empty() ? -1 : store;
  const Value value = use(context_.group[store].operands.front());
  storing_ = -1;
  return value;
}

Value Values::use(NodeId node) {
  if (const auto known = known_.find(node); known != known_.end()) return known->second;
  const bool is_stage = context_.schedule.placements[node].is_stage;
  const Value value = is_stage ? read(node, 0) : compute(node);
  return known_[node] = value;
}

/// With free loops, a reader's loops may overshoot where the writer's stopped. It must not branch on what it
/// finds there.
Value Values::read(NodeId stage, int part) {
  const Value value = sources_.stages.at(stage).read(at_, part);
  if (!context_.schedule.has_free_loops) return value;
  fuse::AxisSet axes = 0;
  for (const Loop& loop : context_.schedule.buffered_loops(stage))
    axes |= context_.schedule.tree[loop.axis].roots;
  const Value zero = builder_.constant({builder_.type_of(value).dtype, 0});
  return builder_.where(indexer_.mask(at_.open_guards(axes)), value, zero);
}

Value Values::compute(NodeId id) {
  const Value value = builder_.named(evaluate(context_.group[id]), sources_.names[id]);
  if (context_.schedule.placements[id].lookahead.stage < 0) prefetch(id);
  return value;
}

void Values::prefetch(NodeId load) {
  const schedule::Lookahead ahead = context_.schedule.placements[load].lookahead;
  if (ahead.distance == 0) return;
  fuse::Node later = context_.group[load];
  const Expr coordinate = Expr::axis(ahead.axis) + ahead.distance;
  fuse::replace_variables(later, [&](graph::Variable variable) {
    return Expr(variable) == Expr::axis(ahead.axis) ? coordinate : Expr(variable);
  });
  later.guards.push_back(context_.group.extents[ahead.axis] - 1 - coordinate);
  const Address at = address(later, {});
  if (builder_.lanes_of(at.offset) > 1 || builder_.lanes_of(at.mask) > 1) return;
  builder_.pure({.opcode = ir::Opcode::Prefetch,
                 .operands = {at.offset, at.mask},
                 .buffer = sources_.arguments[later.number]},
                at_.least_depth(later.axes));
}

bool Values::copy_async(NodeId stage) {
  // The buffer of a scan that looks back starts with its operand.
  const NodeId load = context_.group[stage].looks_back() ? context_.group[stage].operands.front() : stage;
  const fuse::Node& node = context_.group[load];
  if (!context_.target.copies_async || node.kind != Kind::Load || node.dtype == DType::Bool) return false;
  const bool copied = sources_.stages.at(stage).copy(at_, sources_.arguments[node.number], address(node, {}));
  if (copied) prefetch(load);
  return copied;
}

Expr Values::here(const Expr& expr) {
  return at_.evaluate(
      expr, [&](NodeId index) { return indexer_.variable(builder_.cast(use(index), indexer_.dtype())); });
}

Guards Values::guards_of(const fuse::Node& node, bool in_range) {
  Guards conditions = in_range ? at_.open_guards(node.axes) : Guards();
  for (const Expr& guard : node.guards) conditions.push_back(here(guard));
  return conditions;
}

int Values::alignment_of(const fuse::Node& access) const {
  return context_.group.arguments[access.number].aligned ? widest_alignment(access.dtype) : 1;
}

Address Values::address(const fuse::Node& access, Guards conditions, int lanes) {
  for (Expr& guard : guards_of(access, true)) conditions.push_back(std::move(guard));
  const Value mask = indexer_.mask(conditions);
  return indexer_.address(here(access.index), mask, alignment_of(access), lanes);
}

Value Values::load(const fuse::Node& node) {
  const fuse::Argument& argument = context_.group.arguments[node.number];
  const int buffer = sources_.arguments[node.number];
  const int least_depth = at_.least_depth(node.axes);
  // Only the thread that will overwrite an element may read it.
  if (argument.aliased)
    return context_.load(buffer, address(node, storing_ < 0 ? at_.unit_guards() : owner_of(storing_)),
                         least_depth);
  if (const Value row = load_interleaved(context_, sources_, *this, node, least_depth); row != kNone)
    return row;
  const Value window =
      load_window(context_, {buffer, here(node.index), guards_of(node, true), argument.fills_vectors,
                             least_depth, argument.fills_vectors && is_in_wide_window(context_.group, node)});
  return window != kNone ? window : context_.load(buffer, address(node, {}), least_depth);
}

Value Values::check(const fuse::Node& node, Value valid, graph::Fault fault) {
  const Value matters = indexer_.mask(guards_of(node, true));
  const Value fails = builder_.both(matters, builder_.apply(Op::Not, {valid}));
  if (on_bad_index_ && node.kind == Kind::CheckIndex) {
    on_bad_index_(fails);
  } else {
    builder_.pure({.opcode = ir::Opcode::Fault, .operands = {fails}, .number = static_cast<int>(fault)},
                  at_.least_depth(node.axes));
  }
  return valid;
}

Value Values::check_index(const fuse::Node& node) {
  if (node.number != 0) return use(node.operands[0]);
  const fuse::Node& given = context_.group[node.operands[0]];
  const bool is_narrow = given.kind == Kind::Index || (given.kind == Kind::Apply && given.op == Op::Cast &&
                                                       context_.group[given.operands[0]].dtype == DType::I32);
  const DType dtype = is_narrow ? indexer_.dtype() : DType::I64;
  const Value index = builder_.cast(use(node.operands[0]), dtype);
  const Value zero = builder_.integer(dtype, 0);
  const Value extent = builder_.cast(indexer_.value(node.index), dtype);
  const Value not_negative = builder_.apply(Op::LessEqual, {zero, index});
  const Value valid = builder_.both(not_negative, builder_.apply(Op::Less, {index, extent}));
  return builder_.cast(builder_.where(check(node, valid, graph::Fault::Index), index, zero), DType::I64);
}

std::optional<Expr> Values::index_of(NodeId operand) {
  const fuse::Node& node = context_.group[operand];
  if (node.kind != Kind::Index || node.dtype != DType::I64 || context_.schedule.placements[operand].is_stage)
    return std::nullopt;
  return indexer_.simplified(here(node.index));
}

/// One block of Philox gives the words of four counters.
Value Values::philox_words(const fuse::Node& node) {
  constexpr int kWords = 4;
  const std::optional<Expr> counter = index_of(node.operands[1]);
  const std::optional<Expr> first = counter ? indexer_.start_of_run(*counter, kWords) : std::nullopt;
  if (!first || indexer_.lanes_of(*counter) < kWords || indexer_.range_of(*first).low < 0) return kNone;
  const Value key = use(node.operands[0]);
  if (builder_.lanes_of(key) > 1) return kNone;
  return builder_.pure({ir::Opcode::PhiloxWords,
                        {node.dtype, indexer_.lanes_of(*counter)},
                        {key, builder_.cast(indexer_.value(*first), DType::I64)}});
}

/// A 32-bit index is never at either end of its type, so a number that is clamped to those compares as
/// before.
Value Values::compare_narrowly(const fuse::Node& node) {
  const auto is_index = [&](NodeId operand) { return index_of(operand).has_value(); };
  if (indexer_.dtype() != DType::I32 || std::none_of(node.operands.begin(), node.operands.end(), is_index))
    return kNone;
  std::vector<Value> sides;
  for (const NodeId operand : node.operands) {
    if (const std::optional<Expr> index = index_of(operand)) {
      sides.push_back(indexer_.value(*index));
      continue;
    }
    Value number = use(operand);
    if (builder_.lanes_of(number) > 1) return kNone;
    number = builder_.apply(Op::Minimum,
                            {number, builder_.integer(DType::I64, std::numeric_limits<std::int32_t>::max())});
    number = builder_.apply(Op::Maximum,
                            {number, builder_.integer(DType::I64, std::numeric_limits<std::int32_t>::min())});
    sides.push_back(builder_.cast(number, DType::I32));
  }
  return builder_.apply(node.op, std::move(sides));
}

/// A GPU's compiler folds an approximate instruction to the exact result, which the hardware may miss by a
/// bit. So an approximation must not see that its operand is constant. A numerator is only multiplied.
Value Values::operand_of(const fuse::Node& node, int position) {
  const NodeId operand = node.operands[position];
  const Value value = use(operand);
  const bool is_approximated = context_.target.is_gpu() && node.accuracy != plan::Accuracy::Portable &&
                               context_.group[operand].dtype == DType::F32 &&
                               (node.op != Op::Div || position == 1);
  if (!is_approximated || !sources_.may_be_constant[operand]) return value;
  return builder_.pure(
      {.opcode = ir::Opcode::Call, .type = builder_.type_of(value), .operands = {value}, .helper = "opaque"});
}

Value Values::evaluate(const fuse::Node& node) {
  if (node.kind == Kind::Apply && (node.op == Op::Philox || graph::is_comparison(node.op))) {
    const Value cheaper = node.op == Op::Philox ? philox_words(node) : compare_narrowly(node);
    if (cheaper != kNone) return cheaper;
  }
  switch (node.kind) {
    case Kind::Constant: return builder_.constant({node.dtype, node.literal});
    case Kind::Scalar: return sources_.arguments[node.number];
    case Kind::Index:
      if (const auto constant = node.index.constant()) return builder_.integer(node.dtype, *constant);
      return builder_.cast(indexer_.value(indexer_.simplified(here(node.index))), node.dtype);
    case Kind::Inside: {
      const Value inside = window_mask(context_, guards_of(node, false));
      return inside == kNone ? builder_.integer(DType::Bool, 1) : inside;
    }
    case Kind::Load: return load(node);
    case Kind::CheckIndex: return check_index(node);
    case Kind::Check: return check(node, use(node.operands[0]), static_cast<graph::Fault>(node.number));
    case Kind::Result: return read(node.operands[0], node.number);
    case Kind::Search: return search(node);
    case Kind::SegmentReduce: return reduce_segment(node);
    case Kind::Apply:
    case Kind::After: {
      std::vector<Value> operands;
      operands.reserve(node.operands.size());
      for (int position = 0; position < std::ssize(node.operands); ++position)
        operands.push_back(operand_of(node, position));
      if (node.kind == Kind::After || node.op == Op::Copy) return operands.front();
      if (node.op == Op::Cast) return builder_.cast(operands.front(), node.dtype);
      return builder_.apply(node.op, node.dtype, std::move(operands), node.accuracy);
    }
    case Kind::Reduce:
    case Kind::Product:
    case Kind::Attention:
    case Kind::Sort:
    case Kind::Counter:
    case Kind::Store: break;
  }
  internal_error("a reduction or a store is not a stage");
}

}  // namespace surefuse::lower
