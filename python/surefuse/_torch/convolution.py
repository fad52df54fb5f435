"""cuDNN takes no bias, so PyTorch adds it in a kernel of its own. Here it and its gradient join ours."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def forward(x: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Any:
    if bias is None or not x.is_cuda or x.ndim != weight.ndim:
        return NotImplemented
    return aten.convolution(x, weight, None, *geometry) + bias.view(-1, *[1] * (x.ndim - 2))


def backward(grad: Tensor, x: Tensor, weight: Tensor, bias_shape: Any, *rest: Any) -> Any:
    geometry, wanted = rest[:-1], rest[-1]
    if not wanted[2] or not grad.is_cuda:
        return NotImplemented
    others: Sequence[Any] = (None, None)
    if wanted[0] or wanted[1]:
        others = aten.convolution_backward(grad, x, weight, bias_shape, *geometry, [*wanted[:2], False])
    return others[0], others[1], grad.sum([0, *range(2, grad.ndim)])
