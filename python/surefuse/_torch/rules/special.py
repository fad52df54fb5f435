"""Special functions, composed of elementary ones. They compute in f64, which absorbs what cancels in them."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Kind, Type, decompose, rule
from surefuse._tracing import Tensor

# From this argument on, eight terms of the series in Bernoulli numbers are exact in f64.
_SHIFT = 12
_TERMS = 8

decompose("mvlgamma special_log_ndtr")


def _in_f64(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(formula: Callable[..., Any]) -> Callable[..., Any]:
        def function(out: Type, *operands: Any) -> Any:
            return formula(*(each.astype("f64") if isinstance(each, Tensor) else each for each in operands))

        rule(names, Kind.ELEMENTWISE)(function)
        return formula

    return register


@functools.cache
def _bernoulli(n: int) -> Fraction:
    return -sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(-(n == 0))) / (n + 1)


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """The constant term comes first."""
    return functools.reduce(
        lambda total, each: total * x + float(each), coefficients[-2::-1], float(coefficients[-1])
    )


def _bernoulli_series(x: Any, divisor: Callable[[int], int]) -> Any:
    """The sum of B(n) / (divisor(n) * x^n) over even n."""
    return _polynomial(1 / (x * x), [0, *(_bernoulli(n) / divisor(n) for n in range(2, 2 * _TERMS + 1, 2))])


def _angle(x: Any) -> Any:
    """Has the tangent of `pi * x`, and its sine but for the sign."""
    return (x - sf.round(x)) * math.pi


@_in_f64("lgamma")
def _lgamma(x: Any) -> Any:
    y = sf.where(x < 0.5, 1 - x, x)
    z = sf.where(y < _SHIFT, y + _SHIFT, y)
    stirling = (
        (z - 0.5) * sf.log(z)
        - z
        + math.log(2 * math.pi) / 2
        + z * _bernoulli_series(z, lambda n: n * (n - 1))
    )
    value = stirling - sf.log(sf.where(y < _SHIFT, math.prod(y + k for k in range(_SHIFT)), 1))
    value = sf.where(x < 0.5, math.log(math.pi) - sf.log(abs(sf.sin(_angle(x)))) - value, value)
    return sf.where(sf.isinf(x), math.inf, sf.where((x == 1) | (x == 2), 0, value))


@_in_f64("digamma")
def _digamma(x: Any) -> Any:
    y = sf.where(x < 0, 1 - x, x)
    z = y + _SHIFT
    value = (
        sf.log(z)
        - 0.5 / z
        - _bernoulli_series(z, lambda n: n)
        - sum(1 / (y + k) for k in range(1, _SHIFT))
        - 1 / y
    )
    return sf.where(x < 0, sf.where(x == sf.floor(x), math.nan, value - math.pi / sf.tan(_angle(x))), value)


def _hurwitz_zeta(s: Any, q: Any) -> Any:
    """The first terms of the sum, and the Euler-Maclaurin formula for the rest. It needs q > 0."""
    z = q + _SHIFT
    tail, factor = z / (s - 1) + 0.5, s / z
    for n in range(2, 2 * _TERMS + 1, 2):
        tail = tail + factor * float(_bernoulli(n) / math.factorial(n))
        factor = factor * (s + (n - 1)) * (s + n) / (z * z)
    return sum((q + k) ** -s for k in range(_SHIFT)) + tail * z**-s


@_in_f64("polygamma")
def _polygamma(order: int, x: Any) -> Any:
    if order == 0:
        return _digamma(x)
    # The sum over all integers k of (x + k)^-(order + 1) is a polynomial in cot(pi x).
    whole = [0.0, math.pi]
    for n in range(1, order + 1):
        slope = [power * coefficient * math.pi / n for power, coefficient in enumerate(whole)][1:]
        whole = [a + b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    sign = (-1) ** (order + 1)
    half = _hurwitz_zeta(order + 1, sf.where(x < 0, 1 - x, x))
    total = sf.where(x < 0, _polynomial(1 / sf.tan(_angle(x)), whole) - sign * half, half)
    return sf.where(x == math.inf, 0, total) * float(sign * math.factorial(order))


@_in_f64("special_erfcx")
def _erfcx(x: Any) -> Any:
    """Before erfc underflows, the asymptotic series takes over."""
    odd_factorials = [math.prod(range(1, 2 * n, 2)) for n in range(_TERMS)]
    series = _polynomial(-0.5 / (x * x), odd_factorials) / (x * math.sqrt(math.pi))
    return sf.where(x > 25, series, sf.exp(x * x) * sf.erfc(x))


def _inverse_erf(y: Any, rest: Any) -> Any:
    """For y >= 0, where `rest` is 1 - y in full precision."""
    # Winitzki's approximation is good to 0.4%, and each of Halley's steps triples the digits.
    logarithm = sf.where(y < 0.5, sf.log1p(-y * y), sf.log(rest * (1 + y)))
    middle, product = 2 / (math.pi * 0.147) + logarithm / 2, logarithm / -0.147
    x: Any = sf.sqrt(product / (sf.sqrt(middle * middle + product) + middle))
    for _ in range(4):
        error = sf.where(y < 0.5, sf.erf(x) - y, rest - sf.erfc(x))
        x = x - error / (sf.exp(-x * x) * (2 / math.sqrt(math.pi)) + x * error)
    return sf.where(rest == 0, math.inf, x)


@_in_f64("erfinv")
def _erfinv(x: Any) -> Any:
    return sf.copysign(_inverse_erf(abs(x), 1 - abs(x)), x)


@_in_f64("special_ndtri")
def _ndtri(p: Any) -> Any:
    return sf.copysign(_inverse_erf(abs(2 * p - 1), 2 * sf.minimum(p, 1 - p)), p - 0.5) * math.sqrt(2)


def _bessel_i(order: int, is_scaled: bool, x: Any) -> Any:
    """The power series up to 20, where it needs 40 terms, and then the asymptotic one, which needs 20."""
    size = abs(x)
    power = [Fraction(1, math.factorial(k) * math.factorial(k + order)) for k in range(40)]
    near = _polynomial(x * x / 4, power) * (size / 2) ** order
    asymptotic = [
        math.prod(((2 * j + 1) ** 2 - 4 * order) / (8 * j + 8) for j in range(k)) for k in range(20)
    ]
    far = _polynomial(1 / size, asymptotic) / sf.sqrt(size * (2 * math.pi))
    value = (
        sf.where(size < 20, near * sf.exp(-size), far)
        if is_scaled
        else sf.where(size < 20, near, far * sf.exp(size))
    )
    return sf.copysign(value, x) if order else value


for _order in (0, 1):
    _name = "special_i1" if _order else "i0"
    _in_f64(f"{_name} special_modified_bessel_i{_order}")(functools.partial(_bessel_i, _order, False))
    _in_f64(f"special_i{_order}e")(functools.partial(_bessel_i, _order, True))
