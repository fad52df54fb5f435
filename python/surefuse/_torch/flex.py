"""Takes `flex_attention` apart, into our attention with a mask and a bias where that can express it.

Any other score function, such as a soft cap, gets PyTorch's definition. That is fused, but stores the scores.
"""

import math
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._higher_order_ops.flex_attention import sdpa_dense
from torch.nn.attention.flex_attention import _vmap_for_bhqkv

from surefuse._torch import attention, attention_operators, products


def flex_attention(
    query: Tensor, key: Tensor, value: Tensor, *rest: Any, choice: str, is_portable: bool
) -> tuple[Tensor, ...]:
    """Gives the result, and in base 2 each query's log-sum and greatest score."""
    device = query.device.type
    if torch.is_autocast_enabled(device) and query.dtype != torch.float64:
        query, key, value = (each.to(torch.get_autocast_dtype(device)) for each in (query, key, value))
    score_mod, block_mask, scale, options, score_buffers, mask_buffers = rest
    policy = products.Policy(choice, is_portable, is_backward=False)
    is_whole = attention.is_plain(query, key, value, None) and policy.takes_attention(query, key, value)
    with torch.autocast(device, enabled=False):
        if not (is_whole and _only_adds(score_mod)) or options.get("OUTPUT_MAX"):
            results: tuple[Tensor, ...] = sdpa_dense(query, key, value, *rest)
            return results
        extents = (*query.shape[:3], key.shape[2])
        mask = _on_grid(block_mask[-1], [], mask_buffers, extents, query.device)
        if next(iter(_inputs(score_mod)[0].users)).op != "output":
            zero = query.new_zeros((), dtype=torch.promote_types(query.dtype, torch.float32))
            mask = _on_grid(score_mod, [zero], score_buffers, extents, query.device).where(mask, -math.inf)
        layout = attention.layout_of(query)
        result, log_sum = attention_operators.forward(
            query, key, value, mask, None, 0.0, False, scale, layout
        )
    in_base_two = log_sum.squeeze(-1) / math.log(2)
    return result, in_base_two, torch.empty_like(in_base_two)


def _inputs(function: fx.GraphModule) -> list[fx.Node]:
    return list(function.graph.find_nodes(op="placeholder"))


def _only_adds(score_mod: fx.GraphModule) -> bool:
    node = _inputs(score_mod)[0]
    while len(node.users) == 1:
        (user,) = node.users
        if user.op == "output":
            return True
        is_term = user.target is operator.add or (user.target is operator.sub and user.args[0] is node)
        if not is_term or user.args[0] is user.args[1]:
            return False
        node = user
    return False


def _on_grid(
    function: fx.GraphModule,
    first: list[Tensor],
    buffers: Any,
    extents: tuple[int, ...],
    device: torch.device,
) -> Any:
    """For every batch, head, query and key. An axis that the function ignores has one position."""
    inputs = _inputs(function)[len(first) :]
    positions = [
        torch.arange(extent if node.users else 1, dtype=torch.int32, device=device)
        for extent, node in zip(extents, inputs, strict=False)
    ]
    mapped = _vmap_for_bhqkv(function, prefix=(None,) * len(first), suffix=(None,) * len(buffers))
    with TransformGetItemToIndex():
        return mapped(*first, *positions, *buffers)
