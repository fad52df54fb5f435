"""Interpolation as one operator, with a gradient of its own.

PyTorch takes it apart before autograd sees it, into gathers whose gradients are scatters with atomics.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional

from surefuse._torch import dispatching
from surefuse._torch.rules import resampling
from surefuse._torch.rules.registry import Type, Unsupported, rule, wide
from surefuse._torch.rules.resampling import Resampling

aten = torch.ops.aten

_MODES = {
    **{name: name for name in ("nearest", "nearest-exact")},
    **dict.fromkeys(("linear", "bilinear", "trilinear"), "linear"),
    "bicubic": "cubic",
}
_METHOD = "str mode, bool aligns_corners, float[] scales, bool is_disputed"


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """PyTorch's function checks the arguments, and gives the shape and the dtype. Its nodes are then dead."""
    if mode in _MODES and _is_widened_by_autocast(input):
        input = input.float()
    model = functional.interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * (input.ndim - 2)
    scales = [] if scale_factor is None or recompute_scale_factor else factors
    if mode not in _MODES or antialias or dispatching.is_transformed():
        return model
    if not all(isinstance(each, (int, float)) for each in scales):
        return model
    if _is_too_long(*input.shape[2:], *model.shape[2:]):
        return model
    axes = zip(input.shape[2:], model.shape[2:], scales, strict=False)
    is_disputed = not align_corners and any(_is_disputed(mode, *axis) for axis in axes)
    if not input.is_floating_point() and not is_disputed:
        return model
    method = mode, bool(align_corners), [*map(float, scales)], is_disputed
    return _FORWARD(input.to(model.dtype), model.shape[2:], *method)


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: Any = None,
) -> Any:
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Any:
    return interpolate(input, size, scale_factor)


def _is_widened_by_autocast(x: Tensor) -> bool:
    """Tracing takes the operator apart before autocast has seen it."""
    return x.is_cuda and torch.is_autocast_enabled("cuda") and x.dtype in (torch.float16, torch.bfloat16)


def _is_too_long(*extents: Any) -> bool:
    return any(extent > resampling.LONGEST_AXIS for extent in extents)


def _is_disputed(mode: str, source: Any, target: Any, scale: float) -> bool:
    """Some of eager's kernels ignore the scale if the size is kept, or for "nearest" doubled. Some do not."""
    factor = math.floor(scale)
    has_shortcut = factor == 1 or (factor == 2 and mode == "nearest")
    return has_shortcut and scale != factor and bool(target == factor * source)


def _aten_operator(mode: str, rank: int, suffix: str) -> Any:
    name = "_upsample_nearest_exact" if mode == "nearest-exact" else f"upsample_{mode}"
    return getattr(aten, f"{name}{rank}d{suffix}").default


def _eagerly(
    suffix: str, x: Tensor, sizes: Any, mode: str, aligns_corners: bool, scales: Any, is_disputed: bool
) -> Any:
    corners = [] if mode.startswith("nearest") else [aligns_corners]
    result = _aten_operator(mode, x.ndim - 2, suffix)(x, *sizes, *corners, *scales)
    return result.contiguous(memory_format=suggest_memory_format(x))


def _blank(x: Tensor, size: Any, *method: Any) -> Tensor:
    shape = (*x.shape[:2], *size)
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=suggest_memory_format(x))


def _forward(x: Tensor, size: Any, *method: Any) -> Any:
    return _eagerly("", x, [size], *method)


def _backward(grad: Tensor, size: Any, users: Any, *method: Any) -> Any:
    return _eagerly("_backward", grad, [grad.shape[2:], [*grad.shape[:2], *size]], *method)


def _most_users(source: Any, target: Any, mode: str, aligns_corners: bool, scale: float | None) -> Any:
    """A small count is unrolled, so with dynamic sizes the graph is guarded on it."""
    taps = resampling.TAPS[_MODES[mode]]
    if aligns_corners:
        source, target = torch.sym_max(source - 1, 1), target - 1
    elif scale:
        return math.ceil(taps * scale) + 1
    count = (taps * target + source - 1) // source + 1
    return int(count) if count <= resampling.MOST_UNROLLED else count


