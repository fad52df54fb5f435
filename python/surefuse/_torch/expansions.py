"""Finds, in Dynamo's graph, an `expand` that repeats nothing and is written through.

AOTAutograd would update its base to `base + (new - base)`, which rounds, and is NaN where that was infinite.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

_EXPANSIONS = ("expand", "expand_as", "broadcast_to", torch.broadcast_to)


def with_rank(x: Tensor, rank: int) -> Tensor:
    return x.view((*[1] * (rank - x.ndim), *x.shape))


def written_without_repeats(module: fx.GraphModule) -> Iterator[tuple[fx.Node, int]]:
    """Each comes with the rank of its result, and `with_rank` can take its place."""
    for node in list(module.graph.nodes):
        if node.op not in ("call_method", "call_function") or node.target not in _EXPANSIONS or not node.args:
            continue
        source, result = (each.meta.get("example_value") for each in (node.args[0], node))
        may_be_written = isinstance(result, Tensor) and (result.is_inference() or result._version > 0)
        if may_be_written and _repeats_nothing(source, result):
            yield node, result.ndim


def _repeats_nothing(source: Any, result: Any) -> bool:
    padded = (*[1] * (result.ndim - source.ndim), *source.shape)
    return all(statically_known_true(a == b) for a, b in zip(padded, result.shape, strict=True))
