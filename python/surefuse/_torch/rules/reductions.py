"""Reductions, softmax, and the gradients of softmax."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import coordinate, with_an_axis
from surefuse._torch.rules.registry import Type, decompose, is_float, rule, wide
from surefuse._tracing import Tensor, call

Axes = Sequence[int] | int | None

_LONGEST_ALWAYS_FIXED = 32  # as in the planner, which takes so short a stack apart if no view hides it

decompose("count_nonzero dist norm renorm trace")


def _all_if_empty(axes: Axes) -> Axes:
    return axes if isinstance(axes, int) or axes else None


def in_fixed_order(out: Type, axes: Axes, *operands: Tensor) -> tuple[Any, ...]:
    """The axes and the operands, behind a new first axis if a kept one may be the batch.

    The planner fixes the order of every reduction that keeps the first axis.
    """
    shape = operands[0].shape
    if not out.batch_may_have_moved or axes is None or not shape:
        return axes, *operands
    reduced = [axis % len(shape) for axis in ([axes] if isinstance(axes, int) else axes)]
    length = math.prod(shape[axis] for axis in reduced)
    is_short = isinstance(length, int) and length <= _LONGEST_ALWAYS_FIXED
    if 0 not in reduced or len(reduced) == len(shape) or is_short:
        return axes, *operands
    shifted = [axis + 1 for axis in reduced]
    return shifted[0] if isinstance(axes, int) else shifted, *(each.unsqueeze(0) for each in operands)


def _accumulate(
    name: str, out: Type, x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if is_float(out.dtype) and name not in ("max", "min"):  # an exact result is the same in any order
        axes, x = in_fixed_order(out, axes, x)
    return call(name, x.astype(out.dtype), _all_if_empty(axes), keepdim)


def _quantify(name: str, out: Type, x: Tensor, axes: Axes = None, keepdim: bool = False) -> Any:
    return call(name, x, axes, keepdim)


def _extremum(name: str, out: Type, x: Tensor, axis: int | None = None, keepdim: bool = False) -> Any:
    return call(name, x) if axis is None else call(f"{name}_with_index", x, axis, keepdim)


def _spread(
    name: str, out: Type, x: Tensor, axes: Axes = None, correction: Any = None, keepdim: bool = False
) -> Any:
    if isinstance(correction, float) and correction.is_integer():
        correction = int(correction)
    axes, x = in_fixed_order(out, axes, x)
    return call(name, x, _all_if_empty(axes), keepdim, 1 if correction is None else correction)


for _name in ("sum", "prod", "logsumexp"):
    rule(_name)(functools.partial(_accumulate, _name))
for _name in ("any", "all", "argmax", "argmin"):
    rule(_name)(functools.partial(_quantify, _name))
for _name in ("max", "min"):
    rule(_name)(functools.partial(_extremum, _name))
    rule(f"a{_name}")(functools.partial(_accumulate, _name))
for _name in ("var", "std", "var_mean", "std_mean"):
    rule(_name)(functools.partial(_spread, _name))


@rule("mean")
def _mean(out: Type, x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    axes, x = in_fixed_order(out, axes, x)
    return sf.mean(x.astype("f64" if out.dtype == "f64" else "f32"), _all_if_empty(axes), keepdim)


@rule("nansum")
def _nansum(out: Type, x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return _accumulate("sum", out, sf.where(sf.isnan(x), 0, x) if is_float(x.dtype) else x, axes, keepdim)


@rule("aminmax")
def _aminmax(out: Type, x: Tensor, dim: int | None = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return sf.min(x, dim, keepdim), sf.max(x, dim, keepdim)


def _scan(name: str, out: Type, x: Tensor, axis: int, dtype: Any = None) -> Any:
    return call(name, x.astype(out.dtype), axis)


def _running_extremum(name: str, out: Type, x: Tensor, axis: int) -> Any:
    """Of equal elements the last wins, and so does the last NaN."""
    x = with_an_axis(x)
    values = call(name, x, axis)
    return values, sf.cummax(sf.where((x == values) | (x != x), coordinate(x, axis), 0), axis)


for _name in ("cumsum", "cumprod", "logcumsumexp"):
    rule(_name)(functools.partial(_scan, _name))
for _name in ("cummax", "cummin"):
    rule(_name)(functools.partial(_running_extremum, _name))


@rule("linalg_vector_norm")
def _norm(
    out: Type, x: Tensor, order: float = 2, axes: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    x, axes = wide(x.astype(out.dtype)), _all_if_empty(axes)
    if math.isinf(order):
        return call("max" if order > 0 else "min", abs(x), axes, keepdim)
    if order == 0:
        return sf.sum(x != 0, axes, keepdim)
    axes, x = in_fixed_order(out, axes, x)
    return sf.sum((x if order == 2 else abs(x)) ** order, axes, keepdim) ** (1 / order)


@rule("_softmax")
def _softmax(out: Type, x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    axis, x = in_fixed_order(out, axis, x)
    return sf.softmax(x.astype(out.dtype), axis)


@rule("_safe_softmax")
def _safe_softmax(out: Type, x: Tensor, axis: int, dtype: Any = None) -> Tensor:
    """Attention's softmax, in which a fully masked row gives zeros."""
    axis, x = in_fixed_order(out, axis, wide(x.astype(out.dtype)))
    return sf.where(sf.max(x, axis, True, allow_empty=True) == -math.inf, 0, sf.softmax(x, axis))


@rule("_softmax_backward_data")
def _softmax_backward(out: Type, grad: Tensor, y: Tensor, axis: int, dtype: Any) -> Any:
    axis, grad, y = in_fixed_order(out, axis, grad, y)
    return wide(y) * (wide(grad) - sf.sum(wide(grad) * wide(y), axis, True))
