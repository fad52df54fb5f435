"""Special functions, composed of elementary ones.

Those that losses and distributions use compute in their own precision. The others compute in f64, which
absorbs what cancels in them.
"""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from surefuse import _functions as sf
from surefuse._torch.rules.registry import Kind, Type, decompose, promoted, rule
from surefuse._tracing import Tensor


class _Lengths(NamedTuple):
    """What it takes for a method's own error to be less than a dtype's rounding."""

    shift: int  # the argument from which the series in Bernoulli numbers is used
    bernoulli_terms: int
    gamma_terms: int  # of the Taylor series of lgamma around 2, within 1/2 of it
    sine_terms: int  # of that of sin(pi * t), within 1/2 of 0
    bessel_seam: int  # the argument from which the asymptotic series of I(x) is used
    bessel_terms: tuple[int, int]  # of its power series, and of that one


_F32 = _Lengths(
    shift=4, bernoulli_terms=4, gamma_terms=11, sine_terms=6, bessel_seam=9, bessel_terms=(17, 11)
)
_F64 = _Lengths(
    shift=12, bernoulli_terms=8, gamma_terms=26, sine_terms=11, bessel_seam=20, bessel_terms=(40, 20)
)
_EULER_GAMMA = 0.5772156649015329

# Minimax fits of erfinv(x) / x in Giles's variable w = -log(1 - x^2), to a relative 2.5 * 2^-24. The first
# is in w - 2.5 for w up to 5, and the second in sqrt(w) - 3 for w up to 16, which is as far as f32 reaches.
_ERFINV_MIDDLE = (
    *(1.50140941, 0.246640727, -4.17768676e-3, -1.25370827e-3, 2.18590343e-4),
    *(-4.39657833e-6, -3.52636607e-6, 3.43710383e-7, 2.83592776e-8),
)
_ERFINV_TAIL = (
    *(2.83297682, 1.00167394, 9.44074057e-3, -7.62031926e-3, 5.73048322e-3),
    *(-3.68026970e-3, 1.36586197e-3, 1.07074578e-4, -2.10771177e-4),
)

decompose("mvlgamma special_log_ndtr")


def _lengths(x: Tensor) -> _Lengths:
    return _F64 if x.dtype == "f64" else _F32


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


def _bernoulli_series(inverse: Any, divisor: Callable[[int], int]) -> Any:
    """The sum of B(n) * inverse^(n - 2) / divisor(n) over even n from 2 on."""
    orders = range(2, 2 * _lengths(inverse).bernoulli_terms + 1, 2)
    return _polynomial(inverse * inverse, [_bernoulli(n) / divisor(n) for n in orders])


def _angle(x: Any) -> Any:
    """Has the tangent of `pi * x`."""
    return (x - sf.round(x)) * math.pi


def _hurwitz_zeta(s: int, q: Any, lengths: _Lengths) -> Any:
    """The first terms of the sum, and the Euler-Maclaurin formula for the rest. It needs q > 0."""
    z = q + lengths.shift
    inverse = 1 / z
    coefficients = [
        _bernoulli(n) * math.prod(range(s, s + n - 1)) / math.factorial(n)
        for n in range(2, 2 * lengths.bernoulli_terms + 1, 2)
    ]
    tail = 1 / (s - 1) + inverse * (0.5 + inverse * _polynomial(inverse * inverse, coefficients))
    return sum((q + k) ** -s for k in range(lengths.shift)) + tail * inverse ** (s - 1)


def _lgamma_near_two(t: Any) -> Any:
    """Of 2 + t. Fractions keep the C library's `pow` out of the coefficients."""
    powers = range(2, _lengths(t).gamma_terms + 1)
    higher = [(-1) ** k * _hurwitz_zeta(k, Fraction(2), _F64) / k for k in powers]
    return t * _polynomial(t, [1 - _EULER_GAMMA, *higher])


def _sin_pi_over_pi(t: Any) -> Any:
    orders = range(_lengths(t).sine_terms)
    return t * _polynomial(
        t * t, [Fraction(-math.pi * math.pi) ** k / math.factorial(2 * k + 1) for k in orders]
    )


