"""Runs a region's operators in PyTorch, for the calls that no program could be built for."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from surefuse._torch import sizes

aten = torch.ops.aten


def in_pytorch(
    nodes: Sequence[fx.Node], arguments: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> Callable[..., tuple[Any, ...]]:
    """Any other operand of the nodes must be a constant number."""
    graph = fx.Graph()
    copies = {node: graph.placeholder(f"x{position}") for position, node in enumerate(arguments)}

    def operand(node: fx.Node) -> Any:
        if node in copies:
            return copies[node]
        value = node.meta["val"]
        return int(sizes.expression_of(value)) if isinstance(value, torch.SymInt) else value

    for node in nodes:
        copies[node] = graph.node_copy(node, operand)
        if node.target in (aten.view.default, aten._unsafe_view.default):
            copies[node].target = aten.reshape.default  # an argument's strides may not be those of the trace
    graph.output(tuple(copies[node] for node in outputs))
    forward: Callable[..., tuple[Any, ...]] = fx.GraphModule({}, graph).forward
    return forward
