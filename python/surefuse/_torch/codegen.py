"""Builds the function that runs a graph: PyTorch's nodes, and a call for each gap of a region."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx
from torch._higher_order_ops import auto_functionalize

from surefuse._torch import aliasing, mutators, sizes, streams
from surefuse._torch.boundaries import Region
from surefuse._torch.compiled_region import CompiledRegion
from surefuse._torch.rules import Kind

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
# Dispatching a higher-order operator takes longer than many a kernel.
_FUNCTIONS = {
    auto_functionalize.auto_functionalized: auto_functionalize.auto_functionalized_dense,
    auto_functionalize.auto_functionalized_v2: auto_functionalize.auto_functionalized_v2_dense,
}


def build_function(
    module: fx.GraphModule,
    graph: fx.Graph,
    items: list[Region | fx.Node],
    compiled: Mapping[int, CompiledRegion],
    bodies: Mapping[str, Any],
    sources: sizes.Sources,
    is_backward: bool,
) -> Callable[[list[Any]], Any]:
    has_streams = streams.are_used(graph) and torch.accelerator.is_available()
    writer = _FunctionWriter(graph)
    attributes = dict(bodies)
    for item in items:
        if isinstance(item, Region):
            region = attributes[f"region_{len(attributes)}"] = compiled[id(item)]
            if has_streams:
                mutates = any(output.overwrites for output in item.outputs)
                writer.switch(item.span.stream, region.arguments, is_backward or mutates)
            writer.run(item, region, f"region_{len(attributes) - 1}")
        else:
            if has_streams and item.op == "call_function" and not aliasing.is_view(item):
                mutates = item.target is aten.copy_.default or "overwrites" in item.meta
                writer.switch(streams.stream_of(item), item.all_input_nodes, is_backward or mutates)
            writer.copy_with_parts(item)
    for source in sources.values():
        if source.op != "placeholder" and source.target in (aten.sym_size.int, aten.sym_stride.int):
            writer.drop_if_unused(source)
    for node in writer.graph.find_nodes(op="get_attr"):
        if node.target not in attributes:
            attributes[node.target] = operator.attrgetter(node.target)(module)
    forward = fx.GraphModule(attributes, writer.graph).forward
    return functools.partial(_run, forward, has_streams)


def _run(forward: Callable[..., Any], has_streams: bool, arguments: list[Any]) -> Any:
    if not has_streams:
        return forward(arguments, None)
    with streams.Switch() as switch:
        return forward(arguments, switch)


class _FunctionWriter:
    """The code that FX generates drops each variable after its last use."""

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
            keywords = {**keywords, **self._moved_offsets(node)}
            kind, target = node.op, _FUNCTIONS.get(node.target, node.target)
            if target in _METHODS:
                kind, target = "call_method", _METHODS[target]
            self._copies[node] = self.graph.create_node(kind, target, arguments, keywords, node.name)
        return self._copies[node]

    def _moved_offsets(self, node: fx.Node) -> dict[str, fx.Node]:
        """A tensor need not have the place in its storage that it had in the trace."""
        moved = {}
        for name, base in mutators.storage_offsets(node).items():
            if (noted := node.meta["traced_offsets"].get(name)) is None:
                continue
            base, traced, offset = fx.map_arg((base, noted, node.kwargs[name]), self.copy)
            start = self.graph.call_method("storage_offset", (base,))
            shift = self.graph.call_function(operator.sub, (start, traced))
            moved[name] = self.graph.call_function(operator.add, (offset, shift))
        return moved

    def copy_with_parts(self, node: fx.Node) -> None:
        """Takes a tuple apart at once, so that one result does not keep the others."""
        self.copy(node)
        for part in filter(aliasing.is_part, node.users):
            if part.args[0] is node:
                self.copy_with_parts(part)

    def switch(self, stream: streams.Index, operands: list[fx.Node], in_order: bool) -> None:
        """The user's waits order neither a backward pass, nor an update that is put off to the end."""
        self.graph.call_method("to", (self._switch, stream, [self.copy(each) for each in operands], in_order))

    def run(self, region: Region, compiled: CompiledRegion, attribute: str) -> None:
        arguments = [
            self.graph.call_method("item", (self.copy(node),))
            if compiled.takes_by_value(node)
            else self.copy(node)
            for node in compiled.arguments
        ]
        run = self.graph.call_method("start", (self.graph.create_node("get_attr", attribute), *arguments))
        due: list[list[fx.Node]] = [[] for _ in region.gaps]
        for output in region.outputs:
            due[output.gap].append(output.view)
        results: list[fx.Node] = []
        for gap, operations in enumerate(region.gaps):
            outputs = self.graph.call_method("advance", (run, *results))
            for position, node in enumerate(due[gap]):
                is_only = len(due[gap]) == 1
                self._copies[node] = (
                    outputs if is_only else self.graph.call_function(operator.getitem, (outputs, position))
                )
            for node, operation in operations.items():
                if operation.kind is Kind.UPDATE:
                    self._copies.setdefault(node, self.copy(node.args[0]))
            if gap < len(region.steps):
                for node in region.steps[gap].nodes:
                    self.copy_with_parts(node)
                results = [self.copy(node) for node in region.steps[gap].results]

    def drop_if_unused(self, node: fx.Node) -> None:
        if not self._copies[node].users:
            self.graph.erase_node(self._copies[node])
