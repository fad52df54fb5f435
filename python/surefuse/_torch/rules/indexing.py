"""Gathers, and the scatters that are short enough to be written as choices."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Type, Unsupported, decompose, is_constant, rule, wide
from surefuse._torch.rules.scalars import checked, is_number
from surefuse._tracing import Tensor

# Each element of a scatter's result looks at every index that could name it.
_MOST_SCATTERED = 8
# An embedding's gradient is read once for each row of the table. Past this, sorting the indices is faster.
_MOST_EMBEDDING_ROWS = 32

Combine = Callable[[Any, Any], Any]
_COMBINERS: dict[str | None, Combine] = {
    None: lambda old, new: new,
    **dict.fromkeys(("add", "sum"), operator.add),
    **dict.fromkeys(("multiply", "prod"), operator.mul),
    "amax": sf.maximum,
    "amin": sf.minimum,
}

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


def _with_an_axis(x: Tensor) -> Tensor:
    return x if x.ndim else x[None]


@rule("embedding")
def _embedding(out: Type, table: Tensor, index: Tensor, *gradient_options: Any) -> Tensor:
    return sf.index_select(table, 0, index)


@rule("index_select")
def _index_select(out: Type, x: Tensor, axis: int, index: Tensor) -> Tensor:
    return sf.index_select(_with_an_axis(x), axis, _with_an_axis(index))


@rule("gather")
def _gather(out: Type, x: Tensor, axis: int, index: Tensor, sparse_grad: bool = False) -> Tensor | None:
    if any(is_constant(extent, 0) for extent in out.shape):
        return None
    return sf.gather(_with_an_axis(x), axis, _with_an_axis(index))


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in ("bool", "u8")


@rule("index _unsafe_index")
def _index(out: Type, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    if any(map(_is_mask, indices)):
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


def _scatter(x: Tensor, axis: int, index: Tensor, source: Any, combine: Combine) -> Tensor:
    """The index and a tensor `source` broadcast to `x` on the other axes. The last of equal indices wins."""
    count = index.shape[axis]
    if not isinstance(count, int) or count > _MOST_SCATTERED:
        raise Unsupported(f"it scatters more than {_MOST_SCATTERED} elements along an axis")
    valid = sf.index_select(sf.iota(x.shape[axis]), 0, index)  # an index out of range is an error
    for position in range(count):
        value = along(source, axis, position, 1) if getattr(source, "ndim", 0) else sf.cast(source, x.dtype)
        x = sf.where(coordinate(x, axis) == along(valid, axis, position, 1), combine(x, value), x)
    return x


def _combiner(name: str | None, include_self: bool = True) -> Combine:
    if name not in _COMBINERS or not include_self:
        raise Unsupported("it needs the number of elements that meet")
    return _COMBINERS[name]


@rule("scatter scatter_reduce")
def _scatter_elements(
    out: Type,
    x: Tensor,
    axis: int,
    index: Tensor,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if any(is_constant(extent, 0) for extent in index.shape):
        return x
    x, index = _with_an_axis(x), _with_an_axis(index)
    if is_number(source):
        source = checked(source, out.dtype)
    else:
        source = sf.slice(_with_an_axis(source), [0] * x.ndim, [1] * x.ndim, index.shape)
    # The index may cover only a corner of the other axes.
    corner = list(index.shape)
    corner[axis] = x.shape[axis]
    result = _scatter(
        sf.slice(x, [0] * x.ndim, [1] * x.ndim, corner), axis, index, source, _combiner(reduce, include_self)
    )
    for other, (extent, whole) in enumerate(zip(corner, x.shape, strict=True)):
        if not is_constant(whole - extent, 0):
            rest = sf.slice(
                x,
                [extent if a == other else 0 for a in range(x.ndim)],
                [1] * x.ndim,
                [whole - extent if a == other else result.shape[a] for a in range(x.ndim)],
            )
            result = sf.cat([result, rest], other)
    return result


@rule("scatter_add")
def _scatter_add(out: Type, x: Tensor, axis: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter_elements(out, x, axis, index, source, "add")


def _scatter_slices(x: Tensor, axis: int, index: Tensor, source: Any, combine: Combine) -> Tensor:
    x = _with_an_axis(x)
    shape: list[Any] = [1] * x.ndim
    shape[axis] = _with_an_axis(index).shape[0]
    return _scatter(x, axis, index.reshape(shape), source, combine)


def wrapped(index: Tensor, extent: Any) -> Tensor:
    return sf.where(index < 0, index + extent, index)


@rule("index_add")
def _index_add(out: Type, x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
    terms = source if is_constant(alpha, 1) else wide(source) * checked(alpha, x.dtype)
    return _scatter_slices(x, axis, index, terms, lambda old, new: (old + new).astype(x.dtype))


@rule("index_copy")
def _index_copy(out: Type, x: Tensor, axis: int, index: Tensor, source: Tensor) -> Tensor:
    return _scatter_slices(x, axis, index, source, _combiner(None))


@rule("index_fill")
def _index_fill(out: Type, x: Tensor, axis: int, index: Tensor, value: Any) -> Tensor:
    index = wrapped(index, _with_an_axis(x).shape[axis])
    return _scatter_slices(x, axis, index, checked(value, x.dtype), _combiner(None))


@rule("index_put _unsafe_index_put")
def _index_put(
    out: Type, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    combine = _combiner("add" if accumulate else None)
    axis, index = _only_index(indices)
    if not _is_mask(index):
        return _scatter_slices(x, *slices_put(x, indices, values), combine)
    trailing = x.ndim - axis - index.ndim
    if not all(is_constant(extent, 1) for extent in values.shape[: max(values.ndim - trailing, 0)]):
        raise Unsupported("the number of its values depends on data")
    mask = index.astype("bool").reshape([*index.shape, *[1] * trailing])
    return sf.where(mask, combine(x, values.reshape(values.shape[max(values.ndim - trailing, 0) :])), x)


def _only_index(indices: Sequence[Tensor | None]) -> tuple[int, Tensor]:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) != 1:
        raise Unsupported("it scatters along several axes")
    return given[0]


def slices_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> tuple[int, Tensor, Tensor]:
    """The arguments of an `index_put` as those of an `index_copy`."""
    axis, index = _only_index(indices)
    shape = [*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]]
    source = values.reshape(values.shape[max(values.ndim - len(shape), 0) :]).expand(shape)
    source = source.flatten(axis, axis + index.ndim - 1) if index.ndim else source.unsqueeze(axis)
    return axis, wrapped(index.flatten(), x.shape[axis]), source


@rule("embedding_dense_backward")
def _embedding_backward(
    out: Type, grad: Tensor, index: Tensor, rows: Any, padding: Any, by_frequency: bool
) -> Any:
    if not isinstance(rows, int) or rows > _MOST_EMBEDDING_ROWS:
        raise Unsupported(f"it scatters into a table of more than {_MOST_EMBEDDING_ROWS} rows")
    tokens = list(range(index.ndim))
    picks = (index[..., None, None] == sf.iota(rows)[:, None]) & (index != padding)[..., None, None]
    total = sf.where(picks, wide(grad).unsqueeze(-2), 0).sum(tokens)
    return total / sf.maximum(picks.sum(tokens), 1) if by_frequency else total
