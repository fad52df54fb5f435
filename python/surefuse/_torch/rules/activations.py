"""Activations, dropout, and their gradients."""

import functools
import math
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.registry import (
    Kind,
    Type,
    decompose,
    elementwise,
    operand,
    promoted,
    rule,
    scaled,
    wide,
)
from surefuse._torch.rules.scalars import is_probability, required
from surefuse._tracing import Tensor

_MISH_LIMIT = 22
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
# Minimax fits of Phi(-a) exp(a^2 / 2), highest power first. The first is in a, and leaves GELU's slope within
# 2^-17. Past its limit, eager takes the tail for zero. The second is in 1 / (1 + 0.3 a).
_COARSE_TAIL_LIMIT = 5.5
_COARSE_TAIL_SERIES = (
    *(3.29570023e-07, -9.97157508e-06, 0.000133227793, -0.00104479149, 0.00542402013, -0.0201242274),
    *(0.056921815, -0.130059014, 0.249194582, -0.398858532, 0.5),
)
_TAIL_SERIES = (
    *(0.0354182573, -0.155292836, 0.201343133, -0.0471939621),
    *(0.123953638, 0.101725132, 0.1203882, 0.11965845),
)

elementwise(
    {
        "relu": sf.relu,
        "sigmoid": sf.sigmoid,
        "silu": sf.silu,
        "gelu": sf.gelu,
        "mish": sf.mish,
        "softplus": sf.softplus,
        "leaky_relu": sf.leaky_relu,
        "elu": lambda x, alpha=1, scale=1, input_scale=1: sf.where(
            x > 0, scaled(x, scale), scaled(sf.expm1(scaled(x, input_scale)), alpha * scale)
        ),
        "hardsigmoid": lambda x: sf.clamp(x + 3, 0, 6) / 6,
        "hardswish": lambda x: x * sf.clamp(x + 3, 0, 6) / 6,
        "_prelu_kernel": lambda x, slope: sf.where(x > 0, x, x * slope),
        "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
        "tanh_backward": lambda grad, y: grad * (1 - y * y),
        "silu_backward": lambda grad, x: grad * sf.sigmoid(x) * (1 + x * (1 - sf.sigmoid(x))),
        "native_dropout_backward": lambda grad, mask, scale: grad * mask * scale,
    }
)
decompose(
    """_prelu_kernel_backward glu glu_backward hardsigmoid_backward leaky_relu_backward log_sigmoid_backward
    rrelu_with_noise_backward softplus_backward"""
)


def _linear_where(out: Type, is_linear: Any, linear: Any, curved: Any, x: Tensor) -> Tensor:
    """A gradient in two pieces. At a NaN the CPU takes the curved one, and a GPU the linear one."""
    return sf.where(is_linear if out.as_on_cpu else is_linear | sf.isnan(x), linear, curved)


@rule("elu_backward", Kind.ELEMENTWISE, takes_values=True)
def _elu_backward(
    out: Type, grad: Tensor, alpha: Any, scale: Any, input_scale: Any, is_result: bool, x: Tensor
) -> Tensor:
    grad, x = operand(grad, out.dtype), operand(x, out.dtype)
    curve = x + alpha * scale if is_result else scaled(sf.exp(scaled(x, input_scale)), alpha * scale)
    return _linear_where(out, x > 0, scaled(grad, scale), scaled(grad, input_scale) * curve, x)


@rule("hardswish_backward", Kind.ELEMENTWISE)
def _hardswish_backward(out: Type, grad: Tensor, x: Tensor) -> Tensor:
    grad, x = operand(grad, out.dtype), operand(x, out.dtype)
    return _linear_where(out, x >= 3, grad, sf.where(x <= -3, 0, grad * (x / 3 + 0.5)), x)


@promoted("celu")
def _celu(x: Tensor, alpha: Any = 1) -> Any:
    return required(sf.where(x > 0, x, sf.expm1(x / alpha) * alpha), alpha != 0, "value")


def _polynomial(x: Any, terms: tuple[float, ...]) -> Any:
    return functools.reduce(lambda total, term: total * x + term, terms)


def _gelu_slope(x: Any, is_coarse: bool) -> Any:
    """In f32. The normal distribution and its density share one exponential, with no `erfc`."""
    distance = abs(x)
    if is_coarse:
        tail = _polynomial(sf.minimum(distance, _COARSE_TAIL_LIMIT), _COARSE_TAIL_SERIES)
    else:
        inverse = 1 / (distance * 0.3 + 1)
        tail = _polynomial(inverse, _TAIL_SERIES) * inverse
    left = (tail - distance * _PEAK_DENSITY) * sf.exp2(x * x * (-0.5 / math.log(2)))
    return sf.where(x < 0, left, 1 - left)


@rule("gelu_backward", Kind.ELEMENTWISE)
def _gelu_backward(out: Type, grad: Any, x: Any, approximate: str = "none") -> Any:
    grad, x = operand(grad, out.dtype), operand(x, out.dtype)
    if approximate == "none" and out.dtype != "f64":
        return grad * _gelu_slope(x, is_coarse=out.dtype != "f32")
    if approximate == "none":
        return grad * (sf.erfc(x * -math.sqrt(0.5)) * 0.5 + x * (sf.exp(x * x * -0.5) * _PEAK_DENSITY))
    # The forward function is x * sigmoid(u), where u = x * (linear + cubic * x^2).
    linear = math.sqrt(8 / math.pi)
    cubic = 0.044715 * linear
    gate = sf.sigmoid(x * (x * x * cubic + linear))
    return grad * gate * (1 + x * (1 - gate) * (x * x * (3 * cubic) + linear))


@promoted("mish_backward")
def _mish_backward(grad: Tensor, x: Tensor) -> Any:
    # tanh(softplus(x)) is n / (n + 2), where n = e^x (e^x + 2). Past the limit it rounds to 1.
    grown: Any = sf.exp(sf.minimum(x, _MISH_LIMIT))
    inverse = 1 / (grown * (grown + 2) + 2)
    slope = sf.where(x > _MISH_LIMIT, 0, grown * inverse * ((grown + 1) * inverse) * 4)
    return grad * (grown * (grown + 2) * inverse + x * slope)


@rule("log_sigmoid_forward")
def _log_sigmoid(out: Type, x: Tensor) -> tuple[Tensor, Tensor]:
    return sf.log_sigmoid(x), sf.exp(-abs(wide(x)))


@rule("native_dropout", Kind.RANDOM, takes_values=True)
def _dropout(out: Type, x: Tensor, p: Any, train: bool | None, *, seed: Tensor) -> tuple[Any, Any]:
    if train is False:
        return x, True
    kept = required(sf.rand(out.shape, seed) >= p, is_probability(p), "probability")
    return wide(x) * kept * (0.0 if p == 1 else 1 / (1 - p)), kept
