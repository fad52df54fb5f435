"""Updates of part of an input in place, as scatters into it."""

from collections.abc import Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules import scalars
from surefuse._torch.rules.indexing import along, coordinate, padded
from surefuse._torch.rules.registry import Kind, Rule, Type
from surefuse._torch.rules.scatters import SCATTERS
from surefuse._tracing import Tensor

# So many indices are compared with each other in the kernel that stores.
_MOST_COMPARED = 8


def _copy(out: Type, base: Tensor, coordinates: Sequence[Tensor], source: Tensor) -> Tensor:
    return sf.scatter_nd(
        base, coordinates, scalars.converted(source, base.dtype).expand(coordinates[0].shape)
    )


def _last_equal(index: Tensor, axis: int) -> Any:
    """For each element, the position of the last one along the axis that is equal to it."""
    count, position = index.shape[axis], coordinate(index, axis)
    if isinstance(count, int) and count <= _MOST_COMPARED:
        last = position.expand(index.shape)
        for later in range(1, count):
            last = sf.where(index == along(index, axis, later, 1), later, last)
        return last
    keys, order = sf.sort(index, axis)
    ends = sf.where(keys != padded(keys, axis, -1, count, -1), position, count - 1)
    last = sf.gather(order, axis, sf.flip(sf.cummin(sf.flip(ends, axis), axis), axis))
    return sf.gather(last, axis, sf.argsort(order, axis))


def _indexed(
    out: Type,
    base: Tensor,
    coordinates: Sequence[Tensor],
    x: Tensor,
    name: str,
    *arguments: Any,
    **keywords: Any,
) -> Tensor:
    """`x` is the view that the operator changes. The last of equal indices stores what they all leave."""
    scatter = SCATTERS[name](x, *arguments, **keywords)
    axis, old = scatter.axis, scatter.view(x)
    count, extent = scatter.index.shape[axis], old.shape[axis]
    if isinstance(count, int) and isinstance(extent, int) and extent <= count and scatter.reduce:
        return _copy(out, base, coordinates, scatter.result(x))
    index, last = scatter.index.expand(scatter.source.shape), _last_equal(scatter.index, axis)
    # A source that does not read the old values needs no kernel of its own.
    values = scatter.into(sf.gather(old, axis, index), last) if scatter.reduce else scatter.source
    places = [sf.gather(scatter.view(each), axis, index) for each in coordinates]
    return sf.scatter_nd(base, places, values, last == coordinate(index, axis))


COORDINATE = Rule(lambda out, x, axis: coordinate(x, axis), Kind.ELEMENTWISE)
COPY = Rule(_copy, Kind.UPDATE)
INDEXED = Rule(_indexed, Kind.UPDATE)
