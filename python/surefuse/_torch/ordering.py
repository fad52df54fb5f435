"""Puts off a large result that a backward pass would make at its peak of memory, and not need until its end.

The gradient of a language model's last weight is one: it comes first, while every activation is still alive.
"""

import itertools
import math

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from surefuse._torch import aliasing, effects, streams
from surefuse._torch.regions import Operations

_LEAST_GAIN = 0.02  # of the peak
_PLACES_TRIED = 8


def lower_peak(graph: fx.Graph, ours: Operations) -> None:
    order = list(graph.nodes)
    if streams.are_used(graph) or any(
        effects.has_effect(node) or "overwrites" in node.meta for node in order
    ):
        return
    memory = _Memory(order, ours)
    profile = memory.profile(order)
    peak = max(profile)
    moment = profile.index(peak)
    late = (node for node in order[: moment + 1] if node.op == "call_function" and node not in ours)
    culprit = max(filter(aliasing.allocates, late), key=memory.bytes.__getitem__, default=None)
    if culprit is None or memory.bytes[culprit] < _LEAST_GAIN * peak or effects.is_random(culprit):
        return

    start = order.index(culprit)
    places = sorted({start + (len(order) - 1 - start) * i // _PLACES_TRIED for i in range(1, _PLACES_TRIED)})
    orders = [_postponed(order, start, end) for end in places]
    peaks = [max(memory.profile(each)) for each in orders]
    if min(peaks) < (1 - _LEAST_GAIN) * peak:
        # The middle one of those that do best leaves the most room for the estimate's errors.
        good = [each for each, its_peak in zip(orders, peaks, strict=True) if its_peak == min(peaks)]
        best = good[len(good) // 2]
        for previous, node in itertools.pairwise(best):
            if previous.next is not node:
                previous.append(node)


def _postponed(order: list[fx.Node], start: int, end: int) -> list[fx.Node]:
    """The node at `start` moves to `end`, and with it those that need it."""
    moved = {order[start]}
    for node in order[start:end]:
        if not moved.isdisjoint(node.all_input_nodes):
            moved.add(node)
    return [*order[:start], *sorted(order[start:end], key=moved.__contains__), *order[end:]]


class _Memory:
    """An estimate in which our operations store only what PyTorch needs, over what they read last."""

    def __init__(self, nodes: list[fx.Node], ours: Operations) -> None:
        self._ours = ours
        self.bytes = {node: self._bytes_of(node) for node in nodes}

    def profile(self, order: list[fx.Node]) -> list[int]:
        """The bytes in use at each node."""
        ends: dict[fx.Node, int] = {}
        changes = [0] * (len(order) + 1)
        for position, node in reversed(list(enumerate(order))):
            end = max(ends.get(node, 0), position + 1)
            changes[position] += self.bytes[node]
            changes[end] -= self.bytes[node]
            is_stored = self.bytes[node] > 0 or node.op == "output"
            needed_until = position + (node not in self._ours) if is_stored else end
            for operand in node.all_input_nodes:
                ends[operand] = max(ends.get(operand, 0), needed_until)
        return list(itertools.accumulate(changes[:-1]))

    def _bytes_of(self, node: fx.Node) -> int:
        if (
            aliasing.is_view(node)
            or aliasing.is_part(node)
            or node.op == "output"
            or node.name.startswith("primals")
        ):
            return 0
        readers = (
            each
            for part in (node, *filter(aliasing.is_part, node.users))
            for each in aliasing.readers_of(part)
        )
        if node in self._ours and all(each in self._ours for each in readers):
            return 0
        tensors = (each for each in tree_leaves(node.meta.get("val")) if isinstance(each, torch.Tensor))
        return sum(math.prod(map(_traced, each.shape)) * each.itemsize for each in tensors)


def _traced(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else int(size.node.hint or 1)
