"""Pooling to a given size, whose windows follow from the sizes and so are reduced, not unrolled."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import coordinate
from surefuse._torch.rules.pooling import lowest, place_of_maximum
from surefuse._torch.rules.registry import Type, rule, wide
from surefuse._torch.rules.windows import stacked, total
from surefuse._tracing import Tensor


@dataclass(frozen=True)
class _Runs:
    """Divides `extent` positions into `count` runs, which overlap where one ends within a position.

    With the two swapped, run i is of the windows that hold position i.
    """

    extent: Any
    count: Any

    def start(self, run: Any) -> Any:
        return sf.trunc_divide(run * self.extent, self.count)

    def length(self, run: Any) -> Any:
        return sf.trunc_divide((run + 1) * self.extent + self.count - 1, self.count) - self.start(run)

    def members(self) -> tuple[Any, Any]:
        """A row of positions for each run, and which of them belong to it."""
        longest = (self.extent + self.count - 1) // self.count + sf.minimum(self.extent % self.count, 1)
        run, k = sf.iota(self.count)[:, None], sf.iota(longest)
        return sf.minimum(self.start(run) + k, self.extent - 1), k < self.length(run)


def _windows(x: Tensor, axes: range, shape: Any, fill: Any) -> Any:
    """With a new last axis for each of these, along which the members of its runs lie."""
    for axis in axes:
        positions, belongs = _Runs(x.shape[axis], shape[axis]).members()
        x = stacked(x, axis, positions)
        mask = belongs.reshape([shape[axis], *[1] * (x.ndim - axis - 2), positions.shape[1]])
        x = sf.where(mask, x, fill)
    return x


def _spatial(x: Tensor, count: int) -> range:
    return range(x.ndim - count, x.ndim)


def _areas(x: Tensor, y: Tensor, count: int) -> Any:
    return math.prod(_Runs(x.shape[a], y.shape[a]).length(coordinate(y, a)) for a in _spatial(x, count))


def _indices(x: Tensor, count: int) -> Any:
    plane = x.shape[-count:]
    return sf.iota(math.prod(plane)).reshape([*[1] * (x.ndim - count), *plane])


def _average(count: int, out: Type, x: Tensor, size: Any) -> Any:
    sums = wide(x)
    for axis in _spatial(x, count):  # the outer ones first, whose sums take whole vectors
        sums = _windows(sums, range(axis, axis + 1), out.shape, 0).sum(-1)
    return sums / _areas(x, sums, count)


def _average_backward(count: int, out: Type, grad: Tensor, x: Tensor) -> Any:
    shares = wide(grad) / _areas(x, grad, count)
    for axis in _spatial(x, count):
        terms = _windows(shares, range(axis, axis + 1), out.shape, 0)
        number = terms.shape[-1]
        # Two terms have one sum in any order, so this gives the bits of a reduction.
        is_pair = isinstance(number, int) and number <= 2
        shares = total([terms[..., k] for k in range(number)]) if is_pair else terms.sum(-1)
    return shares + 0.0  # whichever gave -0


def _maximum(count: int, out: Type, x: Tensor, size: Any) -> tuple[Any, Any]:
    axes, reduced = _spatial(x, count), [*range(-count, 0)]
    values = _windows(wide(x), axes, out.shape, lowest(x.dtype))
    indices = _windows(_indices(x, count), axes, out.shape, 0)
    first = indices[(..., *[0] * count)]
    return values.max(reduced), place_of_maximum(values, reduced, indices, math.prod(x.shape[-count:]), first)


def _maximum_backward(count: int, out: Type, grad: Tensor, x: Tensor, indices: Tensor) -> Any:
    axes = _spatial(x, count)
    matches = _windows(indices, axes, out.shape, -1) == _indices(x, count)[(..., *[None] * count)]
    return sf.where(matches, _windows(wide(grad), axes, out.shape, 0), 0).sum([*range(-count, 0)])


for _count in (2, 3):
    rule(f"_adaptive_avg_pool{_count}d")(functools.partial(_average, _count))
    rule(f"_adaptive_avg_pool{_count}d_backward")(functools.partial(_average_backward, _count))
    rule(f"adaptive_max_pool{_count}d")(functools.partial(_maximum, _count))
    rule(f"adaptive_max_pool{_count}d_backward")(functools.partial(_maximum_backward, _count))
