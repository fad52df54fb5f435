"""Attention and its gradient as operators. Their bodies run only where a graph is left to PyTorch."""

from typing import Any

import torch
from torch import Tensor

# Odd, and as i32: the golden ratio's fraction, and the multipliers of MurmurHash3's last step.
_STEP, _MIXERS = -0x61C88647, (-0x7A143595, -0x3D4D51CB)


def kept(noise: Any, positions: Any, dropout: float) -> Any:
    """Hashes a query's random i32 with a key's position. Philox would cost more than the rest of a score."""
    bits = noise + positions * _STEP
    for mixer in _MIXERS:
        bits = (bits ^ ((bits >> 16) & 0xFFFF)) * mixer
    return bits > min(round(dropout * 2**32), 2**32 - 1) - 2**31


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _for_each_head(x: Tensor, query: Tensor) -> Tensor:
    return _wide(x).repeat_interleave(query.shape[1] // x.shape[1], 1)


def _scale(query: Tensor, scale: float | None) -> Any:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _products(query: Tensor, key: Tensor, scale: float | None, cap: float) -> Tensor:
    products: Tensor = _wide(query) @ _for_each_head(key, query).mT * _scale(query, scale)
    return products.tanh() if cap else products


def _scores(products: Tensor, mask: Tensor | None, is_causal: bool, cap: float) -> Tensor:
    scores = products * (cap or 1)
    if mask is not None:
        scores = scores + mask if mask.is_floating_point() else scores.where(mask, -torch.inf)
    if not is_causal:
        return scores
    return scores.where(
        torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril(), -torch.inf
    )


def _factors(noise: Tensor | None, key: Tensor, dropout: float) -> Any:
    if noise is None:
        return 1
    positions = torch.arange(key.shape[2], dtype=torch.int32, device=key.device)
    return kept(noise, positions, dropout) / (1 - dropout if dropout < 1 else 1)


def _weights(scores: Tensor, log_sum: Tensor) -> Tensor:
    return (scores - log_sum).exp().where(scores != -torch.inf, 0)


@torch.library.custom_op("surefuse::attention", mutates_args=())  # type: ignore[untyped-decorator]
def forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    noise: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    cap: float,
    layout: list[int],
) -> tuple[Tensor, Tensor]:
    """Also gives the log of each query's sum of exponentials. `noise` has an i32 for each query.

    Unless `cap` is zero, a scaled score x becomes `cap * tanh(x)`.
    """
    result, log_sum = _allocate_forward(query, key, value, layout)
    scores = _scores(_products(query, key, scale, cap), mask, is_causal, cap)
    log_sum.copy_(scores.logsumexp(-1, keepdim=True))
    weights = _weights(scores, log_sum) * _factors(noise, key, dropout)
    return result.copy_(weights @ _for_each_head(value, query)), log_sum


@forward.register_fake  # type: ignore[untyped-decorator]
def _allocate_forward(query: Tensor, key: Tensor, value: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    rows = query.shape[:3]
    result = torch.empty_permuted((*rows, value.shape[3]), rest[-1], dtype=query.dtype, device=query.device)
    return result, query.new_empty((*rows, 1), dtype=torch.promote_types(query.dtype, torch.float32))


@torch.library.custom_op("surefuse::attention_backward", mutates_args=())  # type: ignore[untyped-decorator]
def _backward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    noise: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    cap: float,
    grad: Tensor,
    log_sum: Tensor,
    delta: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of the queries, the keys, the values and the scores. `delta` is `grad` dot the result."""
    results: tuple[Tensor, Tensor, Tensor, Tensor] = _allocate_backward(query, key, value, log_sum, delta)
    products = _products(query, key, scale, cap)
    weights = _weights(_scores(products, mask, is_causal, cap), log_sum)
    factors = _factors(noise, key, dropout)
    results[3].copy_(weights * (_wide(grad) @ _for_each_head(value, query).mT * factors - delta))
    of_products = results[3] * _scale(query, scale) * (cap * (1 - products**2) if cap else 1)
    results[0].copy_(of_products @ _for_each_head(key, query))
    for result, left, right in ((results[1], of_products, query), (results[2], weights * factors, grad)):
        result.copy_((left.mT @ _wide(right)).unflatten(1, (key.shape[1], -1)).sum(2))
    return results


@_backward.register_fake  # type: ignore[untyped-decorator]
def _allocate_backward(
    query: Tensor, key: Tensor, value: Tensor, *rest: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    of_scores = rest[-1].new_empty((*query.shape[:3], key.shape[2]))
    return torch.empty_like(query), torch.empty_like(key), torch.empty_like(value), of_scores


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:5], *output)
    ctx.options = inputs[5:9]


def _differentiate(ctx: Any, grad: Tensor, of_log_sum: Tensor) -> tuple[Tensor | None, ...]:
    *tensors, result, log_sum = ctx.saved_tensors
    delta = (_wide(grad) * _wide(result)).sum(-1, keepdim=True) - of_log_sum
    *gradients, of_scores = _backward(*tensors, *ctx.options, grad, log_sum, delta)
    mask = tensors[3]
    of_mask = of_scores.sum_to_size(mask.shape).to(mask.dtype) if ctx.needs_input_grad[3] else None
    return *gradients, of_mask, *[None] * 6


forward.register_autograd(_differentiate, setup_context=_save)
