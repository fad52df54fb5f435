"""Has the gradients of pooling and padding save less than autograd would.

They take their input only for its shape, and a maximum's index can be a byte.
"""

import math
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch._prims_common import suggest_memory_format

from surefuse._torch import nodes
from surefuse._torch.rules import pooling
from surefuse._torch.rules.registry import Type, rule
from surefuse._torch.rules.windows import Axis, axes_of

aten = torch.ops.aten

_MAX_POOLS = {2: aten.max_pool2d_with_indices.default, 3: aten.max_pool3d_with_indices.default}
_MAX_POOL_GRADIENTS = {
    2: aten.max_pool2d_with_indices_backward.default,
    3: aten.max_pool3d_with_indices_backward.default,
}
# Their second argument gives only the shape and the memory format.
_SHAPED_BY_INPUT = (
    *(f"{kind}_pad{count}d" for kind in ("reflection", "replication") for count in (1, 2, 3)),
    *(f"{kind}_pool{count}d" for kind in ("avg", "_adaptive_avg", "adaptive_max") for count in (2, 3)),
    *(f"max_pool{count}d_with_indices" for count in (2, 3)),
)
_WINDOW = "int count, int[] size, int[] stride, int[] padding, int[] dilation, bool ceil_mode"


def _starts(each: Axis, y: Tensor) -> Tensor:
    windows = torch.arange(y.shape[each.axis], device=y.device)
    return (windows * each.stride - each.padding).view(-1, *[1] * (-1 - each.axis))


def _max_pool(x: Tensor, count: int, *window: Any) -> tuple[Tensor, Tensor]:
    values, index = _MAX_POOLS[count](x, *window)
    offsets, unit = torch.zeros_like(index), 1
    for each in reversed(axes_of(count, *window[:-1])):
        offsets += (index % x.shape[each.axis] - _starts(each, index)) * unit
        index, unit = index // x.shape[each.axis], unit * each.reach
    return values, torch.empty_like(
        values, dtype=torch.uint8 if unit <= pooling.BYTE_OFFSETS else torch.int32
    ).copy_(offsets)


def _gradient(grad: Tensor, x: Tensor, offsets: Tensor, count: int, *window: Any) -> Any:
    index, rest = torch.zeros_like(offsets, dtype=torch.int64), offsets.long()
    for each in reversed(axes_of(count, *window[:-1])):
        index += (rest % each.reach + _starts(each, index)) * math.prod(x.shape[x.ndim + each.axis + 1 :])
        rest = rest // each.reach
    return _MAX_POOL_GRADIENTS[count](grad, x, *window, index)


_MAX_POOL = nodes.define("max_pool", _max_pool, f"(Tensor x, {_WINDOW}) -> (Tensor, Tensor)")
_GRADIENT = nodes.define(
    "max_pool_backward", _gradient, f"(Tensor grad, Tensor x, Tensor offsets, {_WINDOW}) -> Tensor"
)


@rule("surefuse.max_pool")
def _max_pool_rule(out: Type, x: Any, count: int, *window: Any) -> Any:
    axes = axes_of(count, *window[:-1])
    return pooling.maxima(out, x, axes), pooling.offsets_of_maxima(out, x, axes)


@rule("surefuse.max_pool_backward")
def _gradient_rule(out: Type, grad: Any, x: Any, offsets: Any, count: int, *window: Any) -> Any:
    return pooling.to_maxima(out, grad, offsets, axes_of(count, *window[:-1]))


def save_less(joint: fx.Graph) -> None:
    for name in _SHAPED_BY_INPUT:
        target = getattr(aten, f"{name}_backward").default
        for gradient in joint.find_nodes(op="call_function", target=target):
            gradient.update_arg(1, _blank_like(gradient.args[1], gradient))
    for count, target in _MAX_POOL_GRADIENTS.items():
        for gradient in joint.find_nodes(op="call_function", target=target):
            _use_offsets(gradient, count)


def _blank_like(x: fx.Node, user: fx.Node) -> fx.Node:
    value = x.meta["val"]
    shape = [
        extent if isinstance(extent, int) else nodes.add_before(user, aten.sym_size.int, x, axis)
        for axis, extent in enumerate(value.shape)
    ]
    layout = {"dtype": value.dtype, "device": value.device, "memory_format": suggest_memory_format(value)}
    return nodes.add_before(user, aten.empty.memory_format, shape, **layout)


def _use_offsets(gradient: fx.Node, count: int) -> None:
    grad, blank, *window, indices = gradient.args
    pool = indices.args[0] if indices.target is operator.getitem else None
    if pool is None or pool.target is not _MAX_POOLS[count] or gradient.all_input_nodes[3:]:
        return
    ours = nodes.add_before(pool, _MAX_POOL.default, pool.args[0], count, *window)
    values, offsets = (nodes.add_before(pool, operator.getitem, ours, i) for i in range(2))
    nodes.replace(
        gradient, nodes.add_before(gradient, _GRADIENT.default, grad, blank, offsets, count, *window)
    )
    for part in list(pool.users):
        if part is not indices:
            nodes.replace(part, values)
    if not indices.users:  # the program may want them too
        pool.graph.erase_node(indices)
        pool.graph.erase_node(pool)
