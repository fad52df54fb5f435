#include "lower/private_copy.h"

#include "graph/extreme.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;

Value identity_of(Context& context, NodeId store) {
  const fuse::Node& node = context.group[store];
  return context.builder.constant(graph::identity_of(graph::reduction_of(node.op), node.dtype));
}

/// The block's threads share them out.
void for_each_element(Context& context, NodeId store, const std::function<void(const Address&)>& body) {
  const std::int64_t elements = context.schedule.placements[store].private_elements;
  const std::int64_t threads = context.mapping.threads;
  context.indexer.repeat(ceil_quotient(elements, threads), false, [&](const Expr& turn) {
    const Expr element = turn * threads + context.thread_bits(~0);
    body(context.indexer.address(element, context.indexer.mask({elements - 1 - element}), 1));
  });
}

}  // namespace

int open_private_copy(Context& context, NodeId store) {
  const int copy = context.builder.add_buffer({.name = "private_copy",
                                               .space = ir::Space::Shared,
                                               .dtype = context.group[store].dtype,
                                               .count = context.schedule.placements[store].private_elements});
  for_each_element(context, store,
                   [&](const Address& at) { context.store(copy, at, identity_of(context, store)); });
  context.builder.effect({.opcode = Opcode::Barrier});
  return copy;
}

void close_private_copy(Context& context, NodeId store, int copy, int destination) {
  Builder& builder = context.builder;
  const fuse::Node& node = context.group[store];
  for_each_element(context, store, [&](const Address& at) {
    const Value total = builder.effect(
        {.opcode = Opcode::Load, .type = {node.dtype}, .operands = {at.offset, at.mask}, .buffer = copy});
    const Value counts = builder.apply(Op::NotEqual, {total, identity_of(context, store)});
    builder.effect({.opcode = Opcode::Store,
                    .operands = {total, at.offset, builder.both(at.mask, counts)},
                    .op = node.op,
                    .buffer = destination});
  });
}

}  // namespace surefuse::lower
