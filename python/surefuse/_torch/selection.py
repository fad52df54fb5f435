"""Decides which nodes are ours, by lowering each on trial, and says why the others are not."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from surefuse import _native, _tracing
from surefuse._report import Fallback
from surefuse._torch import aliasing, effects, locations, operations, products, sizes, subgraphs
from surefuse._torch.aliasing import is_part, is_view, readers_of
from surefuse._torch.lowering import Writer
from surefuse._torch.operations import Operation, Slot, slots_in
from surefuse._torch.rules import EagerRaises, Kind, Unsupported
from surefuse._torch.specialization import Specialization

aten = torch.ops.aten

# Whoever runs these, each element of the result is one of an operand's.
_ONLY_MOVE = {
    *("sort", "topk", "kthvalue", "median", "cummax", "cummin"),
    *("_to_copy", "copy", "copy_", "clone", "lift_fresh_copy", "index", "masked_select"),
    *("index_copy", "index_fill", "masked_scatter"),
}
_STORAGE_READERS = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)


def select_operations(
    graph: fx.Graph, sources: sizes.Sources, scalar_device: torch.device | None, policy: products.Policy
) -> tuple[dict[fx.Node, Operation], list[Fallback], list[Fallback]]:
    """Also gives the fallbacks, and the calls of libraries."""
    selected: dict[fx.Node, Operation] = {}
    fallbacks, libraries = [], []
    mistraced = _with_mistraced_sizes(graph)
    values = sizes.traced_values(sources)
    for node in graph.nodes:
        if node.op != "call_function" or not gives_tensor(node):
            continue
        if is_part(node):
            if node.args[0] in selected:
                selected[node] = operations.describe_part(node, selected[node.args[0]], scalar_device)
        elif reason := policy.leaves(node):
            libraries.append(_left_to_pytorch(node, reason, policy.is_backward))
        elif not _overwrites_unseen_views(node, selected):
            try:
                if mistraced.intersection(node.all_input_nodes):
                    raise Unsupported("a size depends on data")
                selected[node] = _try(node, operations.describe(node, scalar_device), sources, values)
            except EagerRaises:
                continue
            except Exception as error:  # a decomposition may raise anything, and PyTorch can still run it
                if products.is_library_operator(node):
                    libraries.append(_left_to_pytorch(node, reason_for(error), policy.is_backward))
                fallbacks += fallbacks_for([node], error, policy.is_backward)
    computed = (node for node in graph.nodes if node.op == "call_function" and gives_tensor(node))
    # The planner sees neither where PyTorch's kernels put the batch, nor where they take a sum.
    if not policy.is_backward and not all(node in selected for node in computed):
        for operation in selected.values():
            operation.batch_may_have_moved = True
    return selected, fallbacks, libraries


def leave_uninitialized(selected: dict[fx.Node, Operation]) -> None:
    """PyTorch allocates the tensors that only its own nodes fill, which then need no kernel."""
    for node in [each for each in selected if "empty" in effects.name_of(each)]:
        readers = [each for each in readers_of(node) if not is_view(each)]
        if readers and all("overwrites" in each.meta and each not in selected for each in readers):
            del selected[node]


def fallbacks_for(nodes: Iterable[fx.Node], error: Exception, is_backward: bool) -> list[Fallback]:
    """What to report when these nodes are left to PyTorch."""
    return [
        _left_to_pytorch(node, reason_for(error), is_backward)
        for node in nodes
        if node.op == "call_function"
        and gives_tensor(node)
        and not (is_view(node) or is_part(node) or node.target is aliasing.updated)
        and not (products.is_library_operator(node) or subgraphs.is_compiled(node))
    ]


def _left_to_pytorch(node: fx.Node, reason: str, is_backward: bool) -> Fallback:
    name = effects.name_of(node)
    values = tree_leaves(node.meta["val"])
    rounds = any(
        isinstance(each, torch.Tensor) and (each.is_floating_point() or each.is_complex()) for each in values
    )
    may_vary = rounds and not is_backward and name.split(".")[1] not in _ONLY_MOVE
    return Fallback(name, reason, locations.line_of(node), may_vary)


def _overwrites_unseen_views(node: fx.Node, selected: dict[fx.Node, Operation]) -> bool:
    """A program takes a view that PyTorch has made for a tensor of its own, and might read it too late."""
    if node.target not in (aten.copy_.default, aliasing.update):
        return False
    views = aliasing.aliases_of(node.args[0])[1:]
    return any(view not in selected and any(user in selected for user in view.users) for view in views)


def gives_tensor(node: fx.Node) -> bool:
    values = tree_leaves(node.meta.get("val"))[1 if effects.takes_token(node) else 0 :]
    return any(isinstance(value, torch.Tensor) for value in values)


def _with_mistraced_sizes(graph: fx.Graph) -> set[fx.Node]:
    """`_unique`, which the gradient of `index_fill` uses, is traced as if it gave one element."""
    nodes: set[fx.Node] = set()
    for node in graph.nodes:
        has_axes = getattr(node.meta.get("val"), "ndim", 1) > 0
        if node.target is aten._unique.default or (has_axes and nodes.intersection(node.all_input_nodes)):
            nodes.add(node)
    return nodes


def reason_for(error: Exception) -> str:
    message = str(error).partition("\n")[0]
    return (
        message if isinstance(error, (Unsupported, _native.Error)) else f"{type(error).__name__}: {message}"
    )


def _try(node: fx.Node, operation: Operation, sources: sizes.Sources, values: sizes.Values) -> Operation:
    if is_view(node) and operation.kind is not Kind.VIEW:
        raise Unsupported("a kernel reads this view best through its strides")
    if node.kwargs.get("pin_memory"):
        raise Unsupported("its result is in pinned memory")
    if operation.kind is not Kind.VIEW:
        _check_devices(operation)
        _check_layout(node, operation)
    if operation.kind is Kind.MUTATION:
        _check_mutation(node)
    for slot in slots_in(operation.result):
        operation.sizes.symbols.update(*(stride.free_symbols for stride in slot.strides))
    if not all(symbol in sources and sources[symbol] < node for symbol in operation.sizes.symbols):
        raise Unsupported("a size depends on data")

    *general, static = dict.fromkeys(operation.sizes.specializations(values))
    for specialization in general:
        with contextlib.suppress(_native.Error):
            _write_alone(node, operation, specialization)
            return operation
        operation.is_general = False
    _write_alone(node, operation, static)
    return operation


def _write_alone(node: fx.Node, operation: Operation, specialization: Specialization) -> None:
    with _tracing.tracing("trial") as builder:
        writer = Writer(builder, specialization)
        for operand, slot in operation.operands.items():
            writer.declare(operand, slot)
        writer.write(node, operation)


def _check_devices(operation: Operation) -> None:
    slots: list[Slot] = list(operation.operands.values())
    if any(slot.device != operation.device and not slot.is_host_scalar for slot in slots):
        raise Unsupported("it moves data between devices")


def _check_layout(node: fx.Node, operation: Operation) -> None:
    """Our results have memory of their own, in which no two elements meet."""
    for slot in slots_in(operation.result):
        if 0 not in slot.shape and any(
            a == 0 and b != 1 for a, b in zip(slot.strides, slot.shape, strict=True)
        ):
            raise Unsupported("its result overlaps itself")
    value: Any = node.meta["val"]
    if isinstance(value, torch.Tensor) and any(
        reader.target in _STORAGE_READERS for reader in readers_of(node)
    ):
        storage = sizes.expression_of(value.untyped_storage().nbytes())
        if (storage - sizes.expression_of(value.numel()) * value.itemsize).expand() != 0:
            raise Unsupported("as_strided may read memory beside its result")


def _check_mutation(node: fx.Node) -> None:
    target = node.args[0]
    is_last = all(reader <= node or reader.op == "output" or is_view(reader) for reader in readers_of(target))
    if target.op != "placeholder" or not is_last or any(user.op != "output" for user in node.users):
        raise Unsupported("the tensor that it overwrites is read afterwards")
