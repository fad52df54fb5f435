"""Puts operations together into regions, between the nodes that stay with PyTorch.

Those keep their order, and the operations in one gap between them are one region. An operation starts in the
gap where it was written, and moves up to that of its operand if it can. Views belong to no region, and are
repeated in each that reads through them; so are elementwise operations, where that moves fewer bytes.
Nothing is moved or repeated across a barrier, which is a side effect or a change of stream.
"""

import enum
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from surefuse._torch import effects, selection, sizes, streams
from surefuse._torch.operations import Operation, slots_in
from surefuse._torch.rules import Kind

aten = torch.ops.aten

_WHOLE_VIEWS = {
    *(aten.view.default, aten._unsafe_view.default, aten.expand.default, aten.alias.default),
    *(aten.detach.default, aten.permute.default, aten.t.default, aten.transpose.int, aten.unsqueeze.default),
}
# An operand with this many times fewer elements than its user is a broadcast one, and stays in a cache.
_NEGLIGIBLE = 8


class _Turn(enum.IntEnum):
    """The order of the regions in one gap. A GPU's may read 0-d tensors of the host."""

    HOST = enum.auto()
    GPU = enum.auto()
    HOST_MUTATIONS = enum.auto()


@dataclass
class Group:
    device: torch.device
    stream: streams.Index
    operations: dict[fx.Node, Operation] = field(default_factory=dict)  # in the graph's order
    repeats: set[fx.Node] = field(default_factory=set)  # those that an earlier region computes too
    outputs: list[fx.Node] = field(default_factory=list)
    # For an output that is used only through a view of all of it: that view, which is allocated in its place.
    views: dict[fx.Node, tuple[fx.Node, Operation]] = field(default_factory=dict)
    # For an output: the input whose place it takes.
    overwritten: dict[fx.Node, fx.Node] = field(default_factory=dict)


def schedule(
    graph: fx.Graph, operations: dict[fx.Node, Operation], sources: sizes.Sources
) -> list[Group | fx.Node]:
    """What to run, in order. Views and arithmetic on sizes are left out: they are made when first needed."""
    return _Partition(graph, operations, sources).run()