def _keep_method(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.size, ctx.method = inputs[0].shape[2:], inputs[-4:]


def _gathered_gradient(grad: Tensor, size: Any, *method: Any) -> Any:
    mode, aligns_corners, scales, _ = method
    columns = zip(size, grad.shape[2:], scales or [None] * len(size), strict=True)
    users = [_most_users(source, target, mode, aligns_corners, scale) for source, target, scale in columns]
    return _BACKWARD(grad, size, users, *method)


def _gradient(ctx: Any, grad: Tensor) -> Any:
    return _gathered_gradient(grad, ctx.size, *ctx.method), *[None] * 5


def gradient_decompositions() -> dict[Any, Callable[..., Any]]:
    """For graphs that name ATen's gradients themselves, as those of compiled autograd do."""
    ranks = {
        "nearest": (1, 2, 3),
        "nearest-exact": (1, 2, 3),
        "linear": (1,),
        "bilinear": (2,),
        "trilinear": (3,),
        "bicubic": (2,),
    }
    return {
        _aten_operator(mode, rank, "_backward"): functools.partial(_aten_gradient, mode)
        for mode in ranks
        for rank in ranks[mode]
    }


def _aten_gradient(mode: str, grad: Tensor, output_size: Any, input_size: Any, *options: Any) -> Any:
    """Leaves it to PyTorch where `interpolate` would not have come to this method either."""
    aligns_corners, *given = (False, *options) if mode.startswith("nearest") else options
    size, scales = input_size[2:], [each for each in given if each is not None]
    axes = list(zip(size, output_size, scales, strict=False))
    are_scales_plain = len(scales) in (0, len(size)) and all(
        target == math.floor(source * scale) and not _is_disputed(mode, source, target, scale)
        for source, target, scale in axes
    )
    if not (are_scales_plain and grad.is_floating_point()) or _is_too_long(*size, *output_size):
        return NotImplemented
    is_disputed = False
    result = _gathered_gradient(grad, size, mode, aligns_corners, scales, is_disputed)
    # These of eager's kernels ignore the layout of `grad`.
    is_contiguous = mode == "bicubic" or (mode.startswith("nearest") and grad.ndim == 5)
    return result.contiguous() if is_contiguous else result


def _second_gradient(ctx: Any, grad: Tensor) -> Any:
    return _FORWARD(grad, ctx.size, *ctx.method), *[None] * 6


def _define(name: str, function: Any, sizes: str, gradient: Any) -> Any:
    schema = f"(Tensor x, {sizes}, {_METHOD}) -> Tensor"
    operator = torch.library.custom_op(f"surefuse::{name}", function, mutates_args=(), schema=schema)
    operator.register_fake(_blank)
    operator.register_autograd(gradient, setup_context=_keep_method)
    return getattr(torch.ops.surefuse, name)


_FORWARD = _define("interpolate", _forward, "SymInt[] size", _gradient)
_BACKWARD = _define("interpolate_backward", _backward, "SymInt[] size, SymInt[] users", _second_gradient)


def _axes(
    source: Any, target: Any, dtype: str, mode: str, aligns_corners: bool, scales: Any, is_disputed: bool
) -> list[Resampling]:
    if is_disputed:
        raise Unsupported("at this size, what its scale means depends on which kernel eager chooses")
    count = len(source) - 2
    precision = "f64" if dtype == "f64" and not mode.startswith("nearest") else "f32"
    return [
        Resampling(axis, _MODES[mode], aligns_corners, source[axis], target[axis], scale, precision)
        for axis, scale in zip(range(-count, 0), scales or [None] * count, strict=True)
    ]


def _resampled(x: Any, axes: Sequence[Resampling]) -> Any:
    return axes[-1].forward(x, lambda tap: _resampled(tap, axes[:-1])) if axes else x


@rule("surefuse.interpolate")
def _forward_rule(out: Type, x: Any, size: Any, mode: str, *method: Any) -> Any:
    values = x if mode.startswith("nearest") else wide(x)
    return _resampled(values, _axes(x.shape, out.shape, out.dtype, mode, *method))


@rule("surefuse.interpolate_backward")
def _backward_rule(out: Type, grad: Any, size: Any, users: Any, *method: Any) -> Any:
    result = wide(grad)
    for each, count in zip(_axes(out.shape, grad.shape, out.dtype, *method), users, strict=True):
        result = each.backward(result, count)
    return result
