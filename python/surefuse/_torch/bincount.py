"""`bincount` as a scatter, once the host has read how long its result is."""

import torch
from torch import fx

from surefuse._torch import nodes

aten = torch.ops.aten


def as_scatters(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.bincount.default):
        result = node.meta["val"]
        if isinstance(result.shape[0], torch.SymInt) and not result.is_complex():
            nodes.replace(node, _scatter(node, *node.args, **node.kwargs))


def _scatter(node: fx.Node, x: fx.Node, weights: fx.Node | None = None, minlength: int = 0) -> fx.Node:
    result = node.meta["val"]
    index = nodes.add_before(node, aten._to_copy.default, x, dtype=torch.int64)
    ends = nodes.add_before(node, aten.add.Tensor, index, 1)
    ends = nodes.add_before(node, aten.constant_pad_nd.default, ends, [0, 1], minlength)
    with node.graph.inserting_before(node):
        length = node.graph.call_function(
            aten._local_scalar_dense.default, (nodes.add_before(node, aten.amax.default, ends),)
        )
    length.meta = {**node.meta, "val": result.shape[0]}
    zeros = nodes.add_before(node, aten.full.default, [length], 0, dtype=result.dtype, device=result.device)
    if weights is None:
        terms = nodes.add_before(node, aten.ones_like.default, index, dtype=result.dtype)
    else:
        terms = nodes.add_before(node, aten._to_copy.default, weights, dtype=result.dtype)
    return nodes.add_before(node, aten.index_add.default, zeros, 0, index, terms)
