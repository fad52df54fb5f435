// Builds kernel IR by hand, so that the emitter is tested apart from the lowering.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lower/kernel.h"

namespace surefuse::test {

class KernelBuilder {
 public:
  using Value = ir::Value;

  KernelBuilder() { kernel.name = "test_kernel"; }

  int input(const std::string& name, DType dtype) { return pointer({.name = name, .dtype = dtype}); }
  int output(const std::string& name, DType dtype) {
    return pointer({.name = name, .dtype = dtype, .written = true});
  }

  int pointer(const ir::Buffer& global) {
    kernel.parameters.push_back({global.name, global.dtype, buffer(global)});
    return kernel.parameters.back().buffer;
  }

  int shared(const std::string& name, DType dtype, int count) {
    const std::int64_t offset = kernel.shared_bytes;
    kernel.shared_bytes += (count * size_of(dtype) + 15) / 16 * 16;
    return buffer(
        {.name = name, .space = ir::Space::Shared, .dtype = dtype, .count = count, .byte_offset = offset});
  }

  int registers(const std::string& name, ir::Type type, int count = 1) {
    const int index = buffer({.name = name,
                              .space = ir::Space::Registers,
                              .dtype = type.dtype,
                              .count = count,
                              .lanes = type.lanes});
    add({.opcode = ir::Opcode::Declare, .buffer = index});
    return index;
  }

  Value scalar(const std::string& name, DType dtype) {
    kernel.parameters.push_back({name, dtype});
    return add({.opcode = ir::Opcode::Parameter,
                .type = {dtype},
                .number = static_cast<int>(kernel.parameters.size()) - 1});
  }

  Value constant(graph::Literal literal) {
    return add({.opcode = ir::Opcode::Constant, .type = {literal.dtype}, .literal = literal});
  }
  Value integer(int value) { return constant(graph::Literal::of_integer(DType::I32, value)); }
  Value real(float value) { return constant(graph::Literal::of_real(DType::F32, value)); }
  Value block_index() { return add({.opcode = ir::Opcode::BlockIndex}); }
  Value thread_index() { return add({.opcode = ir::Opcode::ThreadIndex}); }
  Value lane_index(int lanes) { return add({.opcode = ir::Opcode::LaneIndex, .type = {DType::I32, lanes}}); }

  Value splat(Value value, int lanes) {
    if (lanes == 1) return value;
    return add({.opcode = ir::Opcode::Splat, .type = {type_of(value).dtype, lanes}, .operands = {value}});
  }

  Value half(Value value, int which) {
    const ir::Type type = type_of(value);
    return add({.opcode = ir::Opcode::Half,
                .type = {type.dtype, type.lanes / 2},
                .operands = {value},
                .number = which});
  }

  Value apply(graph::Op op, DType dtype, const std::vector<Value>& operands,
              plan::Accuracy accuracy = plan::Accuracy::Portable) {
    return add({.opcode = ir::Opcode::Apply,
                .type = {dtype, type_of(operands[0]).lanes},
                .operands = operands,
                .op = op,
                .accuracy = accuracy});
  }
  Value plus(Value a, Value b) { return apply(graph::Op::Add, type_of(a).dtype, {a, b}); }
  Value times(Value a, Value b) { return apply(graph::Op::Mul, type_of(a).dtype, {a, b}); }
  Value less(Value a, Value b) { return apply(graph::Op::Less, DType::Bool, {a, b}); }

  /// `place` is the offset, and perhaps a mask.
  Value load(int from, int lanes, const std::vector<Value>& place, int alignment = 1) {
    return add({.opcode = ir::Opcode::Load,
                .type = {kernel.buffers[from].dtype, lanes},
                .operands = place,
                .buffer = from,
                .alignment = alignment});
  }

  void store(int to, Value value, std::vector<Value> place, int alignment = 1) {
    place.insert(place.begin(), value);
    add({.opcode = ir::Opcode::Store, .operands = place, .buffer = to, .alignment = alignment});
  }

  Value read(int from, Value index) {
    const ir::Type type{kernel.buffers[from].dtype, kernel.buffers[from].lanes};
    return add({.opcode = ir::Opcode::Read, .type = type, .operands = {index}, .buffer = from});
  }
  void write(int to, Value value, Value index) {
    add({.opcode = ir::Opcode::Write, .operands = {value, index}, .buffer = to});
  }

  void loop(Value end, int unroll, const std::function<void(Value)>& body) {
    const Value counter = add({.opcode = ir::Opcode::For, .operands = {integer(0), end}, .unroll = unroll});
    ir::Block block = nested([&] { body(counter); });
    kernel.instructions[counter].body = std::move(block);
  }

  void branch(Value condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
    add({.opcode = ir::Opcode::If,
         .operands = {condition},
         .body = nested(then),
         .otherwise = nested(otherwise)});
  }

  Value named(const std::string& name, Value value) {
    kernel.instructions[value].name = name;
    return value;
  }

  Value add(ir::Instruction instruction) {
    kernel.body.push_back(static_cast<Value>(kernel.instructions.size()));
    kernel.instructions.push_back(std::move(instruction));
    return kernel.body.back();
  }

  ir::Type type_of(Value value) const { return kernel[value].type; }

  ir::Kernel kernel;

 private:
  int buffer(const ir::Buffer& added) {
    kernel.buffers.push_back(added);
    return static_cast<int>(kernel.buffers.size()) - 1;
  }

  ir::Block nested(const std::function<void()>& fill) {
    ir::Block block;
    std::swap(block, kernel.body);
    fill();
    std::swap(block, kernel.body);
    return block;
  }
};

}  // namespace surefuse::test
