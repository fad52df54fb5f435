"""`embedding_bag` as a gather and a scatter, whose gradients are a scatter and a gather."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from surefuse._torch.index_checks import checked


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    """Dynamo has run PyTorch's function on these arguments, and so has checked them."""
    is_swapped = input.is_floating_point()  # the order of the arguments in old releases
    if max_norm is not None or scale_grad_by_freq or sparse or is_swapped or input.numel() == 0:
        options = (max_norm, norm_type, scale_grad_by_freq, mode, sparse, per_sample_weights)
        return functional.embedding_bag(input, weight, offsets, *options, include_last_offset, padding_idx)
    bags = _Bags(input, offsets)
    table = weight.to(torch.promote_types(weight.dtype, torch.float32))
    is_used = (input != (-1 if padding_idx is None else padding_idx % weight.shape[0]))[..., None]
    rows = functional.embedding(input, table)
    if mode == "max":
        result = _first_greatest(bags, rows.detach().where(is_used, -torch.inf), is_used, input, table)
    else:
        rows = rows if per_sample_weights is None else rows * per_sample_weights[..., None]
        result = bags.reduce(rows if padding_idx is None else rows.where(is_used, 0), "sum", 0)
    if mode == "mean":
        counts = bags.lengths() if padding_idx is None else bags.reduce(is_used.int(), "sum", 0)
        result = result / counts.clamp(min=1)
    return (result[:-1] if include_last_offset and offsets is not None else result).to(weight.dtype)


class _Bags:
    """Either the rows of a matrix of indices, or the runs of a list that start at the offsets."""

    def __init__(self, indices: Tensor, offsets: Tensor | None) -> None:
        self._length, self._offsets, self._numbers = indices.shape[-1], offsets, None
        self._device = indices.device
        if offsets is not None:
            self._count = offsets.shape[0]
            if offsets.is_cpu:  # there eager raises unless the first is 0
                offsets = offsets + checked(offsets[:1], 1)
            each = torch.arange(self._count, device=offsets.device, dtype=torch.int32)
            starts = each.new_zeros(indices.shape[0] + 1).scatter_reduce(0, offsets.long(), each, "amax")
            # A running maximum is known to ascend, which spares the scatter its sort.
            self._numbers = starts[:-1].long().cummax(0).values

    def lengths(self) -> Tensor:
        if self._offsets is None:
            return torch.full([], self._length, device=self._device)
        return (functional.pad(self._offsets[1:], [0, 1], value=self._length) - self._offsets)[:, None]

    def reduce(self, rows: Tensor, name: str, identity: Any) -> Tensor:
        if self._numbers is None:
            return getattr(rows, name)(1)
        start = rows.new_full([self._count, rows.shape[1]], identity)
        index = self._numbers[:, None].expand_as(rows)
        return (
            start.scatter_add(0, index, rows) if name == "sum" else start.scatter_reduce(0, index, rows, name)
        )

    def spread(self, results: Tensor) -> Tensor:
        return results[:, None] if self._numbers is None else results.index_select(0, self._numbers)


def _first_greatest(bags: _Bags, rows: Tensor, is_used: Tensor, indices: Tensor, table: Tensor) -> Tensor:
    """Of equals only the first gets a gradient, and a NaN wins only if it leads. An empty bag gives zeros."""
    count = indices.numel()
    positions = torch.arange(count, device=rows.device).view(is_used.shape)
    leads = positions == bags.spread(bags.reduce(positions.where(is_used, count), "amin", count))
    peaks = bags.spread(bags.reduce(rows.where(~rows.isnan(), -torch.inf), "amax", -torch.inf))
    is_greatest = is_used & ((rows == peaks) | (leads & rows.isnan()))
    first = bags.reduce(positions.where(is_greatest, count), "amin", count)
    return table.gather(0, indices.flatten()[first.clamp(max=count - 1)].long()).where(first < count, 0)
