"""Layer, RMS, batch, group and weight normalization, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from surefuse import _functions as sf
from surefuse._torch.rules.reductions import in_fixed_order
from surefuse._torch.rules.registry import Type, is_constant, rule, wide
from surefuse._tracing import Tensor

Results = tuple[Any, ...]
Affine = Tensor | None


def affine(x: Any, weight: Affine, bias: Affine = None) -> Any:
    x = x if weight is None else x * weight.astype(x.dtype)
    return x if bias is None else x + bias.astype(x.dtype)


def _normalize(x: Tensor, axes: list[int], eps: Any) -> Results:
    """The normalized values, the mean, the variance and its inverse root, in the form of `layer_norm`."""
    variance, mean = sf.var_mean(wide(x), axes, True, 0)
    centered = wide(x) - mean
    rstd = sf.rsqrt(variance + eps)
    return centered * rstd, mean, variance, rstd


def _center(grad: Any, x: Tensor, mean: Any, axes: list[int]) -> tuple[Any, Any]:
    """The deviations from a saved mean, and the sum of their products with `grad`.

    Rounding a mean to f32 can take as much as f32 elements differ by. That is found again, in the same pass.
    """
    centered = wide(x) - mean
    products = sf.sum(grad * centered, axes, True)
    if x.dtype != "f32":
        return centered, products
    lost = sf.mean(centered, axes, True)
    return centered - lost, products - lost * sf.sum(grad, axes, True)


def _count(x: Tensor, axes: list[int]) -> Any:
    return math.prod(x.shape[axis] for axis in axes)


def _input_gradient(grad: Any, x: Tensor, mean: Any, rstd: Any, axes: list[int]) -> tuple[Any, Any]:
    """From the gradient of the normalized values, which it gives too."""
    centered, products = _center(grad, x, mean, axes)
    normed, slope = centered * rstd, products / _count(x, axes) * rstd
    return rstd * (grad - sf.mean(grad, axes, True) - normed * slope), normed


def _split_axes(x: Tensor, normalized_shape: Sequence[Any]) -> tuple[list[int], list[int]]:
    leading = x.ndim - len(normalized_shape)
    return list(range(leading)), list(range(leading, x.ndim))


@rule("native_layer_norm")
def _layer_norm(
    out: Type, x: Tensor, shape: Sequence[Any], weight: Affine, bias: Affine, eps: Any
) -> Results:
    normed, mean, _, rstd = _normalize(x, _split_axes(x, shape)[1], eps)
    return affine(normed, weight, bias), mean, rstd


@rule("native_layer_norm_backward")
def _layer_norm_backward(
    out: Type,
    grad: Tensor,
    x: Tensor,
    shape: Sequence[Any],
    mean: Tensor,
    rstd: Tensor,
    weight: Affine,
    *rest: Any,
) -> Results:
    rows, columns = _split_axes(x, shape)
    dx, normed = _input_gradient(affine(wide(grad), weight), x, wide(mean), wide(rstd), columns)
    return dx, sf.sum(wide(grad) * normed, rows), sf.sum(wide(grad), rows)


@rule("_fused_rms_norm")
def _rms_norm(out: Type, x: Tensor, shape: Sequence[Any], weight: Affine, eps: Any) -> Results:
    x = wide(x)
    if eps is None:
        eps = torch.finfo(torch.float64 if x.dtype == "f64" else torch.float32).eps
    rstd = sf.rsqrt(sf.mean(x * x, _split_axes(x, shape)[1], True) + eps)
    return affine(x * rstd, weight), rstd


@rule("_fused_rms_norm_backward")
def _rms_norm_backward(
    out: Type, grad: Tensor, x: Tensor, shape: Sequence[Any], rstd: Tensor, weight: Affine, wanted: Any
) -> Results:
    rows, columns = _split_axes(x, shape)
    rstd = wide(rstd).reshape([*x.shape[: len(rows)], *[1] * len(columns)])
    normed, weighted = wide(x) * rstd, affine(wide(grad), weight)
    return rstd * (weighted - normed * sf.mean(weighted * normed, columns, True)), sf.sum(
        wide(grad) * normed, rows
    )


def _by_channel(x: Tensor, *vectors: Affine) -> list[Any]:
    shape = [1, x.shape[1], *[1] * (x.ndim - 2)]
    return [None if vector is None else vector.reshape(shape).astype(wide(x).dtype) for vector in vectors]


def batch_axes(x: Tensor) -> list[int]:
    """Instance norm arrives as a batch of one, and its rows must not pass for sums over a batch."""
    return [*([] if is_constant(x.shape[0], 1) else [0]), *range(2, x.ndim)]


@rule("_native_batch_norm_legit_functional")
def _batch_norm(
    out: Type,
    x: Tensor,
    weight: Affine,
    bias: Affine,
    running_mean: Affine,
    running_variance: Affine,
    training: bool,
    momentum: Any,
    eps: Any,
) -> Results:
    scale, shift, old_mean, old_variance = _by_channel(x, weight, bias, running_mean, running_variance)
    if not training:
        rstd = sf.rsqrt(old_variance + eps)
        return affine((wide(x) - old_mean) * rstd, scale, shift), old_mean, rstd, old_mean, old_variance
    normed, mean, variance, rstd = _normalize(x, batch_axes(x), eps)
    results = affine(normed, scale, shift), mean, rstd
    if old_mean is None:
        return results
    count = _count(x, batch_axes(x))
    unbiased = variance * count / (count - 1)
    return (
        *results,
        mean * momentum + old_mean * (1 - momentum),
        unbiased * momentum + old_variance * (1 - momentum),
    )


@rule("_native_batch_norm_legit")
def _batch_norm_without_statistics(out: Type, x: Tensor, weight: Affine, bias: Affine, *rest: Any) -> Results:
    return _batch_norm(out, x, weight, bias, None, None, *rest)


@rule("_native_batch_norm_legit_no_training")
def _batch_norm_for_inference(out: Type, *arguments: Any) -> Results:
    x, weight, bias, mean, variance, momentum, eps = arguments
    return _batch_norm(out, x, weight, bias, mean, variance, False, momentum, eps)[:3]


@rule("_batch_norm_with_update_functional")
def _batch_norm_with_update(out: Type, *arguments: Any) -> Results:
    """Its fourth result is memory for cuDNN."""
    x, weight, bias, mean, variance, momentum, eps = arguments
    results = _batch_norm(out, x, weight, bias, mean, variance, True, momentum, eps)
    return *results[:3], None, *results[3:]


@rule("_batch_norm_no_update")
def _batch_norm_without_update(out: Type, *arguments: Any) -> Results:
    return *_batch_norm_for_inference(out, *arguments), None


@rule("native_batch_norm_backward batch_norm_backward")
def _batch_norm_backward(out: Type, grad: Tensor, x: Tensor, weight: Affine, *rest: Any) -> Results:
    running_mean, running_variance, saved_mean, saved_rstd, training, eps, *_ = rest
    if training and saved_mean.dtype in ("f16", "bf16"):
        # On the CPU a trace saves them in 16 bits, even where eager keeps f32; so compute them again.
        (scale,), (_, mean, _, rstd) = _by_channel(x, weight), _normalize(x, batch_axes(x), eps)
    elif training:
        scale, mean, rstd = _by_channel(x, weight, saved_mean, saved_rstd)
    else:
        scale, mean, variance = _by_channel(x, weight, running_mean, running_variance)
        rstd = sf.rsqrt(variance + eps)
    grad, axes = wide(grad), batch_axes(x)
    # The sums need no `rstd` for each element, and serve the input's gradient too.
    bias_grad = sf.sum(grad, axes, True)
    if not training:
        return grad * affine(rstd, scale), sf.sum(grad * (wide(x) - mean), axes, True) * rstd, bias_grad
    centered, products = _center(grad, x, mean, axes)
    weight_grad, count = products * rstd, _count(x, axes)
    grad = grad - bias_grad / count - centered * (weight_grad * rstd / count)
    return grad * affine(rstd, scale), weight_grad, bias_grad


def by_group(x: Tensor, groups: int, *vectors: Affine) -> list[Any]:
    """The tensor as [batch, group, channel, ...], and then vectors of its channels to go with it."""
    batch, channels, *rest = x.shape
    shape = [groups, channels // groups, *[1] * len(rest)]
    grouped = x.reshape([batch, groups, channels // groups, *rest])
    return [grouped, *(None if vector is None else vector.reshape(shape) for vector in vectors)]


@rule("native_group_norm")
def _group_norm(out: Type, x: Tensor, weight: Affine, bias: Affine, *rest: Any) -> Results:
    *_, groups, eps = rest
    grouped, scale, shift = by_group(x, groups, weight, bias)
    normed, mean, _, rstd = _normalize(grouped, list(range(2, grouped.ndim)), eps)
    return affine(normed, scale, shift), mean, rstd


@rule("native_group_norm_backward")
def _group_norm_backward(
    out: Type, grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Affine, *rest: Any
) -> Results:
    *_, groups, _ = rest
    grouped, scale = by_group(x, groups, weight)
    grad = wide(by_group(grad, groups)[0])
    mean, rstd = (wide(each).reshape([*each.shape, *[1] * (grouped.ndim - 2)]) for each in (mean, rstd))
    # Each channel's sums serve its group's, and those over the batch, in any layout.
    pixels, count = list(range(3, grouped.ndim)), _count(grouped, list(range(2, grouped.ndim)))
    centered = wide(grouped) - mean
    totals, products = sf.sum(grad, pixels, True), sf.sum(grad * centered, pixels, True)
    if x.dtype == "f32":  # as in `_center`
        lost = sf.sum(sf.sum(centered, pixels, True), 2, True) / count
        centered, products = centered - lost, products - lost * totals
    offset, slope = (sf.sum(affine(each, scale), 2, True) / count for each in (totals, products))
    dx = rstd * (affine(grad, scale) - offset - centered * (slope * rstd * rstd))
    return dx, sf.sum(products * rstd, 0), sf.sum(totals, 0)


@rule("_weight_norm_interface")
def _weight_norm(out: Type, direction: Tensor, length: Tensor, axis: int = 0) -> Results:
    others = [each for each in range(direction.ndim) if each != axis]
    others, squares = in_fixed_order(out, others, sf.square(wide(direction)))
    norm = sf.sqrt(sf.sum(squares, others, True))
    return wide(direction) * (wide(length).reshape(norm.shape) / norm), norm


@rule("_weight_norm_interface_backward")
def _weight_norm_backward(
    out: Type, grad: Tensor, direction: Tensor, length: Tensor, norm: Tensor, axis: int
) -> Results:
    others = [each for each in range(direction.ndim) if each != axis]
    others, terms = in_fixed_order(out, others, wide(grad) * wide(direction))
    projection = sf.sum(terms, others, True)
    length, norm = wide(length).reshape(projection.shape), wide(norm).reshape(projection.shape)
    return length / norm * (wide(grad) - wide(direction) * (projection / (norm * norm))), projection / norm