@promoted("lgamma")
def _lgamma(x: Any) -> Any:
    """The recurrence moves a small argument next to 2. A large one takes Stirling's series."""
    shift = _lengths(x).shift
    is_reflected = x < -0.5
    y = sf.where(is_reflected, -x, x)
    whole = sf.round(y)
    t = y - whole
    factors_above = math.prod(sf.where(whole > k, t + k, 1) for k in range(2, shift))
    factors_below = sf.where(whole == 1, y, abs(y) * (y + 1))
    logarithm = sf.log(sf.where(whole > shift, y, sf.where(whole < 2, factors_below, factors_above)))
    near = _lgamma_near_two(t) + sf.where(whole < 2, -logarithm, logarithm)
    inverse = 1 / y
    correction = (math.log(2 * math.pi) - 1) / 2 + inverse * _bernoulli_series(inverse, lambda n: n * (n - 1))
    value = sf.where(whole > shift, (y - 0.5) * (logarithm - 1) + correction, near)
    reflected = sf.where(y == whole, math.inf, -sf.log(y * abs(_sin_pi_over_pi(t))) - value)
    return sf.where(is_reflected, reflected, value)


@promoted("digamma")
def _digamma(x: Any) -> Any:
    shift = _lengths(x).shift
    y = sf.where(x < 0, 1 - x, x)
    inverse = 1 / (y + shift)
    value = (
        sf.log(y + shift)
        - inverse * (0.5 + inverse * _bernoulli_series(inverse, lambda n: n))
        - sum(1 / (y + k) for k in range(1, shift))
        - 1 / y
    )
    return sf.where(x < 0, sf.where(x == sf.floor(x), math.nan, value - math.pi / sf.tan(_angle(x))), value)


@promoted("polygamma")
def _polygamma(order: int, x: Any) -> Any:
    if order == 0:
        return _digamma(x)
    if order > 1:
        x = x.astype("f64")
    # The sum over all integers k of (x + k)^-(order + 1) is a polynomial in cot(pi x).
    whole = [0.0, math.pi]
    for n in range(1, order + 1):
        slope = [power * coefficient * math.pi / n for power, coefficient in enumerate(whole)][1:]
        whole = [a + b for a, b in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    sign = (-1) ** (order + 1)
    half = _hurwitz_zeta(order + 1, sf.where(x < 0, 1 - x, x), _lengths(x))
    total = sf.where(x < 0, _polynomial(1 / sf.tan(_angle(x)), whole) - sign * half, half)
    return total * float(sign * math.factorial(order))


@_in_f64("special_erfcx")
def _erfcx(x: Any) -> Any:
    """Before erfc underflows, the asymptotic series takes over."""
    odd_factorials = [math.prod(range(1, 2 * n, 2)) for n in range(8)]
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


@promoted("erfinv")
def _erfinv(x: Any) -> Any:
    if x.dtype == "f64":
        return sf.copysign(_inverse_erf(abs(x), 1 - abs(x)), x)
    w = -sf.log((1 - x) * (1 + x))
    ratio = sf.where(w < 5, _polynomial(w - 2.5, _ERFINV_MIDDLE), _polynomial(sf.sqrt(w) - 3, _ERFINV_TAIL))
    return x * sf.where(w == math.inf, w, ratio)


@_in_f64("special_ndtri")
def _ndtri(p: Any) -> Any:
    return sf.copysign(_inverse_erf(abs(2 * p - 1), 2 * sf.minimum(p, 1 - p)), p - 0.5) * math.sqrt(2)


def _bessel_i(order: int, is_scaled: bool, x: Any) -> Any:
    """The power series up to the seam, and then the asymptotic one."""
    size, lengths = abs(x), _lengths(x)
    near_terms, far_terms = lengths.bessel_terms
    power = [Fraction(1, math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
    near = _polynomial(x * x / 4, power) * (size / 2) ** order
    asymptotic = [
        math.prod(((2 * j + 1) ** 2 - 4 * order) / (8 * j + 8) for j in range(k)) for k in range(far_terms)
    ]
    far = _polynomial(1 / size, asymptotic) * sf.rsqrt(size) * (2 * math.pi) ** -0.5
    if is_scaled:
        near = near * sf.exp(-size)
    else:
        # The exponential alone would overflow before the result does.
        root = sf.exp(size / 2)
        far = far * root * root
    value = sf.where(size < lengths.bessel_seam, near, far)
    return sf.copysign(value, x) if order else value


for _order in (0, 1):
    _name = "special_i1" if _order else "i0"
    promoted(f"{_name} special_modified_bessel_i{_order}")(functools.partial(_bessel_i, _order, False))
    promoted(f"special_i{_order}e")(functools.partial(_bessel_i, _order, True))
