"""Gathers, and the views that other rules are written with."""

from collections.abc import Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Type, Unsupported, decompose, is_constant, rule
from surefuse._tracing import Tensor

decompose("_unsafe_masked_index")


def coordinate(x: Tensor, axis: int) -> Any:
    """Each element's position along an axis, in a shape that broadcasts to that of `x`."""
    return sf.iota(x.shape[axis]).reshape([x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim)])


def along(x: Tensor, axis: int, start: Any, count: Any, step: int = 1) -> Tensor:
    starts, steps, shape = [0] * x.ndim, [1] * x.ndim, list(x.shape)
    starts[axis], steps[axis], shape[axis] = start, step, count
    return sf.slice(x, starts, steps, shape)


def padded(x: Tensor, axis: int, before: Any, extent: Any, value: Any = 0) -> Tensor:
    """Moved by `before` along an axis, which is then filled up or cut to `extent`."""
    widths: list[list[Any]] = [[0, 0] for _ in x.shape]
    widths[axis] = [before, extent - before - x.shape[axis]]
    return sf.pad(x, widths, value)


def spread(part: Tensor, axis: int, start: Any, step: int, extent: Any) -> Tensor:
    """Zeros, with the part at every `step`th position from `start`."""
    axis %= part.ndim
    if not is_constant(step, 1):
        part = padded(part.unsqueeze(axis + 1), axis + 1, 0, step).flatten(axis, axis + 1)
    return padded(part, axis, start, extent)


def with_an_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x[None]


def wrapped(index: Tensor, extent: Any) -> Tensor:
    return sf.where(index < 0, index + extent, index)


@rule("embedding")
def _embedding(out: Type, table: Tensor, index: Tensor, *gradient_options: Any) -> Tensor:
    return sf.index_select(table, 0, index)


@rule("index_select")
def _index_select(out: Type, x: Tensor, axis: int, index: Tensor) -> Tensor:
    return sf.index_select(with_an_axis(x), axis, with_an_axis(index))


@rule("gather")
def _gather(out: Type, x: Tensor, axis: int, index: Tensor, sparse_grad: bool = False) -> Tensor | None:
    if any(is_constant(extent, 0) for extent in out.shape):
        return None
    return sf.gather(with_an_axis(x), axis, with_an_axis(index))


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in ("bool", "u8")


@rule("index _unsafe_index")
def _index(out: Type, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    if any(map(is_mask, indices)):
        raise Unsupported("a size depends on data")
    return x[tuple(slice(None) if index is None else index for index in indices)]


@rule("take")
def _take(out: Type, x: Tensor, index: Tensor) -> Tensor:
    return sf.flatten(x)[index]


@rule("masked_scatter")
def _masked_scatter(out: Type, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask = mask.expand(out.shape)
    # Position 0 is a spare element, so that only a source that is too short is an error.
    positions = sf.where(mask, mask.flatten().cumsum(0).reshape(out.shape), 0)
    return sf.where(mask, sf.index_select(sf.pad(source.flatten(), [[1, 0]]), 0, positions), x)
