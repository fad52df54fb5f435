"""Cuts a graph into regions, each of which becomes one program. Most graphs are one region.

What stays with PyTorch is an opaque step inside it. A region ends only where a program cannot go on:
at a side effect, a change of device or stream, or a size that is not known when the region starts.
"""

from dataclasses import dataclass, field

import torch
from torch import fx

from surefuse._torch import aliasing, effects, sizes, streams
from surefuse._torch.operations import Operation, Slot
from surefuse._torch.rules import Kind

Operations = dict[fx.Node, Operation]


@dataclass
class Span:
    """The nodes of one region, but its views. The first and the last are ours."""

    device: torch.device
    stream: streams.Index
    nodes: list[fx.Node] = field(default_factory=list)


def cut(graph: fx.Graph, operations: Operations, sources: sizes.Sources) -> list[Span | fx.Node]:
    """What to run, in order. Views and arithmetic on sizes are left out: they are made when first needed."""
    _free_host_scalars(graph, operations)
    cutter = _Cutter(operations, sources, streams.are_used(graph))
    pure: list[fx.Node] = []
    for node in graph.nodes:
        if is_made_on_demand(node, operations):
            continue
        if node in operations or not (effects.has_effect(node) or node.op == "output"):
            pure.append(node)
            continue
        for each in _by_device(pure, operations):
            cutter.add(each)
        cutter.end_region()
        cutter.add(node)
        pure = []
    return cutter.items


def is_made_on_demand(node: fx.Node, operations: Operations) -> bool:
    if node in operations:
        return operations[node].kind is Kind.VIEW
    is_arithmetic = sizes.is_arithmetic(node) and not effects.has_effect(node)
    return node.op in ("placeholder", "get_attr") or aliasing.is_part(node) or is_arithmetic


def can_inline(node: fx.Node, device: torch.device, operations: Operations) -> bool:
    """Whether a region that needs the node computes it again, which costs nothing: a view or a constant."""
    operation = operations.get(node)
    if not operation or not (operation.kind is Kind.VIEW or operation.is_constant):
        return bool(operation and operation.is_free and operation.device != device)
    operands = (operand.meta["val"] for operand in operation.operands)
    return operation.device == device or all(getattr(value, "ndim", None) == 0 for value in operands)


def _free_host_scalars(graph: fx.Graph, operations: Operations) -> None:
    """A GPU's kernel can do the arithmetic on its numbers itself, if nothing changes them meanwhile."""
    for node in graph.nodes:
        overwrites = any(each.meta["val"].is_cpu for each in node.meta.get("overwrites", ()))
        if overwrites or (effects.has_effect(node) and node.target is not torch.ops.aten.copy_.default):
            return
    for operation in operations.values():
        if operation.kind is Kind.ELEMENTWISE and isinstance(operation.result, Slot):
            operation.is_free = operation.result.is_host_scalar


def _by_device(nodes: list[fx.Node], operations: Operations) -> list[fx.Node]:
    """An optimizer may alternate between devices. This puts the host's work first, and its updates last."""
    if len({operations[node].device for node in nodes if node in operations}) < 2:
        return nodes
    first, last, rest = [], [], dict[fx.Node, None]()
    for node in nodes:
        on_host = node in operations and operations[node].device.type == "cpu"
        if on_host and operations[node].kind is Kind.MUTATION:
            last.append(node)
        elif on_host and operations[node].kind is not Kind.UPDATE and not _needs_any(node, rest, operations):
            first.append(node)
        else:
            rest[node] = None
    return [*first, *rest, *last]


def _needs_any(node: fx.Node, others: "dict[fx.Node, None] | set[fx.Node]", operations: Operations) -> bool:
    needs = [*node.all_input_nodes, *(operations[node].operands if node in operations else ())]
    return any(
        each in others or (is_made_on_demand(each, operations) and _needs_any(each, others, operations))
        for each in needs
    )


class _Cutter:
    def __init__(self, operations: Operations, sources: sizes.Sources, has_streams: bool) -> None:
        self.items: list[Span | fx.Node] = []
        self._operations = operations
        self._sources = sources
        self._has_streams = has_streams
        self._span: Span | None = None
        self._inside: set[fx.Node] = set()  # the nodes of the span, and those that are waiting
        self._waiting: list[fx.Node] = []  # PyTorch's nodes since the span's last operation

    def add(self, node: fx.Node) -> None:
        if node not in self._operations:
            if self._has_streams:
                self.end_region()
            (self._waiting if self._span else self.items).append(node)
            self._inside.update([node] if self._span else [])
            return
        operation = self._operations[node]
        if self._span and operation.kind is not Kind.PART and not self._can_join(node, self._span):
            self.end_region()
        if not self._span:
            self._span = Span(operation.device, streams.stream_of(node))
            self.items.append(self._span)
        self._span.nodes += [*self._waiting, node]
        self._inside.add(node)
        self._waiting = []

    def end_region(self) -> None:
        self.items += self._waiting
        self._span, self._inside, self._waiting = None, set(), []

    def _can_join(self, node: fx.Node, span: Span) -> bool:
        operation, first = self._operations[node], self._operations[span.nodes[0]]
        is_alike = operation.device == span.device and streams.stream_of(node) == span.stream
        # An operation that needs its sizes fixed would fix them for the whole region.
        return is_alike and operation.is_general == first.is_general and self._is_ready(node, span.device)

    def _is_ready(self, node: fx.Node, device: torch.device) -> bool:
        """Whether all that the plan of the region would need to know exists when the region starts."""
        operation = self._operations[node]
        symbols, numbers = set(operation.sizes.symbols), list(operation.numbers)
        for operand, slot in operation.operands.items():
            if can_inline(operand, device, self._operations):
                if not self._is_ready(operand, device):
                    return False
            elif isinstance(slot, Slot) and slot.device != device:
                numbers.append(operand)
            elif operand not in self._operations and self._comes_late(operand):
                symbols.update(*(stride.free_symbols for stride in slot.strides))
        if not symbols <= self._sources.keys():
            return False
        return not any(map(self._comes_late, [*numbers, *(self._sources[each] for each in symbols)]))

    def _comes_late(self, node: fx.Node) -> bool:
        is_derived = is_made_on_demand(node, self._operations)
        return node in self._inside or (is_derived and _needs_any(node, self._inside, self._operations))
