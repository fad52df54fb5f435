"""Keeps attention whole while AOTAutograd traces.

PyTorch would choose one of its kernels, or take attention apart, before any back end sees the graph.
"""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.fx.experimental.symbolic_shapes import guard_or_false

from surefuse._torch import dispatching, products, sizes
from surefuse._torch.attention_operators import forward

_PYTORCHS = torch.ops.aten.scaled_dot_product_attention.default
_IN_PARTS = dispatching.pytorchs_parts(_PYTORCHS)


def traced_whole(policy: products.Policy) -> contextlib.AbstractContextManager[None]:
    return dispatching.traced_as(_PYTORCHS, functools.partial(_trace, policy))


def _trace(
    policy: products.Policy,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    def pytorchs(*tensors: Tensor | None) -> Any:
        return _IN_PARTS(*tensors, dropout_p, is_causal, **options)

    tensors = (query, key, value, attn_mask)
    if not is_ours(policy, *tensors):
        return pytorchs(*tensors)
    # This also raises eager's errors. The user's code may depend on the strides.
    with disable_proxy_modes_tracing():
        layout = layout_of(_with_four_axes(pytorchs(*map(_stand_in, tensors))))
    heads = (_with_four_axes(query), _with_four_axes(key), _with_four_axes(value))
    result = attend(*heads, attn_mask, dropout_p, is_causal, options.get("scale"), layout)
    return result if query.ndim == 4 else result.flatten(0, 4 - query.ndim)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    layout: list[int],
) -> Any:
    noise = None
    if dropout > 0:
        uniform = torch.rand(*query.shape[:3], 1, dtype=torch.float64, device=query.device)
        noise = (uniform * 2**32).long().int()
    return forward(query, key, value, mask, noise, dropout, is_causal, scale, 0.0, layout)[0]


def layout_of(x: Tensor) -> list[int]:
    """Its axes from the outermost in memory, with a head's elements last."""
    return [*sorted(range(3), key=lambda axis: -sizes.traced_number(x.stride(axis))), 3]


def is_ours(policy: products.Policy, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    is_trained = torch.is_grad_enabled() and any(each.requires_grad for each in (query, key, value))
    return is_plain(query, key, value, mask) and policy.takes_attention(query, value, is_trained)


def _with_four_axes(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else _with_four_axes(x.unsqueeze(0))


def _stand_in(x: Tensor | None) -> Tensor | None:
    """A view of an updated tensor is made anew at its first use, which the tracer must not miss."""
    if x is None:
        return None
    return torch.empty_strided(
        x.shape, x.stride(), dtype=x.dtype, device=x.device, requires_grad=x.requires_grad
    )


def is_plain(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """In every other case PyTorch's parts serve: those of a subclass, of `torch.func`, or of broadcasting."""
    tensors = [each for each in (query, key, value, mask) if each is not None]
    if dispatching.is_transformed() or not all(map(dispatching.is_ordinary, tensors)):
        return False
    ranks = {each.ndim for each in (query, key, value)}
    if ranks not in ({2}, {3}, {4}) or (mask is not None and mask.ndim > query.ndim):
        return False
    if any(guard_or_false(each.numel() == 0) for each in (query, key, value)):
        return False
    q, k, v = ((1, 1, *each.shape)[-4:] for each in (query, key, value))
    equal = [(q[0], k[0]), (q[1] % k[1], 0), *zip(k[:3], v[:3], strict=True)]
    return all(guard_or_false(a == b) for a, b in equal)
