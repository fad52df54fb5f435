"""Operators that rearrange elements without looking at them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import along, coordinate, padded, spread
from surefuse._torch.rules.registry import Function, Kind, Type, decompose, is_constant, rule, wide
from surefuse._torch.rules.scalars import checked
from surefuse._tracing import Tensor

decompose("channel_shuffle diag_embed pixel_shuffle pixel_unshuffle rot90")


def _view(names: str) -> Callable[[Function], Function]:
    """Registers a view, and the operator that copies it."""
    copies = " ".join(f"{name}_copy" for name in names.split())
    return lambda function: rule(names, Kind.VIEW)(rule(copies)(function))


def _from_start(position: Any, extent: Any) -> Any:
    """A negative position counts from the end. Where the sign is plain, this folds to one of the two."""
    return position + extent * sf.minimum(sf.maximum(-position, 0), 1)


def _first(start: Any, extent: Any) -> Any:
    return 0 if start is None else sf.maximum(_from_start(start, extent), 0)


@_view("view _unsafe_view _reshape_alias squeeze unsqueeze alias detach lift_fresh")
def _reshape(out: Type, x: Tensor, *shape_or_dtype: Any) -> Tensor:
    return sf.bitcast(x, out.dtype) if out.dtype != x.dtype else x.reshape(out.shape)


@_view("expand")
def _expand(out: Type, x: Tensor, shape: Any, implicit: bool = False) -> Tensor:
    return x.expand(out.shape)


@_view("permute")
def _permute(out: Type, x: Tensor, axes: Sequence[int]) -> Tensor:
    return x.permute(axes)


@_view("transpose t")
def _transpose(out: Type, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    return sf.transpose(x, first, second)


@_view("slice")
def _slice(out: Type, x: Tensor, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1) -> Tensor:
    return along(x, axis, _first(start, x.shape[axis]), out.shape[axis], step)


@rule("narrow_copy")
def _narrow(out: Type, x: Tensor, axis: int, start: Any, length: Any) -> Tensor:
    return _slice(out, x, axis, start)


@_view("select")
def _select(out: Type, x: Tensor, axis: int, position: Any) -> Tensor:
    return along(x, axis, _from_start(position, x.shape[axis]), 1)


@_view("unbind")
def _unbind(out: Type, x: Tensor, axis: int = 0) -> list[Tensor]:
    return [along(x, axis, position, 1) for position in range(int(x.shape[axis]))]


@_view("split_with_sizes unsafe_split_with_sizes")
def _split_with_sizes(out: Type, x: Tensor, lengths: Sequence[Any], axis: int = 0) -> list[Tensor]:
    starts = itertools.accumulate(lengths, initial=0)
    return [along(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@_view("split unsafe_split")
def _split(out: Type, x: Tensor, length: Any, axis: int = 0) -> list[Tensor]:
    lengths = [length] * (out.results - 1)
    return _split_with_sizes(out, x, [*lengths, x.shape[axis] - sum(lengths)], axis)


@rule("diagonal diagonal_copy")
def _diagonal(out: Type, x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    pair = [first % x.ndim, second % x.ndim]
    steps = sf.iota(out.shape[-1])
    return x.permute([*(a for a in range(x.ndim) if a not in pair), *pair])[
        ..., steps + sf.maximum(-offset, 0), steps + sf.maximum(offset, 0)
    ]


@rule("cat")
def _cat(out: Type, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return sf.cat([part.astype(out.dtype) for part in parts], axis)


@rule("stack")
def _stack(out: Type, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return sf.stack([part.astype(out.dtype) for part in parts], axis)


@rule("block_diag")
def _block_diag(out: Type, blocks: Sequence[Tensor]) -> Tensor:
    matrices = [block.reshape((1, 1, *block.shape)[-2:]).astype(out.dtype) for block in blocks]
    starts = itertools.accumulate((matrix.shape[1] for matrix in matrices), initial=0)
    return sf.cat(
        [padded(each, 1, start, out.shape[1]) for each, start in zip(matrices, starts, strict=False)]
    )


@rule("flip")
def _flip(out: Type, x: Tensor, axes: Sequence[int]) -> Tensor:
    return sf.flip(x, axes)


@rule("roll")
def _roll(out: Type, x: Tensor, shifts: Sequence[Any], axes: Sequence[int] = ()) -> Tensor:
    x = x if axes else x.flatten()
    for shift, axis in zip(shifts, axes or [0], strict=True):
        extent = x.shape[axis]
        if is_constant(extent, 0):
            continue
        kept = extent - shift % extent
        if axis % x.ndim == x.ndim - 1:  # two runs keep their vectors, where a remainder would scatter them
            x = sf.cat([along(x, axis, kept, extent - kept), along(x, axis, 0, kept)], axis)
        else:
            x = sf.index_select(x, axis, sf.fmod(sf.iota(extent) + kept, extent))
    return x


@rule("repeat")
def _repeat(out: Type, x: Tensor, counts: Sequence[Any]) -> Tensor:
    extents = [*[1] * (len(counts) - x.ndim), *x.shape]
    spaced = x.reshape([each for extent in extents for each in (1, extent)])
    return spaced.expand([each for pair in zip(counts, extents, strict=True) for each in pair])


@rule("constant_pad_nd")
def _pad(out: Type, x: Tensor, widths: Sequence[Any], value: Any = 0) -> Tensor:
    pairs = [list(widths[i : i + 2]) for i in range(0, len(widths), 2)]
    return sf.pad(x, [*[[0, 0]] * (x.ndim - len(pairs)), *reversed(pairs)], checked(value, x.dtype))


def _pads_by_parts(out: Type, axis: int, *widths: Any) -> bool:
    """Whether to pad by concatenation, so that on a CPU the middle is a plain copy instead of a gather."""
    return axis == -1 and out.on_cpu and all(isinstance(each, int) and each >= 0 for each in widths)


@rule("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflection_pad(out: Type, x: Tensor, widths: Sequence[Any]) -> Tensor:
    for axis, before, after in zip(itertools.count(-1, -1), widths[::2], widths[1::2], strict=False):
        last = x.shape[axis] - 1
        if _pads_by_parts(out, axis, before, after):
            left, right = along(x, axis, before, before, -1), along(x, axis, last - 1, after, -1)
            x = sf.cat([left, x, right], axis)
        else:
            x = sf.index_select(x, axis, last - abs(last - abs(sf.iota(out.shape[axis]) - before)))
    return x


@rule("replication_pad1d replication_pad2d replication_pad3d")
def _replication_pad(out: Type, x: Tensor, widths: Sequence[Any]) -> Tensor:
    for axis, before, after in zip(itertools.count(-1, -1), widths[::2], widths[1::2], strict=False):
        last = x.shape[axis] - 1
        if _pads_by_parts(out, axis, before, after):
            left = sf.expand(along(x, axis, 0, 1), [*x.shape[:-1], before])
            right = sf.expand(along(x, axis, last, 1), [*x.shape[:-1], after])
            x = sf.cat([left, x, right], axis)
        else:
            x = sf.index_select(x, axis, sf.clamp(sf.iota(out.shape[axis]) - before, 0, last))
    return x


@rule("reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward")
def _reflection_pad_backward(out: Type, grad: Tensor, x: Tensor, widths: Sequence[Any]) -> Any:
    grad = wide(grad)
    for axis, before, after in zip(itertools.count(-1, -1), widths[::2], widths[1::2], strict=False):
        extent, mirrored = out.shape[axis], sf.flip(grad, axis)
        position = coordinate(x, axis)
        # The padded tensor's element i is x's element i - before; mirrored about either end, it adds there.
        left = padded(mirrored, axis, 1 - extent - after, extent)
        right = padded(mirrored, axis, extent - 1 - after, extent)
        edges = sf.where(position > 0, left, 0) + sf.where(position < extent - 1, right, 0)
        grad = padded(grad, axis, -before, extent) + edges
    return grad


@rule("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def _replication_pad_backward(out: Type, grad: Tensor, x: Tensor, widths: Sequence[Any]) -> Any:
    grad = wide(grad)
    for axis, before, after in zip(itertools.count(-1, -1), widths[::2], widths[1::2], strict=False):
        extent, length = out.shape[axis], grad.shape[axis]
        left, right = (sf.minimum(sf.maximum(width, 0), length) for width in (before, after))
        first = padded(along(grad, axis, 0, left).sum(axis, True), axis, 0, extent)
        last = padded(along(grad, axis, length - right, right).sum(axis, True), axis, extent - 1, extent)
        grad = padded(grad, axis, -before, extent) + first + last
    return grad


@rule("tril")
def _tril(out: Type, x: Tensor, diagonal: Any = 0) -> Tensor:
    return sf.tril(x, diagonal)


@rule("triu")
def _triu(out: Type, x: Tensor, diagonal: Any = 0) -> Tensor:
    return sf.triu(x, diagonal)


@rule("slice_backward")
def _slice_backward(
    out: Type, grad: Tensor, shape: Any, axis: int, start: Any, stop: Any, step: int
) -> Tensor:
    return spread(grad, axis, _first(start, out.shape[axis]), step, out.shape[axis])


@rule("slice_scatter")
def _slice_scatter(
    out: Type, x: Tensor, part: Tensor, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1
) -> Tensor:
    first = _first(start, x.shape[axis])
    offset = coordinate(x, axis) - first
    inside = (offset >= 0) & (offset < part.shape[axis] * step)
    if not is_constant(step, 1):
        inside &= offset % step == 0
    return sf.where(inside, spread(part.astype(x.dtype), axis, first, step, x.shape[axis]), x)


@rule("select_scatter")
def _select_scatter(out: Type, x: Tensor, part: Tensor, axis: int, position: Any) -> Tensor:
    inside = coordinate(x, axis) == _from_start(position, x.shape[axis])
    return sf.where(inside, part.astype(x.dtype).unsqueeze(axis), x)


@rule("select_backward")
def _select_backward(out: Type, grad: Tensor, shape: Any, axis: int, position: Any) -> Tensor:
    return _select_scatter(out, sf.zeros(out.shape, out.dtype), grad, axis, position)


@rule("diagonal_scatter")
def _diagonal_scatter(
    out: Type, x: Tensor, part: Tensor, offset: int = 0, first: int = 0, second: int = 1
) -> Tensor:
    first, second = first % x.ndim, second % x.ndim
    rows = padded(part.astype(x.dtype), -1, sf.maximum(-offset, 0), x.shape[first]).unsqueeze(-1)
    order = [*(axis for axis in range(x.ndim) if axis not in (first, second)), first, second]
    values = rows.permute([order.index(axis) for axis in range(x.ndim)])
    return sf.where(coordinate(x, second) - coordinate(x, first) == offset, values, x)


@rule("diagonal_backward")
def _diagonal_backward(out: Type, grad: Tensor, shape: Any, *place: int) -> Tensor:
    return _diagonal_scatter(out, sf.zeros(out.shape, out.dtype), grad, *place)
