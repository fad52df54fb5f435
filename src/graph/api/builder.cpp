#include "surefuse/builder.h"

#include "graph/access.h"
#include "graph/api/draft.h"
#include "support/error.h"

namespace surefuse {
namespace {

using graph::Draft;
using graph::ScheduleCommand;
using Kind = ScheduleCommand::Kind;
using Word = graph::Argument::Word;

Operand literal(graph::Argument argument) { return Draft::wrap<Operand>(nullptr, std::move(argument)); }

Operand range_of(const Slice& slice) {
  std::shared_ptr<Draft> draft;
  const auto bound = [&](const std::optional<Size>& size) -> std::optional<graph::Expr> {
    if (!size) return std::nullopt;
    draft = Draft::join(draft, *size);
    return *Draft::argument_of(*size).as<graph::Expr>();
  };
  const graph::Argument::Range range{bound(slice.start), bound(slice.stop), slice.step};
  return Draft::wrap<Operand>(draft, range);
}

Size size_arithmetic(std::string_view function, const std::vector<Operand>& operands) {
  const Operand result = Draft::call(function, operands);
  return Draft::wrap<Size>(Draft::of(result), Draft::argument_of(result));
}

graph::Value value_of(const Tensor& tensor) {
  const auto* value = Draft::argument_of(tensor).as<graph::Argument::Tensor>();
  if (value == nullptr) Draft::refuse_partial();
  return value->value;
}

std::string placeholder_of(const Tensor& tensor) {
  const Word* partial = Draft::argument_of(tensor).as<Word>();
  return partial != nullptr ? partial->text : formatted("${}", value_of(tensor).id);
}

const Tensor& record(const Tensor& tensor, ScheduleCommand command) {
  command.tensor = placeholder_of(tensor);
  Draft::of(tensor)->schedule.push_back(std::move(command));
  return tensor;
}

/// The size, tied to the draft even if it is a number.
Size within(const std::shared_ptr<Draft>& draft, const Size& size) {
  return Draft::wrap<Size>(Draft::join(draft, size), Draft::argument_of(size));
}

}  // namespace

Operand::Operand() : argument_(std::make_shared<const graph::Argument>()) {}
Operand::Operand(bool value) : Operand(literal(graph::Argument::boolean(value))) {}
Operand::Operand(double value) : Operand(literal(graph::Argument::real(value))) {}
Operand::Operand(DType dtype) : Operand(literal(Word{std::string(name_of(dtype))})) {}
Operand::Operand(const Slice& slice) : Operand(range_of(slice)) {}

Operand::Operand(const char* word) : Operand() {
  if (word == nullptr) return;
  *this = std::string_view(word) == "..." ? literal(graph::Argument::Ellipsis{}) : literal(Word{word});
}

Operand Operand::of_integer(std::int64_t value) { return literal(graph::Expr(value)); }

Operand Operand::of_items(const std::vector<Operand>& items) {
  std::shared_ptr<Draft> draft;
  std::vector<graph::Argument> arguments;
  for (const Operand& item : items) {
    draft = Draft::join(draft, item);
    arguments.push_back(*item.argument_);
  }
  return Draft::wrap<Operand>(draft, graph::Argument::list(std::move(arguments)));
}

std::optional<std::int64_t> Size::constant() const { return Draft::argument_of(*this).integer(); }

Size operator+(const Size& a, const Size& b) { return size_arithmetic("add", {a, b}); }
Size operator-(const Size& a, const Size& b) { return size_arithmetic("sub", {a, b}); }
Size operator*(const Size& a, const Size& b) { return size_arithmetic("mul", {a, b}); }
Size operator/(const Size& a, const Size& b) { return size_arithmetic("floor_divide", {a, b}); }
Size operator%(const Size& a, const Size& b) { return size_arithmetic("remainder", {a, b}); }
Size operator-(const Size& x) { return size_arithmetic("neg", {x}); }

DType Tensor::dtype() const { return value_of(*this).dtype(); }

std::vector<Size> Tensor::shape() const {
  std::vector<Size> shape;
  const graph::Value value = value_of(*this);
  for (const graph::Expr& extent : value.shape())
    shape.push_back(Draft::wrap<Size>(Draft::of(*this), extent));
  return shape;
}

Tensor Tensor::astype(DType dtype) const { return call("cast", {*this, dtype}); }

Tensor Tensor::operator[](const Operand& index) const {
  const bool is_several = Draft::argument_of(index).items() != nullptr;
  return call("index", {*this, is_several ? index : Operand(std::vector<Operand>(1, index))});
}

Tensor Tensor::named(std::string_view name) const {
  Draft::of(*this)->builder.name(name, value_of(*this).id);
  return *this;
}

const Tensor& Tensor::split(int loop, std::int64_t factor) const {
  return record(*this, {.kind = Kind::Split, .numbers = {loop, factor}});
}

const Tensor& Tensor::merge(int loop) const {
  return record(*this, {.kind = Kind::Merge, .numbers = {loop}});
}

const Tensor& Tensor::reorder(const std::vector<int>& loops) const {
  return record(*this, {.kind = Kind::Reorder, .numbers = {loops.begin(), loops.end()}});
}

const Tensor& Tensor::parallelize(int loop, Parallel how) const {
  return record(*this, {.kind = Kind::Parallelize, .numbers = {loop}, .parallel = how});
}

Tensor Tensor::rfactor(const std::vector<int>& loops) const {
  const Word partial{formatted("%{}", Draft::of(*this)->schedule.size())};
  record(*this, {.kind = Kind::Rfactor, .numbers = {loops.begin(), loops.end()}, .other = partial.text});
  return Draft::wrap<Tensor>(Draft::of(*this), partial);
}

const Tensor& Tensor::cache(Memory memory) const {
  return record(*this, {.kind = Kind::Cache, .memory = memory});
}

const Tensor& Tensor::compute_at(const Tensor& consumer, int position, Inlining inlining) const {
  Draft::join(Draft::of(*this), consumer);
  return record(*this, {.kind = Kind::ComputeAt,
                        .numbers = {position},
                        .other = placeholder_of(consumer),
                        .inlining = inlining});
}

ProgramBuilder::ProgramBuilder(std::string name) : draft_(std::make_shared<Draft>(std::move(name))) {}

Size ProgramBuilder::symbol(std::string_view name) {
  return Draft::wrap<Size>(draft_, draft_->builder.symbol(name));
}

Tensor ProgramBuilder::input(std::string_view name, DType dtype, const std::vector<Size>& shape) {
  graph::Shape extents;
  for (const Size& size : shape)
    extents.push_back(*Draft::argument_of(within(draft_, size)).as<graph::Expr>());
  graph::Builder& builder = draft_->builder;
  return Draft::wrap<Tensor>(draft_, graph::Value{&builder, builder.input(name, dtype, std::move(extents))});
}

Tensor ProgramBuilder::scalar(std::string_view name, DType dtype) {
  graph::Builder& builder = draft_->builder;
  return Draft::wrap<Tensor>(draft_, graph::Argument::Tensor{{&builder, builder.scalar(name, dtype)}, true});
}

void ProgramBuilder::output(std::string_view name, const Tensor& value) {
  Draft::join(draft_, value)->builder.output(name, value_of(value).id);
}

Tensor ProgramBuilder::iota(const Size& extent) { return call("iota", {within(draft_, extent)}); }

Tensor ProgramBuilder::full(const std::vector<Size>& shape, const Operand& value, DType dtype) {
  return call("full",
              {shape, Draft::wrap<Operand>(Draft::join(draft_, value), Draft::argument_of(value)), dtype});
}

Program ProgramBuilder::build() const { return graph::Access::wrap(draft_->finish()); }

}  // namespace surefuse
