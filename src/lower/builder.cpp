#include "lower/builder.h"

#include <algorithm>

#include "support/integers.h"

namespace surefuse::lower {

using ir::Opcode;

namespace {

std::int64_t padded_bytes(const ir::Buffer& buffer) {
  constexpr std::int64_t kWidestAccess = 16;
  return round_up(buffer.count * size_of(buffer.dtype), kWidestAccess);
}

}  // namespace

ir::Kernel Builder::finish() && {
  kernel_.body = close_scope();
  for (const int buffer : borrowed_) kernel_.buffers[buffer].byte_offset += kernel_.shared_bytes;
  kernel_.shared_bytes += most_borrowed_bytes_;
  return std::move(kernel_);
}

Value Builder::create(ir::Instruction instruction, int depth) {
  kernel_.instructions.push_back(std::move(instruction));
  depths_.push_back(depth);
  return static_cast<Value>(depths_.size()) - 1;
}

ir::Block Builder::close_scope() {
  Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Key& key : scope.keys) available_.erase(key);
  return std::move(scope.block);
}

Value Builder::pure(ir::Instruction instruction, int least_depth) {
  Key key{instruction.opcode, instruction.type,     instruction.operands,
          instruction.op,     instruction.accuracy, instruction.literal.bits,
          instruction.number, instruction.buffer,   instruction.helper != nullptr ? instruction.helper : ""};
  if (const auto known = available_.find(key); known != available_.end()) return known->second;
  int depth = least_depth;
  for (const Value operand : instruction.operands) {
    if (operand != kNone) depth = std::max(depth, depths_[operand]);
  }
  // Leaving a branch pays only on the way out of a loop.
  while (!instruction.operands.empty() && depth < this->depth() && scopes_[depth + 1].is_branch) ++depth;
  // An open loop joins its parent's block only when it closes, so this lands in front of it.
  const Value value = create(std::move(instruction), depth);
  scopes_[depth].block.push_back(value);
  scopes_[depth].keys.push_back(key);
  return available_[std::move(key)] = value;
}

Value Builder::effect(ir::Instruction instruction) {
  return scopes_.back().block.emplace_back(create(std::move(instruction), depth()));
}

Value Builder::named(Value value, const std::string& name) {
  if (kernel_[value].name.empty()) kernel_.instructions[value].name = name;
  return value;
}

Value Builder::constant(graph::Literal literal) {
  return pure({.opcode = Opcode::Constant, .type = {literal.dtype}, .literal = literal});
}

int Builder::splat_all(std::vector<Value>& operands) {
  int lanes = 1;
  for (const Value operand : operands) lanes = std::max(lanes, lanes_of(operand));
  for (Value& operand : operands) operand = splat(operand, lanes);
  return lanes;
}

Value Builder::apply(Op op, DType dtype, std::vector<Value> operands, plan::Accuracy accuracy) {
  const int lanes = splat_all(operands);
  return pure({Opcode::Apply, {dtype, lanes}, std::move(operands), op, accuracy});
}

Value Builder::apply(Op op, std::vector<Value> operands) {
  const DType dtype = graph::is_comparison(op) ? DType::Bool : type_of(operands.back()).dtype;
  return apply(op, dtype, std::move(operands), plan::Accuracy::Portable);
}

Value Builder::quotient(Value numerator, Value divisor) {
  std::vector operands{numerator, divisor};
  const int lanes = splat_all(operands);
  return pure({Opcode::Quotient, {type_of(numerator).dtype, lanes}, std::move(operands)});
}

Value Builder::cast(Value value, DType dtype) {
  const ir::Instruction& source = kernel_[value];
  if (source.type.dtype == dtype) return value;
  // An index need not pass through 64 bits, for which a CPU may lack the vector instructions.
  const bool is_widened = source.opcode == Opcode::Apply && source.op == Op::Cast &&
                          source.type.dtype == DType::I64 && type_of(source.operands[0]).dtype == DType::I32;
  return is_widened ? cast(source.operands[0], dtype)
                    : apply(Op::Cast, dtype, {value}, plan::Accuracy::Portable);
}

Value Builder::splat(Value value, int lanes) {
  return lanes_of(value) == lanes ? value : pure({Opcode::Splat, {type_of(value).dtype, lanes}, {value}});
}

Value Builder::half(Value value, int which) {
  const ir::Type type = type_of(value);
  if (type.lanes == 1) return value;
  return pure(
      {.opcode = Opcode::Half, .type = {type.dtype, type.lanes / 2}, .operands = {value}, .number = which});
}

Value Builder::lane(Value vector, int which) {
  if (lanes_of(vector) == 1) return vector;
  return pure(
      {.opcode = Opcode::Lane, .type = {type_of(vector).dtype}, .operands = {vector}, .number = which});
}

Value Builder::join(std::vector<Value> scalars) {
  const int lanes = static_cast<int>(scalars.size());
  if (std::ranges::count(scalars, scalars.front()) == lanes) return splat(scalars.front(), lanes);
  const ir::Type type{type_of(scalars.front()).dtype, lanes};
  return pure({Opcode::Join, type, std::move(scalars)});
}

Value Builder::both(Value mask, Value other) {
  if (mask == kNone || other == kNone || mask == other) return std::max(mask, other);
  return apply(Op::And, {mask, other});
}

Value Builder::where(Value mask, Value then, Value otherwise) {
  return mask == kNone || then == otherwise ? then : apply(Op::Where, {mask, then, otherwise});
}

Value Builder::add_parameter(const std::string& name, DType dtype) {
  kernel_.parameters.push_back({name, dtype});
  return pure({.opcode = Opcode::Parameter,
               .type = {dtype},
               .number = static_cast<int>(kernel_.parameters.size()) - 1});
}

int Builder::add_buffer(ir::Buffer buffer) {
  const int number = static_cast<int>(kernel_.buffers.size());
  if (buffer.space == ir::Space::Shared) {
    buffer.byte_offset = kernel_.shared_bytes;
    kernel_.shared_bytes += padded_bytes(buffer);
  } else if (buffer.space == ir::Space::Registers) {
    effect({.opcode = Opcode::Declare, .buffer = number});
  }
  kernel_.buffers.push_back(std::move(buffer));
  return number;
}

int Builder::borrow_shared(ir::Buffer buffer, std::int64_t& bytes_taken) {
  buffer.byte_offset = bytes_taken;
  bytes_taken += padded_bytes(buffer);
  most_borrowed_bytes_ = std::max(most_borrowed_bytes_, bytes_taken);
  kernel_.buffers.push_back(std::move(buffer));
  return borrowed_.emplace_back(static_cast<int>(kernel_.buffers.size()) - 1);
}

Value Builder::open_loop(DType dtype, std::string name) {
  scopes_.emplace_back();
  return create({.opcode = Opcode::For, .type = {dtype}, .name = std::move(name)}, depth());
}

void Builder::close_loop(Value counter, Value end, int unroll) {
  const Value begin = integer(type_of(counter).dtype, 0);
  ir::Instruction& loop = kernel_.instructions[counter];
  loop.operands = {begin, end};
  loop.unroll = unroll;
  loop.body = close_scope();
  scopes_.back().block.push_back(counter);
}

void Builder::branch(Value condition, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  if (condition == kNone) return then();
  const auto block_of = [&](const std::function<void()>& build) {
    scopes_.emplace_back().is_branch = true;
    if (build) build();
    return close_scope();
  };
  effect({.opcode = Opcode::If,
          .operands = {condition},
          .body = block_of(then),
          .otherwise = block_of(otherwise)});
}

}  // namespace surefuse::lower
