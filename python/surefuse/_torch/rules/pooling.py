"""Pooling over small windows, which are unrolled, and its gradients."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import along, coordinate, padded
from surefuse._torch.rules.registry import Type, Unsupported, is_float, rule, wide
from surefuse._tracing import Tensor

_LARGEST_WINDOW = 27

Sizes = Sequence[int]


@dataclass(frozen=True)
class _Axis:
    """Window i holds the positions `i * stride + k * dilation - padding`, for each k below `size`."""

    axis: int  # from the end
    size: int
    stride: int
    padding: int
    dilation: int

    def taps(self, x: Tensor, k: int, windows: Any, fill: Any) -> Tensor:
        """Element k of each window."""
        moved = padded(x, self.axis, self.padding - k * self.dilation, (windows - 1) * self.stride + 1, fill)
        return along(moved, self.axis, 0, windows, self.stride)

    def covering(self, y: Tensor, j: int, extent: Any, fill: Any) -> Tensor:
        """For each position, the value of the jth window before the last one that starts by it."""
        shape = list(y.unsqueeze(self.axis).shape)
        shape[self.axis] = self.stride
        repeated = y.unsqueeze(self.axis).expand(shape).flatten(self.axis - 1, self.axis)
        return padded(repeated, self.axis, j * self.stride - self.padding, extent, fill)

    @property
    def overlap(self) -> int:
        return (self.size - 1) * self.dilation // self.stride + 1


def _axes(count: int, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)) -> list[_Axis]:
    columns = [list(each) * (count // len(each)) for each in (size, stride or size, padding, dilation)]
    axes = [_Axis(*row) for row in zip(range(-count, 0), *columns, strict=True)]
    if math.prod(max(each.size, each.overlap) for each in axes) > _LARGEST_WINDOW:
        raise Unsupported(f"its window has more than {_LARGEST_WINDOW} elements")
    return axes


def _taps(x: Tensor, axes: list[_Axis], out: Type, fill: Any) -> Iterator[Any]:
    for offsets in itertools.product(*(range(each.size) for each in axes)):
        value = x
        for each, k in zip(axes, offsets, strict=True):
            value = each.taps(value, k, out.shape[each.axis], fill)
        yield value


def _coverings(y: Tensor, axes: list[_Axis], out: Type, fill: Any) -> Iterator[tuple[Any, Any]]:
    """With each, whether that window is long enough to hold the position."""
    for offsets in itertools.product(*(range(each.overlap) for each in axes)):
        value, holds = y, True
        for each, j in zip(axes, offsets, strict=True):
            value = each.covering(value, j, out.shape[each.axis], fill)
            distance = sf.fmod(coordinate(value, each.axis) + each.padding, each.stride) + j * each.stride
            holds = (distance <= (each.size - 1) * each.dilation) & holds
        yield value, holds


def _positions(x: Tensor, count: int) -> Tensor:
    return sf.iota(math.prod(x.shape[-count:])).reshape(x.shape[-count:])


def _max_pool(
    count: int,
    out: Type,
    x: Tensor,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> tuple[Any, Any]:
    """The first of equal elements wins, and the last NaN."""
    axes = _axes(count, size, stride, padding, dilation)
    values = _taps(wide(x), axes, out, -math.inf if is_float(x.dtype) else 0)
    indices = _taps(_positions(x, count), axes, out, -1)
    best, best_index = next(values), next(indices)
    for value, index in zip(values, indices, strict=True):
        wins = (index >= 0) & ((best_index < 0) | (value > best) | sf.isnan(value))
        best, best_index = sf.where(wins, value, best), sf.where(wins, index, best_index)
    return best, best_index.expand(out.shape)


def _max_pool_backward(count: int, out: Type, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    *window, _, indices = rest
    axes = _axes(count, *window)
    pairs = zip(_coverings(wide(grad), axes, out, 0), _coverings(indices, axes, out, -1), strict=True)
    return sum(sf.where(index == _positions(x, count), value, 0) for (value, _), (index, _) in pairs)


def _divisors(x: Tensor, y: Tensor, axes: list[_Axis], counts_padding: bool, override: int | None) -> Any:
    def elements(each: _Axis) -> Any:
        start = coordinate(y, each.axis) * each.stride - each.padding
        margin = each.padding if counts_padding else 0
        return sf.minimum(start + each.size, x.shape[each.axis] + margin) - sf.maximum(start, -margin)

    return override or math.prod(map(elements, axes))


def _avg_pool(
    count: int,
    out: Type,
    x: Tensor,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    override: int | None = None,
) -> Any:
    axes = _axes(count, size, stride, padding)
    total: Any = sum(_taps(wide(x), axes, out, 0))
    divisors = _divisors(x, total, axes, counts_padding, override)
    return total / divisors if is_float(x.dtype) else sf.trunc_divide(total, divisors)


def _avg_pool_backward(count: int, out: Type, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    *window, _, counts_padding, override = rest
    axes = _axes(count, *window)
    shares = wide(grad) / _divisors(x, grad, axes, counts_padding, override)
    return sum(sf.where(holds, value, 0) for value, holds in _coverings(shares, axes, out, 0))


for _count in (2, 3):
    rule(f"max_pool{_count}d_with_indices")(functools.partial(_max_pool, _count))
    rule(f"max_pool{_count}d_with_indices_backward")(functools.partial(_max_pool_backward, _count))
    rule(f"avg_pool{_count}d")(functools.partial(_avg_pool, _count))
    rule(f"avg_pool{_count}d_backward")(functools.partial(_avg_pool_backward, _count))
