"""Max and average pooling, and their gradients.

The place of a maximum is an offset into its window, row by row, which takes a byte where an index takes 8.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Type, is_float, rule, wide
from surefuse._torch.rules.scalars import limits
from surefuse._torch.rules.windows import MAX, SUM, Axis, Fold, Pass, Sizes, Tap, axes_of, passes, total
from surefuse._tracing import Tensor

BYTE_OFFSETS = 256

Taps = Sequence[tuple[Axis, Tap]]


def _by_size(axes: Sequence[Axis]) -> list[Pass]:
    return passes(axes, lambda each: each.size)[::-1]


def _by_overlap(axes: Sequence[Axis]) -> list[Pass]:
    return passes(axes, lambda each: each.overlap)


def _tap(x: Tensor, taps: Taps, out: Type, fill: Any) -> Any:
    for each, k in taps:
        x = each.tap(x, k, out.shape[each.axis], fill)
    return x


def _fold(x: Tensor, step: Pass, out: Type, fill: Any, how: Fold) -> Any:
    if step.is_wide:
        return step.axes[0].fold(x, out.shape[step.axes[0].axis], fill, how)
    return step.fold([_tap(x, taps, out, fill) for taps in step], how)


def _covering(y: Tensor, taps: Taps, out: Type) -> Any:
    for each, j in taps:
        y = each.covering(y, j, out.shape[each.axis])
    return y


def _is_reached(taps: Taps, out: Type) -> Any:
    """Whether that window is long enough to reach over the position."""
    tests = (each.distance(j, out.shape[each.axis]) < each.reach for each, j in taps)
    return functools.reduce(sf.logical_and, tests)


def _units(axes: Sequence[Axis]) -> dict[Axis, int]:
    """What a step along each axis adds to an offset."""
    return {each: math.prod(later.reach for later in axes[i + 1 :]) for i, each in enumerate(axes)}


def lowest(dtype: str) -> Any:
    return -math.inf if is_float(dtype) else limits(dtype)[0]


def place_of_maximum(values: Any, axes: Any, places: Any, count: Any, default: Any) -> Any:
    """The last NaN's place, or else the first maximum's, or the default if all are lowest."""
    is_best = (values == values.max(axes, True)) & (values > lowest(values.dtype))
    score = sf.where(sf.isnan(values), count + places, sf.where(is_best, count - 1 - places, -1)).max(axes)
    return sf.where(score < 0, default, sf.where(score >= count, score - count, count - 1 - score))


def _comparable(out: Type, x: Tensor) -> Any:
    """A GPU takes the maxima of two 16-bit floats at once."""
    return wide(x) if out.on_cpu else x


def maxima(out: Type, x: Tensor, axes: Sequence[Axis]) -> Any:
    x = _comparable(out, x)
    for step in _by_size(axes):
        x = _fold(x, step, out, lowest(x.dtype), MAX)
    return x


def _narrow(offsets: Any, count: int) -> Any:
    """One pass stores them for the next."""
    return offsets.astype("u8") if count <= BYTE_OFFSETS else offsets


def offsets_of_maxima(out: Type, x: Tensor, axes: Sequence[Axis]) -> Any:
    """The first of equal elements wins, and the last NaN."""
    units, least = _units(axes), lowest(x.dtype)
    x = _comparable(out, x)
    offset: Any = None
    first_inside: Any = 0
    for step in _by_size(axes):
        values = [_tap(x, taps, out, least) for taps in step]
        places = [
            total([sf.cast(k, "i32") * (each.dilation * units[each]) for each, k in taps]) for taps in step
        ]
        if offset is not None:
            earlier = (_tap(offset.expand(x.shape), taps, out, 0).astype("i32") for taps in step)
            places = [place + rest for place, rest in zip(places, earlier, strict=True)]
        x = _fold(x, step, out, least, MAX)
        for each in step.axes:
            skipped = sf.trunc_divide(sf.maximum(-each.starts(x), 0) + each.dilation - 1, each.dilation)
            first_inside = first_inside + skipped.astype("i32") * (each.dilation * units[each])
        count = step.axes[0].reach * units[step.axes[0]]
        if step.is_wide:
            offset = place_of_maximum(wide(values[0]), -1, places[0], count, first_inside)
        else:
            best, offset = wide(sf.cast(least, x.dtype)), first_inside
            for value, place in zip(map(wide, values), places, strict=True):
                wins = (value > best) | sf.isnan(value)
                best, offset = sf.where(wins, value, best), sf.where(wins, place, offset)
        offset = _narrow(offset, count)
    return offset


def to_maxima(out: Type, grad: Any, offsets: Any, axes: Sequence[Axis]) -> Any:
    """The gradient. It is separable too: windows that chose one row, over one run of columns, chose alike."""
    units, grad = _units(axes), wide(grad)
    for step in _by_overlap(axes):
        unit, terms, rests = units[step.axes[-1]], [], []
        for taps in step:
            chosen = _covering(offsets, taps, out).astype("i32")
            own = total([each.distance(j, out.shape[each.axis]) * (units[each] // unit) for each, j in taps])
            # One test for each position, in place of one for each element.
            own = sf.where(_is_reached(taps, out), own, -1)
            rest = chosen - own * unit
            matches = chosen == own if unit == 1 else (rest >= 0) & (rest < unit)
            terms.append((matches, _covering(grad, taps, out)))
            rests.append(sf.where(matches, rest, 0))
        grad, offsets = step.sum_where(terms), _narrow(step.fold(rests, MAX), unit)
    return grad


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
    axes = axes_of(count, size, stride, padding, dilation)
    values, offsets = maxima(out, x, axes), offsets_of_maxima(out, x, axes).astype("i32")
    index: Any = 0
    for each, unit in _units(axes).items():
        distance = sf.fmod(sf.trunc_divide(offsets, unit), each.reach).astype("i64")
        index = index * x.shape[each.axis] + each.starts(values) + distance
    return values, index


def _max_pool_backward(count: int, out: Type, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    *window, _, index = rest
    axes = axes_of(count, *window)
    offsets: Any = 0
    for each, unit in reversed(_units(axes).items()):
        extent = out.shape[each.axis]
        offsets = offsets + (sf.fmod(index, extent) - each.starts(grad)).astype("i32") * unit
        index = sf.trunc_divide(index, extent)
    return to_maxima(out, grad, offsets, axes)


def _divisors(
    x: Tensor, y: Tensor, axes: list[Axis], ceil_mode: bool, counts_padding: bool, override: int | None
) -> Any:
    def elements(each: Axis) -> Any:
        if not ceil_mode and (counts_padding or each.padding == 0):
            return each.size
        start, margin = each.starts(y), each.padding if counts_padding else 0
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
    axes = axes_of(count, size, stride, padding)
    sums = wide(x)
    for step in reversed(_by_size(axes)):  # the outer axes first, whose taps are whole vectors
        sums = _fold(sums, step, out, 0, SUM)
    divisors = _divisors(x, sums, axes, ceil_mode, counts_padding, override)
    return sums / divisors if is_float(x.dtype) else sf.trunc_divide(sums, divisors)


def _avg_pool_backward(count: int, out: Type, grad: Tensor, x: Tensor, *rest: Any) -> Any:
    axes, shares = axes_of(count, *rest[:-3]), wide(grad)
    # Each share is computed again for every position in its window, where a division would be costly.
    shares = shares * sf.fence(1 / sf.cast(_divisors(x, grad, axes, *rest[-3:]), shares.dtype))
    for step in _by_overlap(axes):
        if step.is_wide:
            shares = _moving_shares(shares, step.axes[0], out)
        else:
            shares = step.sum_where([(_is_reached(taps, out), _covering(shares, taps, out)) for taps in step])
    return shares


def _moving_shares(shares: Any, each: Axis, out: Type) -> Any:
    """Of the windows that may reach over a position, all but the earliest always do."""
    extent, later = out.shape[each.axis], each.overlap - 1
    starts = (extent - 1 + each.padding) // each.stride + 1
    sums = each.covering(Axis(each.axis, later, 1, later - 1).fold(shares, starts, 0, SUM), 0, extent)
    earliest = [(each, later)]
    return sf.where(_is_reached(earliest, out), sums + _covering(shares, earliest, out), sums)


for _count in (2, 3):
    rule(f"max_pool{_count}d_with_indices")(functools.partial(_max_pool, _count))
    rule(f"max_pool{_count}d_with_indices_backward")(functools.partial(_max_pool_backward, _count))
    rule(f"avg_pool{_count}d")(functools.partial(_avg_pool, _count))
    rule(f"avg_pool{_count}d_backward")(functools.partial(_avg_pool_backward, _count))
