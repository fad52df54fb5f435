"""`as_strided_scatter`, which AOTAutograd writes for a mutation of inputs that share memory.

It counts in positions of memory, which no rule can see, so it is taken apart while strides are known.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false


def as_gather(
    x: Tensor, source: Tensor, shape: Sequence[Any], strides: Sequence[Any], offset: Any = None
) -> Any:
    """Each element of `x` works out which element of the source, if any, lands on it."""
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    in_memory_order = x.permute(order)
    fills_its_memory = guard_or_false(x.untyped_storage().nbytes() == x.numel() * x.itemsize)
    if not fills_its_memory or not in_memory_order.is_contiguous() or source.numel() == 0:
        return NotImplemented
    axes = sorted((axis for axis, extent in enumerate(shape) if extent != 1), key=lambda axis: strides[axis])
    reach = 0
    for axis in axes:
        if strides[axis] <= reach:  # several elements may land on one
            return NotImplemented
        reach += strides[axis] * (shape[axis] - 1)

    rest = torch.arange(x.numel(), device=x.device).view(in_memory_order.shape) - (offset or 0)
    inside = rest >= 0
    indices: list[Any] = [0] * source.ndim
    for axis in reversed(axes):
        index, rest = rest // strides[axis], rest % strides[axis]
        inside = inside & (index < shape[axis])
        indices[axis] = index.clamp(0, shape[axis] - 1)
    result = torch.where(inside & (rest == 0), source[tuple(indices)].to(x.dtype), in_memory_order)
    return result.permute([order.index(axis) for axis in range(x.ndim)])
