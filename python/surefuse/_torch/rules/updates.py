"""Updates of part of an input in place, as scatters into it."""

from collections.abc import Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules import indexing, scalars
from surefuse._torch.rules.indexing import along, coordinate
from surefuse._torch.rules.registry import Kind, Rule, Type
from surefuse._tracing import Tensor


def _copy(out: Type, base: Tensor, coordinates: Sequence[Tensor], source: Tensor) -> Tensor:
    return sf.scatter_nd(
        base, coordinates, scalars.converted(source, base.dtype).expand(coordinates[0].shape)
    )


def _indexed(
    out: Type, base: Tensor, coordinates: Sequence[Tensor], changed: Tensor, name: str, *arguments: Any
) -> Tensor:
    """`changed` is the whole view as the operator leaves it, of which only what is stored gets computed."""
    if changed.ndim == 0:
        return _copy(out, base, coordinates, changed)
    axis, index, source = _points(changed, name, *arguments)
    position = coordinate(index, axis)
    is_last: Any = True
    for later in range(1, index.shape[axis]):
        is_last = is_last & ((position >= later) | (index != along(index, axis, later, 1)))
    if name.startswith("index"):
        index = index.expand([*changed.shape[:axis], index.shape[axis], *changed.shape[axis + 1 :]])
    # A source that does not read the old values needs no kernel of its own.
    source = sf.gather(changed, axis, index) if source is None else source
    return sf.scatter_nd(base, [sf.gather(each, axis, index) for each in coordinates], source, is_last)


def _points(view: Tensor, name: str, *arguments: Any) -> tuple[int, Tensor, Any]:
    """The axis, an index of the view's rank, and the new values if they are plainly the operator's source."""
    source: Any
    if name == "index_put":
        indices, values, *options = arguments
        axis, index, source = indexing.slices_put(view, indices, values)
        source = None if any(options) else source
    else:
        axis, index = arguments[0] % view.ndim, arguments[1]
        source = arguments[2] if name == "index_copy" else None
        index = indexing.wrapped(index, view.shape[axis]) if name == "index_fill" else index
    if name.startswith("index"):
        return axis, index.reshape([-1 if each == axis else 1 for each in range(view.ndim)]), source
    return axis, index if index.ndim else index[None], source


COORDINATE = Rule(lambda out, x, axis: coordinate(x, axis), Kind.ELEMENTWISE)
COPY = Rule(_copy, Kind.UPDATE)
INDEXED = Rule(_indexed, Kind.UPDATE)
