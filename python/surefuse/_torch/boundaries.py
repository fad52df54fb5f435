"""What passes between a region and PyTorch: its arguments and outputs, and those of each opaque step."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from surefuse._torch import aliasing, effects, regions, sizes
from surefuse._torch.operations import Operation, Slot
from surefuse._torch.regions import Operations, Span
from surefuse._torch.rules import Kind

aten = torch.ops.aten

_WHOLE_VIEWS = {
    *(aten.view.default, aten._unsafe_view.default, aten.expand.default, aten.alias.default),
    *(aten.detach.default, aten.permute.default, aten.t.default, aten.transpose.int, aten.unsqueeze.default),
}
_MOST_OPERATORS_IN_STEP_NAME = 4


@dataclass
class Output:
    node: fx.Node
    slot: Slot
    gap: int  # at whose end PyTorch needs it
    # PyTorch gets this view of all of it, which is allocated in its place; often the node itself.
    view: fx.Node
    view_operation: Operation
    overwrites: fx.Node | None = None  # an input


@dataclass
class Step:
    """PyTorch's nodes between two of ours."""

    name: str
    nodes: list[fx.Node]
    reads: list[fx.Node] = field(default_factory=list)
    writes: list[fx.Node] = field(default_factory=list)
    results: dict[fx.Node, Slot] = field(default_factory=dict)


@dataclass
class Region:
    span: Span
    gaps: list[Operations] = field(
        default_factory=lambda: [{}]
    )  # each in an order in which it can be computed
    steps: list[Step] = field(default_factory=list)
    arguments: dict[fx.Node, Slot] = field(default_factory=dict)  # the tensors that exist when it starts
    outputs: list[Output] = field(default_factory=list)
    donated: list[fx.Node] = field(default_factory=list)  # inputs that nothing needs afterwards

    @property
    def operations(self) -> Operations:
        return {node: operation for gap in self.gaps for node, operation in gap.items()}


def find_boundaries(
    items: list[Span | fx.Node], operations: Operations, donated: set[fx.Node]
) -> list[Region | fx.Node]:
    """`donated` are the graph's inputs that it may overwrite."""
    finder = _Finder(operations, donated)
    # From the end, since a region's outputs are what later ones read.
    backwards = [finder.region(item) if isinstance(item, Span) else [item] for item in reversed(items)]
    return list(itertools.chain.from_iterable(reversed(backwards)))


