"""Sliding windows along an axis, and the operators that only lay them out or add them up again.

The taps of a small window are unrolled, as views. Those of a wide one lie along a new last axis, which is
reduced, so that the code does not grow with the window.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import along, coordinate, padded, spread
from surefuse._torch.rules.registry import Type, rule, wide
from surefuse._tracing import Tensor

MOST_UNROLLED = 27
# A wide window that overlaps more than this many others shares partial results with them.
_MOST_REPEATS = 4
_VECTOR = 8

Sizes = Sequence[int]
Tap = Any  # its number in the window, or a tensor of all the numbers


class Fold(NamedTuple):
    pair: Callable[[Any, Any], Any]
    reduce: Callable[[Any, int], Any]


SUM, MAX = Fold(operator.add, sf.sum), Fold(sf.maximum, sf.max)


def repeated(x: Tensor, axis: int, times: int) -> Any:
    """Each element several times over. The axis counts from the end."""
    shape = list(x.unsqueeze(axis).shape)
    shape[axis] = times
    return x.unsqueeze(axis).expand(shape).flatten(axis - 1, axis)


def stacked(x: Tensor, axis: int, positions: Any) -> Tensor:
    """Row i of the positions becomes element i of the axis, along a new last axis."""
    axis %= x.ndim
    taken = sf.index_select(x, axis, positions)
    return taken.permute([*(each for each in range(taken.ndim) if each != axis + 1), axis + 1])


@dataclass(frozen=True)
class Axis:
    """Window i holds the positions `i * stride + k * dilation - padding`, for each k below `size`."""

    axis: int  # from the end
    size: int
    stride: int
    padding: int = 0
    dilation: int = 1

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def overlap(self) -> int:
        """The most windows that reach over one position."""
        return (self.reach - 1) // self.stride + 1

    def count(self, extent: Any) -> Any:
        """How many whole windows there are."""
        return (extent + 2 * self.padding - self.reach) // self.stride + 1

    def tap(self, x: Tensor, k: Tap, windows: Any, fill: Any) -> Tensor:
        """Element k of each window."""
        last = (windows - 1) * self.stride
        if isinstance(k, int):
            moved = padded(x, self.axis, self.padding - k * self.dilation, last + 1, fill)
            return along(moved, self.axis, 0, windows, self.stride)
        whole = padded(x, self.axis, self.padding, last + self.reach, fill)
        return stacked(whole, self.axis, sf.iota(windows)[:, None] * self.stride + k * self.dilation)

    def fold(self, x: Tensor, windows: Any, fill: Any, how: Fold) -> Any:
        """Each window's sum or maximum. Wide ones that overlap much share the results of shorter runs."""
        if self.size <= MOST_UNROLLED:
            return functools.reduce(how.pair, [self.tap(x, k, windows, fill) for k in range(self.size)])
        if self.stride > 1 and (self.dilation > 1 or self.overlap <= _MOST_REPEATS):
            return how.reduce(self.tap(x, sf.iota(self.size), windows, fill), -1)
        starts = _VECTOR if self.overlap >= 2 * _VECTOR else 1  # from one run of a window to its next
        length = starts * self.stride
        count, rest = divmod(self.size, length)
        outer = Axis(self.axis, count, 1, dilation=starts * self.dilation)
        needed = (windows + outer.reach + _VECTOR - 2) // _VECTOR * _VECTOR
        result = outer.fold(replace(self, size=length).fold(x, needed, fill, how), windows, fill, how)
        tail = replace(self, size=rest, padding=self.padding - count * length * self.dilation)
        return how.pair(result, tail.fold(x, windows, fill, how)) if rest else result

    def covering(self, y: Tensor, j: Tap, extent: Any) -> Tensor:
        """For each position, the value of the jth window before the last that starts by it, or else zero."""
        if isinstance(j, int):
            return padded(
                repeated(y, self.axis, self.stride), self.axis, j * self.stride - self.padding, extent
            )
        whole, windows = self._earlier_windows(y, self.axis, j, extent)
        return stacked(whole, self.axis, windows)

    def distance(self, j: Tap, extent: Any) -> Any:
        """How far each position is from the start of that window."""
        phase = sf.fmod(sf.iota(extent) + self.padding, self.stride).astype("i32")
        following = -1 - self.axis + (0 if isinstance(j, int) else 1)
        return phase.reshape([extent, *[1] * following]) + sf.cast(j, "i32") * self.stride

    def overlap_add(self, windows: Tensor, extent: Any) -> Any:
        """Adds the elements of each window, which lie along the last axis, to their positions."""
        length = self.overlap * self.stride
        rows = spread(windows, -1, 0, self.dilation, length)
        axis = self.axis - 1
        order = [*range(rows.ndim - 1)]
        order.insert(rows.ndim + self.axis, rows.ndim - 1)
        rows = rows.permute(order)
        if self.overlap > MOST_UNROLLED:
            j = sf.iota(self.overlap)
            whole, earlier = self._earlier_windows(rows, axis, j, extent)
            places = sf.fmod(sf.iota(extent) + self.padding, self.stride)[:, None] + j * self.stride
            return stacked(whole.flatten(axis, self.axis), self.axis, earlier * length + places).sum(-1)
        runs = (along(rows, self.axis, j * self.stride, self.stride) for j in range(self.overlap))
        return total(
            [
                padded(run.flatten(axis, self.axis), self.axis, j * self.stride - self.padding, extent)
                for j, run in enumerate(runs)
            ]
        )

    def _earlier_windows(self, y: Tensor, axis: int, j: Tensor, extent: Any) -> tuple[Tensor, Any]:
        """The windows between enough zeros, and where among those each position finds its own."""
        before = self.overlap - 1
        whole = padded(y, axis, before, (extent - 1 + self.padding) // self.stride + self.overlap)
        return whole, sf.trunc_divide(sf.iota(extent) + self.padding, self.stride)[:, None] + before - j

    def starts(self, y: Tensor) -> Any:
        return coordinate(y, self.axis) * self.stride - self.padding


def axes_of(count: int, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)) -> list[Axis]:
    columns = [list(each) * (count // len(each)) for each in (size, stride or size, padding, dilation)]
    return [Axis(*row) for row in zip(range(-count, 0), *columns, strict=True)]


@dataclass(frozen=True)
class Pass:
    """Axes whose windows are taken together."""

    axes: Sequence[Axis]
    counts: Sequence[int]

    @property
    def is_wide(self) -> bool:
        return math.prod(self.counts) > MOST_UNROLLED

    def __iter__(self) -> Iterator[list[tuple[Axis, Tap]]]:
        numbers = [[sf.iota(count)] if self.is_wide else range(count) for count in self.counts]
        return (list(zip(self.axes, taps, strict=True)) for taps in itertools.product(*numbers))

    def fold(self, terms: Sequence[Any], how: Fold) -> Any:
        return how.reduce(terms[0], -1) if self.is_wide else functools.reduce(how.pair, terms)

    def sum_where(self, terms: Sequence[tuple[Any, Any]]) -> Any:
        """Of those whose condition holds. A GPU skips an addition for nothing, but not a choice of zero."""
        result = sf.where(*terms[0], 0)
        for holds, term in terms[1:]:
            result = sf.where(holds, result + term, result)
        return self.fold([result], SUM)


def passes(axes: Sequence[Axis], count: Callable[[Axis], int]) -> list[Pass]:
    """One for a small window. A large one is separable, and then costs the sum of its sides."""
    whole = Pass(axes, [count(each) for each in axes])
    return [Pass([each], [count(each)]) for each in axes] if whole.is_wide else [whole]


def total(terms: Sequence[Any]) -> Any:
    return functools.reduce(operator.add, terms)


@rule("unfold unfold_copy")
def _unfold(out: Type, x: Tensor, axis: int, length: int, step: int) -> Tensor:
    if x.ndim == 0:
        return x
    return stacked(x, axis, sf.iota(out.shape[axis % x.ndim])[:, None] * step + sf.iota(length))


@rule("unfold_backward")
def _unfold_backward(out: Type, grad: Tensor, shape: Any, axis: int, length: int, step: int) -> Any:
    if not out.shape:
        return grad.sum()
    if length == 0:
        return None
    return Axis(axis % len(out.shape) - len(out.shape), length, step).overlap_add(wide(grad), out.shape[axis])


@rule("im2col")
def _im2col(out: Type, x: Tensor, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Tensor:
    first = x.ndim - 2
    for each in axes_of(2, size, stride, padding, dilation):
        moved = replace(each, axis=-2)  # each new axis goes last
        x = moved.tap(x, sf.iota(each.size), each.count(x.shape[-2]), 0)
    return x.permute([*range(first), -2, -1, first, first + 1]).reshape(out.shape)


@rule("col2im")
def _col2im(
    out: Type, x: Tensor, shape: Any, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Any:
    rows, columns = axes = axes_of(2, size, stride, padding, dilation)
    counts = [each.count(out.shape[each.axis]) for each in axes]
    batch = out.shape[:-2]
    first = len(batch)
    windows = wide(x).reshape([*batch, rows.size, columns.size, *counts])
    by_row = columns.overlap_add(windows.permute([*range(first + 1), -2, -1, first + 1]), out.shape[-1])
    return rows.overlap_add(by_row.permute([*range(first), -2, -1, first]), out.shape[-2])