class _Partition:
    def __init__(self, graph: fx.Graph, operations: dict[fx.Node, Operation], sources: sizes.Sources) -> None:
        self._graph = graph
        self._operations = operations
        self._sources = sources
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._fixed: list[fx.Node | None] = []  # gap i comes before `_fixed[i]`; None is a change of stream
        self._barriers: dict[fx.Node, int] = {}  # for an operation, the first gap after the last barrier
        self._gaps: dict[fx.Node, int] = {}
        self._mutated = {each for node in graph.nodes for each in _written_by(node)}
        self._outside: dict[fx.Node, list[fx.Node]] = {}
        self._repeated: set[fx.Node] = set()
        self._read_by_regions: set[fx.Node] = set()

    def run(self) -> list[Group | fx.Node]:
        self._choose_gaps()
        self._find_users_outside()
        self._choose_repeated()
        members = self._members_by_gap()

        # From the end, since a region's outputs are what later ones read.
        backwards: list[Group | fx.Node] = []
        for gap, fixed in reversed(list(enumerate(self._fixed))):
            backwards += [fixed] if fixed else []
            for (_, device), nodes in sorted(members[gap].items(), key=lambda each: -each[0][0]):
                if (group := self._group(device, nodes)).outputs:
                    backwards.append(group)

        computed: set[fx.Node] = set()
        for item in reversed(backwards):
            if isinstance(item, Group):
                item.repeats = computed & item.operations.keys()
                computed.update(item.operations)
        return backwards[::-1]

    def _members_by_gap(self) -> dict[int, dict[tuple[_Turn, torch.device], list[fx.Node]]]:
        gpu_reads_old_value = any(
            operand in self._mutated and slot.device != operation.device
            for operation in self._operations.values()
            for operand, slots in operation.operands.items()
            for slot in slots_in(slots)
        )
        members: dict[int, Any] = defaultdict(lambda: defaultdict(list))
        for node, operation in self._operations.items():
            if operation.kind is Kind.VIEW:
                continue
            turn = _Turn.HOST if operation.device.type == "cpu" else _Turn.GPU
            if turn is _Turn.HOST and operation.kind is Kind.MUTATION and gpu_reads_old_value:
                turn = _Turn.HOST_MUTATIONS
            members[self._gaps[self._whole(node)]][turn, operation.device].append(node)
        return members

    def _kind(self, node: fx.Node) -> Kind | None:
        return self._operations[node].kind if node in self._operations else None

    def _base(self, node: fx.Node) -> fx.Node:
        while self._kind(node) is Kind.VIEW:
            node = node.args[0]
        return node

    def _whole(self, node: fx.Node) -> fx.Node:
        return node.args[0] if self._kind(node) is Kind.PART else node

    def _count(self, node: fx.Node) -> int:
        value = node.meta["val"]
        parts = value if isinstance(value, (list, tuple)) else [value]
        return max(sizes.typical_count(part) for part in parts if part is not None)

    def _predecessors(self, node: fx.Node) -> list[fx.Node]:
        operation = self._operations[node]
        nodes = [
            *operation.operands,
            *operation.numbers,
            *(self._sources[each] for each in operation.sizes.symbols),
        ]
        if operation.kind is Kind.MUTATION:
            nodes += [reader for reader in selection.readers_of(node.args[0]) if reader < node]
        return nodes

    def _choose_gaps(self) -> None:
        earliest: dict[fx.Node, int] = {}
        barrier, stream = 0, None
        for node in self._graph.nodes:
            kind = self._kind(node)
            if node.op in ("placeholder", "get_attr"):
                earliest[node] = 0
            elif kind is None and sizes.is_arithmetic(node) and not effects.has_effect(node):
                earliest[node] = max((earliest[each] for each in node.all_input_nodes), default=0)
            elif kind is None:
                self._fixed.append(node)
                earliest[node] = len(self._fixed)
                barrier = len(self._fixed) if effects.has_effect(node) else barrier
            else:
                if kind not in (Kind.VIEW, Kind.PART) and streams.stream_of(node) != stream:
                    self._fixed.append(None)
                    barrier, stream = len(self._fixed), streams.stream_of(node)
                self._barriers[node] = barrier
                earliest[node] = max([barrier, *(earliest[each] for each in self._predecessors(node))])
                if kind not in (Kind.VIEW, Kind.PART):
                    self._place(node, earliest[node])

    def _place(self, node: fx.Node, earliest: int) -> None:
        self._gaps[node] = len(self._fixed)
        operands = [self._base(each) for each in self._operations[node].operands]
        choices = [
            (self._count(operand), self._gaps[self._whole(operand)])
            for operand in operands
            if self._gaps.get(self._whole(operand), -1) >= earliest
            and self._count(operand) * _NEGLIGIBLE > self._count(node)
        ]
        if not choices:
            return
        gap = max(choices)[1]
        pending, seen = [node], set()
        while pending:
            each = pending.pop()
            if each in self._operations and each not in seen and self._gaps.get(each, math.inf) > gap:
                seen.add(each)
                pending += self._predecessors(each)
        self._gaps.update((each, gap) for each in seen if each in self._gaps)

    def _find_users_outside(self) -> None:
        """Those users that make PyTorch need a value as a tensor."""
        for node in reversed(self._operations):
            self._outside[node] = [
                user
                for user in node.users
                if user not in self._operations or (self._kind(user) is Kind.VIEW and self._outside[user])
            ]

    def _choose_repeated(self) -> None:
        """Weighs the traffic of storing a value for a later region against computing it again there."""
        broadcast = {
            self._base(operand)
            for node, operation in self._operations.items()
            for operand in operation.operands
            if operation.kind is not Kind.VIEW and self._count(self._base(operand)) < self._count(node)
        }
        cost: dict[fx.Node, float] = {}  # in bytes for each element

        def cost_of(operand: fx.Node, user: fx.Node) -> float:
            base = self._base(operand)
            if base in self._mutated:
                return math.inf
            share = min(self._count(base), self._count(operand)) / max(self._count(user), 1)
            return 0 if share * _NEGLIGIBLE <= 1 else share * cost.get(base, operand.meta["val"].itemsize)

        for node, operation in self._operations.items():
            if operation.kind is Kind.VIEW or isinstance(operation.result, list):
                continue
            is_stored = bool(self._outside[node])
            cost[node] = node.meta["val"].itemsize * (1 if is_stored else 2)
            if operation.kind is not Kind.ELEMENTWISE:
                continue
            again = sum(cost_of(operand, node) for operand in operation.operands)
            is_cheaper = again < cost[node] or (again == cost[node] and not is_stored)
            # A broadcast value would be computed again for each element of its user.
            is_free = not operation.operands or (operation.result.is_host_scalar and again < math.inf)
            if is_free or (is_cheaper and node not in broadcast):
                self._repeated.add(node)
                cost[node] = again

    def _can_inline(self, node: fx.Node, device: torch.device, barrier: int) -> bool:
        if node not in self._repeated and self._kind(node) is not Kind.VIEW:
            return False
        operation = self._operations[node]
        if node in self._repeated and operation.operands and self._barriers[node] != barrier:
            return False
        operands = (operand.meta["val"] for operand in operation.operands)
        return operation.device == device or all(getattr(value, "ndim", None) == 0 for value in operands)

    def _group(self, device: torch.device, members: list[fx.Node]) -> Group:
        first = self._whole(members[0])
        group = Group(device, streams.stream_of(first))
        group.outputs = [
            node
            for node in members
            if self._outside[node] or node in self._read_by_regions or self._kind(node) is Kind.MUTATION
        ]
        own = set(members)
        found = set(group.outputs)
        pending = list(found)
        while pending:
            for operand in self._operations[pending.pop()].operands.keys() - found:
                if operand in own or self._can_inline(operand, device, self._barriers[first]):
                    found.add(operand)
                    pending.append(operand)
                else:
                    self._read_by_regions.add(self._base(operand))
        group.operations = {
            each: self._operations[each] for each in sorted(found, key=self._positions.__getitem__)
        }
        for output in group.outputs:
            if (view := self._only_view(output)) is not output:
                group.views[output] = view, self._operations[view]
        return group

    def _only_view(self, node: fx.Node) -> fx.Node:
        if node in self._read_by_regions:
            return node
        while len(self._outside[node]) == 1 and (user := self._outside[node][0]) in self._operations:
            before, after = self._operations[node].result, self._operations[user].result
            if user.target not in _WHOLE_VIEWS or math.prod(before.shape) != math.prod(after.shape):
                break
            node = user
        return node


def _written_by(node: fx.Node) -> list[fx.Node]:
    """The operands that a node may overwrite, and every other view of their memory."""
    if not getattr(getattr(node.target, "_schema", None), "is_mutable", False):
        return []
    written = []
    for operand in node.all_input_nodes[:1] if node.target is aten.copy_.default else node.all_input_nodes:
        while selection.is_view(operand):
            operand = operand.args[0]
        written += selection.aliases_of(operand)
    return written