class _Finder:
    def __init__(self, operations: Operations, donated: set[fx.Node]) -> None:
        self._operations = operations
        self._donated = donated
        self._read_later: set[fx.Node] = set()  # by a later region
        # For each operation, the users that make PyTorch need it as a tensor.
        self._outside: dict[fx.Node, list[fx.Node]] = {}
        for node in sorted(operations, reverse=True):
            self._outside[node] = [
                user
                for user in node.users
                if user not in operations or (operations[user].kind is Kind.VIEW and self._outside[user])
            ]

    def region(self, span: Span) -> list[Region | fx.Node]:
        """A span whose operations are all unused leaves only PyTorch's nodes."""
        own = {node for node in span.nodes if node in self._operations}
        wanted = [node for node in span.nodes if node in own and self._is_output(node, own)]
        if not wanted:
            return [node for node in span.nodes if node not in own]
        region = Region(span)
        self._add_items(region, self._needed_for(wanted, own))
        self._add_outputs(region, wanted)
        self._add_accesses(region)
        inputs = [*region.arguments, *(result for step in region.steps for result in step.results)]
        region.donated = [node for node in inputs if self._can_donate(node, span)]
        self._read_later.update(map(aliasing.base_of, region.arguments))
        return [region]

    def _is_output(self, node: fx.Node, own: set[fx.Node]) -> bool:
        kind = self._operations[node].kind
        if kind is Kind.UPDATE:  # only the last version, since all lie in the input's memory
            return not any(user in own and user.target is aliasing.update for user in node.users)
        return kind is Kind.MUTATION or bool(self._outside[node]) or node in self._read_later

    def _needed_for(self, outputs: list[fx.Node], own: set[fx.Node]) -> set[fx.Node]:
        needed, pending = set(outputs), list(outputs)
        while pending:
            for operand in self._operations[pending.pop()].operands.keys() - needed:
                if operand in own or (
                    operand in self._operations and self._operations[operand].kind is Kind.VIEW
                ):
                    needed.add(operand)
                    pending.append(operand)
        return needed & own

    def _add_items(self, region: Region, needed: set[fx.Node]) -> None:
        written: set[fx.Node] = set()
        step_of: dict[fx.Node, Step] = {}

        def add(node: fx.Node) -> None:
            written.add(node)
            for operand, slot in self._operations[node].operands.items():
                if operand in written:
                    continue
                if regions.can_inline(operand, region.span.device, self._operations):
                    add(operand)
                elif step := step_of.get(_whole(operand)):
                    step.results[operand] = slot
                else:
                    region.arguments[operand] = slot
            region.gaps[-1][node] = self._operations[node]

        live = (node for node in region.span.nodes if node in needed or node not in self._operations)
        for is_ours, nodes in itertools.groupby(live, needed.__contains__):
            if is_ours:
                for node in nodes:
                    add(node)
            else:
                region.steps.append(_step(list(nodes)))
                region.gaps.append({})
                step_of.update(dict.fromkeys(region.steps[-1].nodes, region.steps[-1]))

    def _add_outputs(self, region: Region, wanted: list[fx.Node]) -> None:
        first_needed: dict[fx.Node, int] = {}
        for gap, step in reversed(list(enumerate(region.steps))):
            for node in step.nodes:
                first_needed.update((self._viewed(each), gap) for each in node.all_input_nodes)
        ours = region.operations
        for node in wanted:
            view = self._only_view(node)
            output = Output(
                node,
                ours[node].result,
                first_needed.get(node, len(region.steps)),
                view,
                self._operations[view],
            )
            if self._operations[node].kind in (Kind.MUTATION, Kind.UPDATE):
                output.overwrites = node.args[0]
                while output.overwrites in ours:
                    output.overwrites = output.overwrites.args[0]
            region.outputs.append(output)

    def _add_accesses(self, region: Region) -> None:
        """Finds the program's values that lie in the memory of each step's operands."""
        outputs = {output.node for output in region.outputs}
        in_memory: dict[fx.Node, list[fx.Node]] = defaultdict(list)

        def add(nodes: Any) -> None:
            for node in nodes:
                in_memory[aliasing.memory_of(node)].append(node)

        add(node for node, slot in region.arguments.items() if slot.device == region.span.device)
        for gap, step in zip(region.gaps, region.steps, strict=False):
            for node, operation in gap.items():
                if operation.kind is Kind.UPDATE:
                    in_memory[aliasing.memory_of(node)] = [node]
                elif node in outputs:
                    add([node])
            read = (aliasing.memory_of(each) for node in step.nodes for each in node.all_input_nodes)
            step.reads = [value for memory in dict.fromkeys(read) for value in in_memory[memory]]
            for node in step.nodes:
                for operand in node.meta.get("overwrites", ()):
                    step.writes += in_memory.pop(aliasing.memory_of(operand), [])
            add(step.results)

    def _viewed(self, node: fx.Node) -> fx.Node:
        while node in self._operations and self._operations[node].kind is Kind.VIEW:
            node = node.args[0]
        return node

    def _only_view(self, node: fx.Node) -> fx.Node:
        if node in self._read_later or self._operations[node].kind in (Kind.MUTATION, Kind.UPDATE):
            return node
        while len(self._outside[node]) == 1 and (user := self._outside[node][0]) in self._operations:
            before, after = self._operations[node].result, self._operations[user].result
            if user.target not in _WHOLE_VIEWS or math.prod(before.shape) != math.prod(after.shape):
                break
            node = user
        return node

    def _can_donate(self, node: fx.Node, span: Span) -> bool:
        is_computed = node in self._operations and self._operations[node].kind not in (Kind.VIEW, Kind.UPDATE)
        if not (node in self._donated or is_computed or aliasing.allocates(node)):
            return False
        value = node.meta["val"]
        size = sizes.expression_of(value.numel()) * value.itemsize
        if (
            node in self._read_later
            or (sizes.expression_of(value.untyped_storage().nbytes()) - size).expand() != 0
        ):
            return False
        return all(
            reader in self._operations or (reader < span.nodes[-1] and aliasing.allocates(reader))
            for reader in aliasing.readers_of(node)
        )


def _whole(node: fx.Node) -> fx.Node:
    while aliasing.is_part(node):
        node = node.args[0]
    return node


def _step(nodes: list[fx.Node]) -> Step:
    names = dict.fromkeys(effects.name_of(node) for node in nodes if node.target is not aliasing.updated)
    return Step(" ".join(itertools.islice(names, _MOST_OPERATORS_IN_STEP_NAME)), nodes)
