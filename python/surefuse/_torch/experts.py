"""Grouped products outside bf16, which PyTorch cannot trace.

There `transformers` has a custom operator that loops over the experts, and in some releases a gradient that
cannot be traced either. These operators take its place.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

TRANSFORMERS_OPERATOR = "transformers.grouped_mm_fallback"


def grouped_mm(input: Tensor, weight: Tensor, offs: Tensor) -> Tensor:
    result: Tensor = _forward(input, weight, offs)
    return result


def _groups(ends: Tensor) -> Iterator[slice]:
    return itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))


@torch.library.custom_op("surefuse::grouped_mm", mutates_args=())  # type: ignore[untyped-decorator]
def _forward(x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    """The body runs only where a graph is left to PyTorch."""
    result = _allocate_forward(x, weights, ends).zero_()
    for matrix, rows in zip(weights, _groups(ends), strict=True):
        torch.mm(x[rows], matrix, out=result[rows])
    return result


def _allocate_forward(x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
    return x.new_empty(x.shape[0], weights.shape[2])


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "surefuse::grouped_mm_weight_gradient", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)
def _weight_gradient(x: Tensor, grad: Tensor, ends: Tensor) -> Tensor:
    result = _allocate_weight_gradient(x, grad, ends)
    for matrix, rows in zip(result, _groups(ends), strict=True):
        torch.mm(x[rows].T, grad[rows], out=matrix)
    return result


def _allocate_weight_gradient(x: Tensor, grad: Tensor, ends: Tensor) -> Tensor:
    return x.new_empty(ends.shape[0], x.shape[1], grad.shape[1])


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
    x, weights, ends = ctx.saved_tensors
    return _forward(grad, weights.mT, ends), _weight_gradient(x, grad, ends), None


_forward.register_fake(_allocate_forward)
_weight_gradient.register_fake(_allocate_weight_gradient)
_forward.register_autograd(
    _differentiate, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
)
