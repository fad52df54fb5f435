"""Takes `flex_attention` apart, into our attention with a mask, a bias and a soft cap where those express it.

Any other score function gets PyTorch's definition. That is fused, but stores the scores.
"""

import math
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch._higher_order_ops.flex_attention import sdpa_dense
from torch.nn.attention.flex_attention import _vmap_for_bhqkv

from surefuse._devices import Numerics
from surefuse._torch import attention, attention_operators, products, score_functions


def flex_attention(
    query: Tensor, key: Tensor, value: Tensor, *rest: Any, choice: str, numerics: dict[str, Any]
) -> tuple[Tensor, ...]:
    """Gives the result, and in base 2 each query's log-sum and greatest score."""
    device = query.device.type
    if torch.is_autocast_enabled(device) and query.dtype != torch.float64:
        query, key, value = (each.to(torch.get_autocast_dtype(device)) for each in (query, key, value))
    score_mod, block_mask, scale, options, score_buffers, mask_buffers = rest
    policy = products.Policy(choice, Numerics(**numerics), is_backward=False)
    form = score_functions.form_of(score_mod) if attention.is_ours(policy, query, key, value, None) else None
    with torch.autocast(device, enabled=False):
        if form is None or options.get("OUTPUT_MAX"):
            results: tuple[Tensor, ...] = sdpa_dense(query, key, value, *rest)
            return results
        extents = (*query.shape[:3], key.shape[2])
        mask = _on_grid(block_mask[-1], [], mask_buffers, extents, query.device)
        if form.has_bias:  # which is all that is left of a score of zero
            zero = query.new_zeros((), dtype=torch.promote_types(query.dtype, torch.float32))
            mask = _on_grid(score_mod, [zero], score_buffers, extents, query.device).where(mask, -math.inf)
        layout = attention.layout_of(query)
        result, log_sum = attention_operators.forward(
            query, key, value, mask, None, 0.0, False, scale * form.scale, form.cap, layout
        )
    in_base_two = log_sum.squeeze(-1) / math.log(2)
    return result, in_base_two, torch.empty_like(in_base_two)


def _on_grid(
    function: fx.GraphModule,
    first: list[Tensor],
    buffers: Any,
    extents: tuple[int, ...],
    device: torch.device,
) -> Any:
    """For every batch, head, query and key. An axis that the function ignores has one position."""
    inputs = list(function.graph.find_nodes(op="placeholder"))[len(first) :]
    positions = [
        torch.arange(extent if node.users else 1, dtype=torch.int32, device=device)
        for extent, node in zip(extents, inputs, strict=False)
    ]
    mapped = _vmap_for_bhqkv(function, prefix=(None,) * len(first), suffix=(None,) * len(buffers))
    with TransformGetItemToIndex():
        return mapped(*first, *positions, *buffers)
