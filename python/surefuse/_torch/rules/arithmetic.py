"""Arithmetic, comparisons, logic and casts."""

import functools
import math
from typing import Any

import torch

from surefuse import _dtypes, _native
from surefuse import _functions as sf
from surefuse._torch.rules.registry import (
    Kind,
    Type,
    decompose,
    elementwise,
    is_float,
    operand,
    promoted,
    rule,
    scaled,
    wide,
)
from surefuse._tracing import Tensor, call

_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1 floor
    copysign lerp log log10 log1p log2 maximum minimum neg reciprocal rsqrt sign sin sinh sqrt tan tanh
    trunc"""
_RENAMED = {
    "sgn": "sign",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "bitwise_left_shift __lshift__": "shift_left",
    "bitwise_right_shift __rshift__": "shift_right",
}
# These give bool, so the language promotes their operands.
_PREDICATES = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    **{name: name for name in ("isnan", "isinf", "signbit")},
    **{f"logical_{name}": f"logical_{name}" for name in ("not", "and", "or", "xor")},
}

elementwise({name: functools.partial(call, name) for name in _SAME_NAME.split()})
elementwise({names: functools.partial(call, function) for names, function in _RENAMED.items()})
elementwise(
    {
        "addcmul": lambda x, a, b, value=1: x + scaled(a, value) * b,
        "addcdiv": lambda x, a, b, value=1: x + scaled(a, value) / b,
        "clamp": sf.clamp,
        "frac": lambda x: x - sf.trunc(x),
        "deg2rad": lambda x: x * (math.pi / 180),
        "rad2deg": lambda x: x * (180 / math.pi),
        "angle": lambda x: sf.where(sf.isnan(x), x, (x < 0).astype(x.dtype) * math.pi),
        "fmax": lambda a, b: sf.where(sf.isnan(b) | (b < a), a, b),
        "fmin": lambda a, b: sf.where(sf.isnan(b) | (a < b), a, b),
        "heaviside": lambda x, at_zero: sf.where(x == 0, at_zero, (x > 0).astype(x.dtype)),
        "logaddexp": lambda a, b: _above_maximum(a, b, sf.log1p(sf.exp(-abs(a - b)))),
        "logaddexp2": lambda a, b: _above_maximum(a, b, sf.log1p(sf.exp2(-abs(a - b))) / math.log(2)),
        "gcd": lambda a, b: _gcd(a, b),
        "lcm": lambda a, b: abs(sf.trunc_divide(a, _gcd(a, b)) * b),
    }
)
decompose("isneginf isposinf logit logit_backward sinc special_entr special_xlog1py xlogy")


def _predicate(function: str, out: Type, *operands: Any) -> Any:
    x, *others = operands
    if others and isinstance(others[0], float) and not is_float(x.dtype):
        x = x.astype(torch.get_default_dtype())  # where the language would always take f32
    return call(function, x, *others)


for _names, _function in _PREDICATES.items():
    rule(_names, Kind.ELEMENTWISE, takes_values=True)(functools.partial(_predicate, _function))


def _above_maximum(a: Tensor, b: Tensor, excess: Tensor) -> Tensor:
    return sf.where(sf.isinf(a) & (a == b), a, sf.maximum(a, b) + excess)


def _gcd(a: Tensor, b: Tensor) -> Tensor:
    a, b = abs(a), abs(b)
    # Euclid's algorithm is slowest on Fibonacci numbers, which gain 0.69 bits a step.
    for _ in range(math.ceil(8 * _native.size_of(a.dtype) / 0.69) + 1):
        a, b = sf.where(b == 0, a, b), sf.fmod(a, b)
    return a


def _factor(x: Any, dtype: str) -> Any:
    """Eager multiplies and divides a 16-bit tensor by a 0-d one without rounding that to 16 bits."""
    is_scalar = isinstance(x, Tensor) and x.ndim == 0
    return operand(x, "f32" if is_scalar and dtype in ("f16", "bf16") else dtype)


@rule("mul", Kind.ELEMENTWISE, takes_values=True)
def _mul(out: Type, a: Any, b: Any) -> Any:
    return operand(a, out.dtype) * _factor(b, out.dtype)


@rule("div", Kind.ELEMENTWISE, takes_values=True)
def _div(out: Type, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    by_tensor = isinstance(b, Tensor) and b.ndim > 0
    a, b = operand(a, out.dtype), _factor(b, out.dtype)
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return a // b
    if is_float(out.dtype) and by_tensor:  # eager rounds such a quotient to its dtype first
        return sf.trunc((a / b).astype(out.dtype))
    return sf.trunc_divide(a, b)


@rule("floor_divide", Kind.ELEMENTWISE, takes_values=True)
def _floor_divide(out: Type, a: Any, b: Any) -> Any:
    return _div(out, a, b, "floor")


def _rounded(x: Any, dtype: str) -> Any:
    """As `operand`, for the operators in which eager rounds a Python number to 16 bits too."""
    is_exact = isinstance(x, (int, float)) and 2 * x in range(-6, 7)  # `pow` and `scaled` look for these
    return operand(sf.cast(x, dtype) if dtype in ("f16", "bf16") and not is_exact else x, dtype)


def _on_rounded(function: str, out: Type, a: Any, b: Any) -> Any:
    return call(function, _rounded(a, out.dtype), _rounded(b, out.dtype))


def _add_or_subtract(function: str, out: Type, a: Any, b: Any, alpha: Any = 1) -> Any:
    if out.as_on_cpu and out.dtype in ("f16", "bf16"):
        a, b, alpha = (_rounded(each, out.dtype) for each in (a, b, alpha))
    else:
        a, b = operand(a, out.dtype), operand(b, out.dtype)
    return call(function, a, scaled(b, alpha))


for _name in ("fmod", "pow", "remainder"):
    rule(_name, Kind.ELEMENTWISE, takes_values=True)(functools.partial(_on_rounded, _name))
for _name in ("add", "sub"):
    rule(_name, Kind.ELEMENTWISE, takes_values=True)(functools.partial(_add_or_subtract, _name))


@rule("rsub", Kind.ELEMENTWISE, takes_values=True)
def _rsub(out: Type, a: Any, b: Any, alpha: Any = 1) -> Any:
    return _add_or_subtract("sub", out, b, a, alpha)


@promoted("round")
def _round(x: Tensor, decimals: int = 0) -> Any:
    if decimals == 0:
        return sf.round(x)
    power = 10.0 ** abs(decimals)
    return sf.round(x * power) / power if decimals > 0 else sf.round(x / power) * power


@rule("ldexp", Kind.ELEMENTWISE)
def _ldexp(out: Type, x: Tensor, exponent: Tensor) -> Any:
    if is_float(exponent.dtype):  # eager makes the power a tensor of its own
        return _mul(out, x, sf.exp2(wide(exponent)).astype(exponent.dtype))
    x = operand(x, out.dtype)
    half = exponent.astype("i64") // 2  # the whole power may be out of range
    return x * sf.exp2(half.astype(x.dtype)) * sf.exp2((exponent - half).astype(x.dtype))


@promoted("hypot")
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = sf.maximum(abs(a), abs(b)), sf.minimum(abs(a), abs(b))
    length = sf.where(small == 0, large, large * sf.sqrt(1 + sf.square(small / large)))
    return sf.where(sf.isinf(a) | sf.isinf(b), math.inf, length)


@rule("nextafter", Kind.ELEMENTWISE)
def _nextafter(out: Type, x: Tensor, toward: Tensor) -> Tensor:
    x, toward = x.astype(out.dtype), toward.astype(out.dtype)
    integer = f"i{8 * _native.size_of(out.dtype)}"
    bits = sf.bitcast(x, integer)
    stepped = sf.bitcast(sf.where((x < toward) == (x > 0), bits + 1, bits - 1), out.dtype)
    tiniest = sf.copysign(sf.from_bits(1, out.dtype), toward).astype(out.dtype)
    moved = sf.where(x == toward, toward, sf.where(x == 0, tiniest, stepped))
    return sf.where(sf.isnan(x) | sf.isnan(toward), math.nan, moved)


@rule("frexp")
def _frexp(out: Type, x: Tensor) -> tuple[Tensor, Tensor]:
    x = wide(x)
    integer, fraction_bits, bias = ("i64", 52, 1023) if x.dtype == "f64" else ("i32", 23, 127)
    is_subnormal = abs(x) < 2.0 ** (1 - bias)
    bits = sf.bitcast(sf.where(is_subnormal, x * 2.0**fraction_bits, x), integer)
    exponent = ((bits >> fraction_bits) & (2 * bias + 1)) - (bias - 1)
    mantissa = sf.bitcast(bits - (exponent << fraction_bits), x.dtype)
    is_regular = sf.isfinite(x) & (x != 0)
    exponent = sf.where(is_subnormal, exponent - fraction_bits, exponent)
    return sf.where(is_regular, mantissa, x), sf.where(is_regular, exponent, 0)


@rule("nan_to_num", Kind.ELEMENTWISE, takes_values=True)
def _nan_to_num(out: Type, x: Tensor, nan: Any = None, above: Any = None, below: Any = None) -> Tensor:
    if not is_float(x.dtype):
        return x
    largest = torch.finfo(getattr(torch, _dtypes.LONG_NAMES[x.dtype])).max
    result = sf.where(x == math.inf, largest if above is None else above, x)
    result = sf.where(x == -math.inf, -largest if below is None else below, result)
    return sf.where(sf.isnan(x), 0.0 if nan is None else nan, result)


@rule("where", Kind.ELEMENTWISE, takes_values=True)
def _where(out: Type, condition: Tensor, a: Any, b: Any) -> Tensor:
    return sf.where(condition.astype("bool"), sf.cast(a, out.dtype), sf.cast(b, out.dtype))


@rule("masked_fill", Kind.ELEMENTWISE, takes_values=True)
def _masked_fill(out: Type, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return _where(out, mask, value, x)


@rule("clone lift_fresh_copy _to_copy prims.clone prims.convert_element_type", Kind.ELEMENTWISE)
def _convert(out: Type, x: Tensor, *dtype: Any, **layout: Any) -> Tensor:
    return x


@rule("copy fill", Kind.ELEMENTWISE, takes_values=True)
def _copy(out: Type, target: Tensor, source: Any, non_blocking: bool = False) -> Any:
    return source


@rule("copy_", Kind.MUTATION)
def _overwrite(out: Type, target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return source.expand(out.shape)
