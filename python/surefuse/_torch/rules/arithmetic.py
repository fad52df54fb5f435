"""Arithmetic, comparisons, logic and casts."""

import functools
import math
from typing import Any

import torch
import torch._inductor.inductor_prims  # defines prims.fma

from surefuse import _functions as sf
from surefuse import _native
from surefuse._torch.rules.registry import (
    Kind,
    Type,
    decompose,
    elementwise,
    is_constant,
    is_float,
    operand,
    promoted,
    rule,
    wide,
)
from surefuse._torch.rules.scalars import (
    checked,
    comparable,
    dtype_of,
    filler,
    is_number,
    is_scalar,
    limits,
    opmath,
    required,
    rounded,
    unrounded,
)
from surefuse._tracing import Tensor, call

_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp exp2 expm1 floor
    copysign lerp log log10 log1p log2 maximum minimum neg reciprocal rsqrt sign sin sinh sqrt tan tanh
    trunc"""
_RENAMED = {
    "sgn": "sign",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "bitwise_not": "not",
    "bitwise_left_shift __lshift__": "shift_left",
    "bitwise_right_shift __rshift__": "shift_right",
}
# The exponents for which eager, and the language, do not call `pow`.
_SPECIAL_EXPONENTS = (0, 1, 2, 3, 0.5, -0.5, -1, -2)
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
decompose("isneginf isposinf linalg_cross sinc special_entr")


def _predicate(function: str, out: Type, *operands: Any) -> Any:
    x, *others = operands
    if others and is_number(others[0]) and is_float(dtype_of(others[0])) and not is_float(x.dtype):
        x = x.astype(torch.get_default_dtype())  # where the language would always take f32
    return call(function, x, *(operand(each, x.dtype) if isinstance(each, int) else each for each in others))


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


def _term(out: Type, x: Any) -> Any:
    """An operand of a sum, or the first of a product or a quotient. Only the CPU rounds a scalar there."""
    return (rounded if out.as_on_cpu else unrounded)(x, out.dtype)


def _times(x: Any, factor: Any, dtype: str) -> Any:
    return x if is_constant(factor, 1) else x * wide(checked(factor, dtype))


@rule("add", Kind.ELEMENTWISE, takes_values=True)
def _add(out: Type, a: Any, b: Any, alpha: Any = 1) -> Any:
    return _term(out, a) + _times(_term(out, b), alpha, out.dtype if out.as_on_cpu else opmath(out.dtype))


@rule("sub", Kind.ELEMENTWISE, takes_values=True)
def _sub(out: Type, a: Any, b: Any, alpha: Any = 1) -> Any:
    return _term(out, a) - _term(out, b) if is_constant(alpha, 1) else _add(out, a, b, -alpha)


@rule("rsub", Kind.ELEMENTWISE, takes_values=True)
def _rsub(out: Type, a: Any, b: Any, alpha: Any = 1) -> Any:
    return _sub(out, b, a, alpha)


@rule("mul", Kind.ELEMENTWISE, takes_values=True)
def _mul(out: Type, a: Any, b: Any) -> Any:
    return _term(out, a) * unrounded(b, out.dtype)


@rule("addcmul", Kind.ELEMENTWISE, takes_values=True)
def _addcmul(out: Type, x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Any:
    return operand(x, out.dtype) + _times(operand(a, out.dtype), value, opmath(out.dtype)) * _term(out, b)


@rule("addcdiv", Kind.ELEMENTWISE, takes_values=True)
def _addcdiv(out: Type, x: Tensor, a: Tensor, b: Tensor, value: Any = 1) -> Any:
    x, a, b = (operand(each, out.dtype) for each in (x, a, b))
    return x + _times(a, value, opmath(out.dtype)) / b


@rule("prims.fma", Kind.ELEMENTWISE, takes_values=True)
def _fma(out: Type, a: Tensor, factor: Any, x: Tensor) -> Any:
    """Dynamo writes `add_`, `addcmul_` and `addcdiv_` with this. The factor was their `alpha` or `value`."""
    if is_number(factor):
        factor = checked(factor, opmath(out.dtype))
    factor = operand(factor, out.dtype if factor.ndim else opmath(out.dtype))
    return operand(x, out.dtype) + operand(a, out.dtype) * factor


def _unless_by_zero(out: Type, result: Any, divisor: Any) -> Any:
    """On a GPU, eager gives any value for an integer that is divided by 0."""
    if is_float(out.dtype) or not out.on_cpu:
        return result
    if isinstance(divisor, int):
        return required(result, divisor % 256 ** _native.size_of(out.dtype) != 0, "divisor")
    return required(result, sf.cast(divisor, out.dtype) != 0, "divisor")


@rule("div", Kind.ELEMENTWISE, takes_values=True)
def _div(out: Type, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    dividend, divisor = _term(out, a), unrounded(b, out.dtype)
    if rounding_mode is None:
        # On a GPU eager multiplies by a scalar's reciprocal. The fence has that rounded correctly.
        inverts = is_scalar(b) and not is_scalar(a) and not out.on_cpu and not out.portable
        return dividend * sf.fence(1 / divisor) if inverts else dividend / divisor
    if rounding_mode == "floor":
        return _unless_by_zero(out, dividend // divisor, b)
    if is_float(out.dtype) and not is_scalar(b):  # eager rounds such a quotient to its dtype first
        return sf.trunc((dividend / divisor).astype(out.dtype))
    return _unless_by_zero(out, sf.trunc_divide(dividend, divisor), b)


@rule("floor_divide", Kind.ELEMENTWISE, takes_values=True)
def _floor_divide(out: Type, a: Any, b: Any) -> Any:
    return _div(out, a, b, "floor")


def _remainder(function: str, out: Type, a: Any, b: Any) -> Any:
    return _unless_by_zero(out, call(function, rounded(a, out.dtype), rounded(b, out.dtype)), b)


for _name in ("fmod", "remainder"):
    rule(_name, Kind.ELEMENTWISE, takes_values=True)(functools.partial(_remainder, _name))


def _times_logarithm(logarithm: str, out: Type, a: Any, b: Any) -> Any:
    a, b = rounded(a, out.dtype), rounded(b, out.dtype)
    return sf.where((a == 0) & ~sf.isnan(b), 0, a * call(logarithm, b))


for _name, _function in {"xlogy": "log", "special_xlog1py": "log1p"}.items():
    rule(_name, Kind.ELEMENTWISE, takes_values=True)(functools.partial(_times_logarithm, _function))


@rule("pow", Kind.ELEMENTWISE, takes_values=True)
def _pow(out: Type, base: Any, exponent: Any) -> Any:
    x = rounded(base, out.dtype)
    if not is_number(exponent):
        return x ** rounded(exponent, out.dtype)
    is_known = isinstance(exponent, (int, float))
    if not is_float(out.dtype):
        x = required(x, comparable(exponent) >= 0, "value")
    has_roots = not (out.as_on_cpu and out.dtype == "f16")  # which differ from `pow` at -0 and -inf
    specials = [each for each in _SPECIAL_EXPONENTS if has_roots or abs(each) != 0.5]
    if is_known and exponent in specials:
        return x if exponent == 1 else x**exponent
    power = x ** wide((rounded if out.dtype == "f32" else checked)(exponent, out.dtype))
    if is_float(out.dtype) and not is_known:
        for special in specials:
            power = sf.where(comparable(exponent) == special, x**special, power)
    return power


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
    largest = limits(x.dtype)[1]
    result = sf.where(x == math.inf, largest if above is None else above, x)
    result = sf.where(x == -math.inf, -largest if below is None else below, result)
    return sf.where(sf.isnan(x), 0.0 if nan is None else nan, result)


@rule("where", Kind.ELEMENTWISE, takes_values=True)
def _where(out: Type, condition: Tensor, a: Any, b: Any) -> Tensor:
    return sf.where(condition.astype("bool"), sf.cast(a, out.dtype), sf.cast(b, out.dtype))


@rule("masked_fill", Kind.ELEMENTWISE, takes_values=True)
def _masked_fill(out: Type, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return _where(out, mask, checked(value, out.dtype), x)


@rule("clone lift_fresh_copy _to_copy prims.clone prims.convert_element_type", Kind.ELEMENTWISE)
def _convert(out: Type, x: Tensor, *dtype: Any, **layout: Any) -> Tensor:
    return x


@rule("copy fill", Kind.ELEMENTWISE, takes_values=True)
def _copy(out: Type, target: Tensor, source: Any, non_blocking: bool = False) -> Any:
    return filler(out, source) if is_number(source) else source


@rule("copy_", Kind.MUTATION)
def _overwrite(out: Type, target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return source.expand(out.shape)
