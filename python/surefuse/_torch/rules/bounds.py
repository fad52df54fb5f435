"""Operators that compare their operand with a bound. Its precision decides on which side an element falls."""

import math
from typing import Any

import torch

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Kind, Type, decompose, is_float, operand, rule, wide
from surefuse._torch.rules.scalars import (
    checked,
    comparable,
    dtype_of,
    eager_does,
    is_number,
    limits,
    opmath,
    required,
    rounded,
)
from surefuse._tracing import Tensor

decompose("hardshrink")

_ignores_loose_bounds = eager_does(lambda: torch.zeros([], dtype=torch.uint8).clamp_min(-1) == 0)
_ignores_a_lone_nan = eager_does(lambda: torch.zeros([]).clamp(min=math.nan) == 0)


def _clamp_bound(out: Type, bound: Any, is_lower: bool) -> Any:
    if bound is None or not is_number(bound):
        return operand(bound, out.dtype)
    if is_float(out.dtype):
        return wide(checked(bound, out.dtype if out.on_cpu else opmath(out.dtype)))
    if out.dtype == "bool" or not _ignores_loose_bounds(out.device):
        return checked(bound, out.dtype)
    (least, greatest), bound = limits(out.dtype), comparable(bound)
    nearest = sf.clamp(sf.cast(bound, "i64"), least, greatest).astype(out.dtype)
    return required(nearest, bound <= greatest if is_lower else bound >= least, "value")


def _clamped(out: Type, x: Tensor, low: Any, high: Any) -> Tensor:
    return sf.clamp(operand(x, out.dtype), _clamp_bound(out, low, True), _clamp_bound(out, high, False))


@rule("clamp", Kind.ELEMENTWISE, takes_values=True)
def _clamp(out: Type, x: Tensor, low: Any = None, high: Any = None) -> Tensor:
    result = _clamped(out, x, low, high)
    lone = low if high is None else high if low is None else None
    if is_number(lone) and is_float(dtype_of(lone)) and _ignores_a_lone_nan(out.device):
        return sf.where(lone != lone, operand(x, out.dtype), result)
    return result


@rule("clamp_min", Kind.ELEMENTWISE, takes_values=True)
def _clamp_min(out: Type, x: Tensor, low: Any) -> Tensor:
    return _clamped(out, x, low, None)


@rule("clamp_max", Kind.ELEMENTWISE, takes_values=True)
def _clamp_max(out: Type, x: Tensor, high: Any) -> Tensor:
    return _clamped(out, x, None, high)


@rule("hardtanh", Kind.ELEMENTWISE, takes_values=True)
def _hardtanh(out: Type, x: Tensor, low: Any = -1, high: Any = 1) -> Tensor:
    if out.dtype == "u8" and not _ignores_loose_bounds(out.device):
        x = required(x, (comparable(low) > -1) & (comparable(high) > -1), "value")
    return _clamped(out, x, low, high)


def _blocked(out: Type, grad: Tensor, is_flat: Any, x: Tensor) -> Tensor:
    """No gradient where the function is flat, nor on the CPU at a NaN."""
    return sf.where(is_flat | sf.isnan(x) if out.as_on_cpu else is_flat, 0, grad)


@rule("hardtanh_backward", Kind.ELEMENTWISE, takes_values=True)
def _hardtanh_backward(out: Type, grad: Tensor, x: Tensor, low: Any, high: Any) -> Tensor:
    x, dtype = operand(x, out.dtype), opmath(out.dtype)
    return _blocked(out, grad, (x <= checked(low, dtype)) | (x >= checked(high, dtype)), x)


def _is_under(out: Type, x: Tensor, threshold: Any) -> Any:
    return operand(x, out.dtype) <= wide(
        checked(threshold, opmath(out.dtype) if out.as_on_cpu else out.dtype)
    )


@rule("threshold", Kind.ELEMENTWISE, takes_values=True)
def _threshold(out: Type, x: Tensor, threshold: Any, value: Any) -> Tensor:
    return sf.where(_is_under(out, x, threshold), checked(value, out.dtype), x)


@rule("threshold_backward", Kind.ELEMENTWISE, takes_values=True)
def _threshold_backward(out: Type, grad: Tensor, x: Tensor, threshold: Any) -> Tensor:
    return sf.where(_is_under(out, x, threshold), 0, operand(grad, out.dtype))


@rule("softshrink", Kind.ELEMENTWISE, takes_values=True)
def _softshrink(out: Type, x: Tensor, bound: Any = 0.5) -> Tensor:
    x = required(wide(x), (comparable(bound) >= 0) & (comparable(bound) <= limits(out.dtype)[1]), "value")
    bound = rounded(bound, out.dtype)
    return sf.where(abs(x) <= bound, 0, x - sf.copysign(bound, x))


@rule("hardshrink_backward softshrink_backward", Kind.ELEMENTWISE, takes_values=True)
def _shrink_backward(out: Type, grad: Tensor, x: Tensor, bound: Any) -> Tensor:
    return _blocked(out, grad, abs(operand(x, out.dtype)) <= wide(checked(bound, out.dtype)), x)


def _logit_bounds(out: Type, eps: float) -> tuple[Any, Any]:
    dtype = out.dtype if out.as_on_cpu else opmath(out.dtype)
    return rounded(eps, dtype), rounded(1 - rounded(eps, dtype), dtype)


@rule("logit", Kind.ELEMENTWISE, takes_values=True)
def _logit(out: Type, x: Tensor, eps: float | None = None) -> Tensor:
    x = operand(x, out.dtype)
    if eps is not None and eps >= 0:
        low, high = _logit_bounds(out, eps)
        x = sf.where(x < low, low, sf.where(x > high, high, x))
    return sf.log(x / (1 - x))


@rule("logit_backward", Kind.ELEMENTWISE, takes_values=True)
def _logit_backward(out: Type, grad: Tensor, x: Tensor, eps: float | None = None) -> Tensor:
    x = operand(x, out.dtype)
    slope = operand(grad, out.dtype) / (x * (1 - x))
    if eps is None or eps < 0:
        return sf.where((x < 0) | (x > 1), math.nan, slope)
    low, high = _logit_bounds(out, eps)
    return _blocked(out, slope, (x < low) | (x > high), x)
