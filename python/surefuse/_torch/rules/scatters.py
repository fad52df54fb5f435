"""Every operator that scatters, as one scatter along an axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import coordinate, is_mask, with_an_axis, wrapped
from surefuse._torch.rules.registry import (
    EagerRaises,
    Type,
    Unsupported,
    decompose,
    is_constant,
    is_float,
    rule,
    wide,
)
from surefuse._torch.rules.scalars import checked, is_number, limits
from surefuse._tracing import Tensor

_REDUCTIONS = {None: "none", "add": "sum", "multiply": "prod", "amax": "max", "amin": "min"}

decompose("_unsafe_masked_index_put_accumulate")


@dataclass(frozen=True)
class Scatter:
    """Into a view of the operator's first argument, in which the axes that it indexes are one."""

    axis: int
    index: Tensor  # of the view's rank; it broadcasts to the source
    source: Tensor
    reduce: str | None = None
    includes_self: bool = True
    merged: tuple[int, ...] = ()  # the axes that become `axis`, if they are several

    def view(self, x: Tensor) -> Tensor:
        if not self.merged:
            return with_an_axis(x)
        return sf.flatten(x.permute(self._order(x)), self.axis, self.axis + len(self.merged) - 1)

    def result(self, x: Tensor) -> Tensor:
        changed = self.into(self.view(x), self.index)
        if not self.merged:
            return changed.reshape(x.shape)
        order = self._order(x)
        return changed.reshape([x.shape[axis] for axis in order]).permute([*map(order.index, range(x.ndim))])

    def into(self, x: Tensor, index: Tensor) -> Tensor:
        index, reduce = index.expand(self.source.shape), _REDUCTIONS.get(self.reduce, self.reduce)
        if self.includes_self and reduce != "mean":
            return sf.scatter(x, self.axis, index, self.source, reduce)
        counts = sf.scatter(sf.zeros(x.shape, "i32"), self.axis, index, 1, "sum")
        start = x if self.includes_self else sf.where(counts > 0, _identity(reduce, x.dtype), x)
        if reduce != "mean":
            return sf.scatter(start, self.axis, index, self.source, reduce)
        total = sf.scatter(wide(start), self.axis, index, self.source, "sum")
        counts = sf.maximum(counts + int(self.includes_self), 1)
        return sf.cast(total / counts if is_float(x.dtype) else total // counts, x.dtype)

    def _order(self, x: Tensor) -> list[int]:
        others = [axis for axis in range(x.ndim) if axis not in self.merged]
        return [*others[: self.axis], *self.merged, *others[self.axis :]]


def _identity(reduce: str | None, dtype: str) -> Tensor:
    least, greatest = (-float("inf"), float("inf")) if is_float(dtype) else limits(dtype)
    return sf.cast({"prod": 1, "max": least, "min": greatest}.get(reduce or "", 0), dtype)


def _elements(
    x: Tensor, axis: int, index: Tensor, source: Any, reduce: str | None = None, include_self: bool = True
) -> Scatter:
    x, index = with_an_axis(x), with_an_axis(index)
    if any(is_constant(extent, 0) for extent in index.shape):  # it need not have the right rank
        index = source = sf.zeros([0] * x.ndim, "i64")
    if is_number(source):
        source = checked(source, x.dtype).expand(index.shape)
    source = sf.slice(with_an_axis(source), [0] * x.ndim, [1] * x.ndim, index.shape)
    return Scatter(axis % x.ndim, index, source, reduce, include_self)


def _slices(
    x: Tensor, axis: int, index: Tensor, source: Any, reduce: str | None = None, include_self: bool = True
) -> Scatter:
    x, index = with_an_axis(x), index.flatten()
    axis %= x.ndim
    source = source.expand([*x.shape[:axis], index.shape[0], *x.shape[axis + 1 :]])
    return Scatter(axis, _on_axis(index, axis, x.ndim), source, reduce, include_self)


def _on_axis(index: Tensor, axis: int, rank: int) -> Tensor:
    return index.reshape([index.shape[0] if each == axis else 1 for each in range(rank)])


def _index_add(x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Scatter:
    terms = source if is_constant(alpha, 1) else wide(source) * checked(alpha, x.dtype)
    return _slices(x, axis, index, terms, "sum")


def _index_fill(x: Tensor, axis: int, index: Tensor, value: Any) -> Scatter:
    return _slices(x, axis, wrapped(index, with_an_axis(x).shape[axis]), checked(value, x.dtype))


def _flat_index(indices: Sequence[Tensor], extents: Sequence[Any]) -> Any:
    """An index that is out of range must not be taken for another."""
    flat: Any = 0
    for index, extent in zip(indices, extents, strict=True):
        position = wrapped(index.astype("i64"), extent)
        if len(indices) == 1:
            return position
        flat = flat * extent + sf.require(position, (position >= 0) & (position < extent), "index")
    return flat


def _index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Scatter:
    if any(map(is_mask, indices)):
        raise Unsupported("the number of its values depends on data")
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    index = _flat_index(list(given.values()), [x.shape[axis] for axis in given])
    # As in NumPy, indices that do not stand together put their axes first.
    axis = min(given) if max(given) - min(given) < len(given) else 0
    others = [extent for each, extent in enumerate(x.shape) if each not in given]
    shape = [*others[:axis], *index.shape, *others[axis:]]
    source = values.reshape(values.shape[max(values.ndim - len(shape), 0) :]).expand(shape)
    index = index.flatten()
    source = source.reshape([*others[:axis], index.shape[0], *others[axis:]])
    merged = tuple(given) if len(given) > 1 else ()
    return Scatter(
        axis, _on_axis(index, axis, source.ndim), source, "sum" if accumulate else None, True, merged
    )


SCATTERS: dict[str, Callable[..., Scatter]] = {
    **dict.fromkeys(("scatter", "scatter_reduce"), _elements),
    **dict.fromkeys(("index_copy", "index_reduce"), _slices),
    "scatter_add": lambda x, axis, index, source: _elements(x, axis, index, source, "sum"),
    "index_add": _index_add,
    "index_fill": _index_fill,
    "index_put": _index_put,
}


def _register(name: str) -> None:
    rule(name)(lambda out, x, *arguments, **keywords: SCATTERS[name](x, *arguments, **keywords).result(x))


for _name in SCATTERS:
    _register(_name)


@rule("index_put _unsafe_index_put")
def _put_slices(
    out: Type, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    (axis, index), *others = ((axis, index) for axis, index in enumerate(indices) if index is not None)
    trailing = x.ndim - axis - index.ndim
    leading = max(values.ndim - trailing, 0)
    if others or not is_mask(index) or not all(is_constant(extent, 1) for extent in values.shape[:leading]):
        return _index_put(x, indices, values, accumulate).result(x)
    values = values.reshape(values.shape[leading:])
    mask = index.astype("bool").reshape([*index.shape, *[1] * trailing])
    return sf.where(mask, x + values if accumulate else values, x)


@rule("put")
def _put(out: Type, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    flat = x.flatten()
    return _index_put(flat, [index.flatten()], source.flatten(), accumulate).result(flat).reshape(x.shape)


@rule("embedding_dense_backward")
def _embedding_backward(
    out: Type, grad: Tensor, index: Tensor, rows: Any, padding: Any, by_frequency: bool
) -> Any:
    index = index.flatten()
    table = sf.zeros(out.shape, "f32" if by_frequency and out.dtype != "f64" else out.dtype)
    total = _slices(table, 0, index, grad.reshape([index.shape[0], out.shape[1]]), "sum").result(table)
    if by_frequency:
        total = total / sf.maximum(sf.scatter(sf.zeros([rows], "i32"), 0, index, 1, "sum"), 1)[:, None]
    return total if is_constant(padding, -1) else sf.where(coordinate(total, 0) == padding, 0, total)


@rule("histc")
def _histc(out: Type, x: Tensor, bins: Any = 100, min: Any = 0, max: Any = 0) -> Tensor:
    if not all(isinstance(each, (int, float)) for each in (min, max)):
        raise Unsupported("its range changes from call to call")
    x = (wide(x) if is_float(x.dtype) else x.astype("i64")).flatten()
    low, high = sf.cast(min, x.dtype), sf.cast(max, x.dtype)
    if min == max and not is_constant(x.shape[0], 0):
        low, high = sf.min(x), sf.max(x)
        margin = sf.require((low == high).astype(x.dtype), (low - low == 0) & (high - high == 0), "value")
        low, high = low - margin, high + margin
    elif not -float("inf") < min <= max < float("inf"):
        raise EagerRaises("its range is not valid")
    scaled = (x - low) * bins
    position = (scaled / (high - low) if is_float(x.dtype) else scaled // (high - low)).astype("i64")
    is_counted = (x >= low) & (x <= high)
    # A GPU's atomics are faster on 32 bits.
    counts = sf.zeros([bins], "i32" if isinstance(x.shape[0], int) and x.shape[0] < 2**31 else "i64")
    return sf.scatter(counts, 0, sf.clamp(position, 0, bins - 1), is_counted, "sum")
