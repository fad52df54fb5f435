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

decompose("count_nonzero dist norm renorm trace")


def _all_if_empty(axes: Axes) -> Axes:
    return axes if isinstance(axes, int) or axes else None


def _accumulate(
    name: str, out: Type, x: Tensor, axes: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Any:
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
    return sf.sum((x if order == 2 else abs(x)) ** order, axes, keepdim) ** (1 / order)


@rule("_softmax")
def _softmax(out: Type, x: Tensor, axis: int, half_to_float: bool) -> Tensor:
    return sf.softmax(x.astype(out.dtype), axis)


@rule("_safe_softmax")
def _safe_softmax(out: Type, x: Tensor, axis: int, dtype: Any = None) -> Tensor:
    """Attention's softmax, in which a fully masked row gives zeros."""
    x = wide(x.astype(out.dtype))
    return sf.where(sf.max(x, axis, True, allow_empty=True) == -math.inf, 0, sf.softmax(x, axis))


@rule("_softmax_backward_data")
def _softmax_backward(out: Type, grad: Tensor, y: Tensor, axis: int, dtype: Any) -> Any:
    return wide(y) * (wide(grad) - sf.sum(wide(grad) * wide(y), axis, True))
