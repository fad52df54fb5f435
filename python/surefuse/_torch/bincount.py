"""`bincount` as a scatter, once the host has read how long its result is."""

import torch
from torch import Tensor, fx

from surefuse._torch import nodes

aten = torch.ops.aten

SPELLINGS = (torch.bincount, aten.bincount, aten.bincount.default, "bincount")


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """For Dynamo's graph. PyTorch 2.11 would trace the result with the dtype of the input."""
    if input.is_floating_point() or input.dtype == torch.bool:
        raise RuntimeError(f"bincount takes integers, and not {input.dtype}")
    counts = torch.bincount(input.long(), minlength=minlength)
    if weights is None:
        return counts
    terms = weights if weights.dtype == torch.float32 else weights.double()
    return terms.new_zeros(counts.shape).index_add(0, input.long(), terms)


def as_scatters(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten.bincount.default):
        if replacement := _scatter(node, *node.args, **node.kwargs):
            nodes.replace(node, replacement)


def _scatter(
    node: fx.Node, index: fx.Node, weights: fx.Node | None = None, minlength: int = 0
) -> fx.Node | None:
    """Only of what `bincount` leaves. A call that Dynamo's graph did not show may be any other."""
    result = node.meta["val"]
    if weights or index.meta["val"].dtype != torch.int64 or not isinstance(result.shape[0], torch.SymInt):
        return None
    ends = nodes.add_before(node, aten.add.Tensor, index, 1)
    ends = nodes.add_before(node, aten.constant_pad_nd.default, ends, [0, 1], minlength)
    with node.graph.inserting_before(node):
        length = node.graph.call_function(
            aten._local_scalar_dense.default, (nodes.add_before(node, aten.amax.default, ends),)
        )
    length.meta = {**node.meta, "val": result.shape[0]}
    zeros = nodes.add_before(node, aten.full.default, [length], 0, dtype=result.dtype, device=result.device)
    ones = nodes.add_before(node, aten.ones_like.default, index)
    return nodes.add_before(node, aten.index_add.default, zeros, 0, index, ones)
