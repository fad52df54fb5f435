"""Builds the function that runs a graph: PyTorch's nodes, and a call for each region."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from surefuse import _report
from surefuse._devices import Numerics
from surefuse._torch import sizes, streams
from surefuse._torch.operations import Operation, is_part
from surefuse._torch.partition import Group
from surefuse._torch.region import Region
from surefuse._torch.rules import Kind
from surefuse._torch.selection import is_view

aten = torch.ops.aten

# Methods cost half of what `torch.ops` does. And a reshape succeeds where a view does not: when one of
# PyTorch's kernels has chosen other strides than the trace foresaw.
_METHODS = {
    aten.view.default: "reshape",
    aten._unsafe_view.default: "reshape",
    aten.t.default: "t",
    aten.transpose.int: "transpose",
    aten.permute.default: "permute",
    aten.detach.default: "detach",
    aten.mm.default: "mm",
    aten.bmm.default: "bmm",
    aten.addmm.default: "addmm",
    aten.sym_size.int: "size",
}


def add_seeds(graph: fx.Graph, operations: dict[fx.Node, Operation]) -> None:
    """Each run draws a seed for every random operation from PyTorch's generator, on the device.

    So `torch.manual_seed` works, and each replay of a CUDA graph gets new numbers.
    """
    random = defaultdict(list)
    for node, operation in operations.items():
        if operation.seed:
            random[operation.device, streams.stream_of(node)].append(node)
    start = next(node for node in graph.nodes if node.op != "placeholder")
    for (device, stream), users in random.items():
        with graph.inserting_before(start if stream is None else users[0]):
            # Two words apart, all are aligned alike, and equal layers get one kernel.
            bounds, shape = (-(2**63), 2**63 - 1), [2 * len(users)]
            seeds = graph.call_function(aten.randint.low, (*bounds, shape), {"device": device})
            seeds.meta["custom"] = users[0].meta.get("custom", {})
            for position, user in enumerate(users):
                seed = graph.call_function(aten.select.int, (seeds, 0, 2 * position))
                seed.meta["val"] = torch.empty((), dtype=torch.int64, device="meta")
                operations[user].operands[seed] = operations[user].seed


def build_function(
    module: fx.GraphModule,
    graph: fx.Graph,
    schedule: list[Group | fx.Node],
    sources: sizes.Sources,
    numerics: Numerics,
    *,
    strict: bool,
    is_backward: bool,
) -> tuple[Callable[[list[Any]], Any], list[_report.Region]]:
    """The function empties the list of its arguments, so that each can be freed after its last use."""
    has_streams = streams.are_used(graph) and torch.accelerator.is_available()
    rewriter = _Rewriter(graph)
    records = []
    for item in schedule:
        if isinstance(item, Group):
            region = Region(item, sources, numerics, strict)
            if has_streams:
                mutates = any(each.kind is Kind.MUTATION for each in item.operations.values())
                rewriter.switch(item.stream, region.arguments, is_backward or mutates)
            rewriter.call(region, item)
            records.append(region.record)
        else:
            if has_streams and item.op == "call_function" and not (is_part(item) or is_view(item)):
                mutates = item.target is aten.copy_.default
                rewriter.switch(streams.stream_of(item), item.all_input_nodes, is_backward or mutates)
            rewriter.copy(item)
    for source in sources.values():
        if source.op != "placeholder" and source.target in (aten.sym_size.int, aten.sym_stride.int):
            rewriter.drop_if_unused(source)
    forward = fx.GraphModule(module, rewriter.graph).forward

    def run(arguments: list[Any]) -> Any:
        if not has_streams:
            return forward(arguments, None)
        with streams.Switch() as switch:
            return forward(arguments, switch)

    return run, records


class _Rewriter:
    def __init__(self, original: fx.Graph) -> None:
        self.graph = fx.Graph()
        arguments = self.graph.placeholder("arguments")
        self._switch = self.graph.placeholder("switch")
        self._copies = {
            node: self.graph.call_function(operator.getitem, (arguments, position))
            for position, node in enumerate(original.find_nodes(op="placeholder"))
        }
        self.graph.call_method("clear", (arguments,))

    def copy(self, node: fx.Node) -> fx.Node:
        """Copies first the views, constants and arithmetic that it needs."""
        if node not in self._copies:
            arguments, keywords = fx.map_arg((node.args, node.kwargs), self.copy)
            kind, target = (
                ("call_method", _METHODS[node.target]) if node.target in _METHODS else (node.op, node.target)
            )
            self._copies[node] = self.graph.create_node(kind, target, arguments, keywords, node.name)
        return self._copies[node]

    def switch(self, stream: streams.Index, operands: list[fx.Node], in_order: bool) -> None:
        """The user's waits order neither a backward pass, nor an update that is put off to the end."""
        self.graph.call_method("to", (self._switch, stream, [self.copy(each) for each in operands], in_order))

    def call(self, region: Region, group: Group) -> None:
        arguments = [
            self.graph.call_method("item", (self.copy(node),))
            if region.takes_by_value(node)
            else self.copy(node)
            for node in region.arguments
        ]
        results = self.graph.call_function(region.as_function(), tuple(arguments))
        for position, output in enumerate(group.outputs):
            node = group.views[output][0] if output in group.views else output
            is_only = len(group.outputs) == 1
            self._copies[node] = (
                results if is_only else self.graph.call_function(operator.getitem, (results, position))
            )

    def drop_if_unused(self, node: fx.Node) -> None:
        if not self._copies[node].users:
            self.graph.erase_node(self._copies[node])
