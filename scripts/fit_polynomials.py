"""Writes src/emit/device/common/polynomials.h for the elementary functions. Needs mpmath and clang-format."""

import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 120

Real = Any  # an mpmath number
OUTPUT = Path(__file__).resolve().parent.parent / "src/emit/device/common/polynomials.h"
POINTS = 160


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # turns the polynomial's error into the relative error of its user
    low: float
    high: float
    tolerance: float  # in units of the dtype's rounding error
    dtypes: tuple[str, ...] = ("f32", "f64")


def odd(name: str, function: Callable[[Real], Real], limit: float, tolerance: float) -> Fit:
    """For a function that is x + x^3 P(x^2)."""
    return Fit(
        f"{name}_series",
        f"({name}(x) - x) / x^3, at x^2",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        limit**2,
        tolerance,
    )


def power_of_two(name: str, tolerance: float) -> Fit:
    """Twice the power, since its user scales by one less than the exponent."""
    return Fit(
        name,
        "2 (2^x - 1) / x",
        lambda x: 2 * mp.expm1(x * mp.ln2) / x,
        lambda x: x / (2 * mp.exp(x * mp.ln2)),
        -0.5001,
        0.5001,
        tolerance,
        ("f32",),
    )


def erfc_exponent(t: Real) -> Real:
    x = 2 / t - 2
    return mp.log(mp.erfc(x) / t) + x * x


def fits(dtype: str) -> list[Fit]:
    wide = dtype == "f64"
    half_ln2 = 0.3467
    return [
        Fit(
            "exp_series",
            "(exp(x) - 1 - x) / x^2",
            lambda x: (mp.expm1(x) - x) / x**2,
            lambda x: x**2 / mp.exp(x),
            -half_ln2,
            half_ln2,
            0.1,
        ),
        power_of_two("exp2_series", 2),
        power_of_two("coarse_exp2_series", 60),
        Fit(
            "log_series",
            "(log(1 + x) - x) / x^2",
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x),
            -0.293,
            0.4143,
            0.2,
        ),
        Fit(
            "atanh_series",
            "(atanh(x) - x - x^3 / 3) / x^5, at x^2",
            lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
            lambda z: z**2,
            0,
            0.1716**2,
            0.0002,
        ),
        odd("sin", mp.sin, 0.79, 0.2),
        Fit(
            "cos_series",
            "(cos(x) - 1) / x^2, at x^2",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            0,
            0.79**2,
            0.1,
        ),
        replace(odd("sin", mp.sin, 1.58, 0.2), name="wide_sin_series", dtypes=("f32",)),
        odd("tan", mp.tan, 0.79, 0.1),
        odd("asin", mp.asin, 0.5, 0.1),
        odd("atan", mp.atan, 1, 0.1),
        odd("sinh", mp.sinh, 2, 0.1),
        odd("tanh", mp.tanh, 0.625, 0.2),
        Fit(
            "erf_series",
            "erf(x) / x - 1, at x^2",
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
            0,
            1,
            0.2,
        ),
        Fit(
            "erf_tail_series",
            "log(erfc(1 + x)), as closely as erf needs it",
            lambda x: mp.log(mp.erfc(1 + x)),
            lambda x: max(mp.erfc(1 + x), 1e-15 if wide else 1e-6),
            0,
            5 if wide else 3,
            0.2,
        ),
        Fit(
            "erfc_series",
            "log(4 erfc(x) / t) + x^2 - t, at t - 1/2, where t = 2 / (2 + x)",
            lambda u: erfc_exponent(u + 0.5) + mp.log(4) - (u + 0.5),
            lambda _: 1,
            -0.434 if wide else -0.336,
            0.5,
            0.25,
        ),
        Fit(
            "coarse_erfc_series",
            "log(erfc(x) / t) + x^2, at t = 2 / (2 + x)",
            erfc_exponent,
            lambda _: 1,
            0.164,
            1,
            70,
            ("f32",),
        ),
    ]


def rounded(value: Real, dtype: str) -> float:
    wide = float(value)
    return wide if dtype == "f64" else float(struct.unpack("f", struct.pack("f", wide))[0])


def least_squares(xs: list[Real], ys: list[Real], weights: list[Real], powers: range) -> list[Real]:
    moments = {
        n: mp.fsum(w * x**n for x, w in zip(xs, weights, strict=True))
        for n in range(2 * powers[0], 2 * powers[-1] + 1)
    }
    gram = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    right = [mp.fsum(w * y * x**n for x, y, w in zip(xs, ys, weights, strict=True)) for n in powers]
    return list(mp.lu_solve(gram, right))


def solve(fit: Fit, dtype: str) -> list[float]:
    """The fewest coefficients that meet the tolerance, from the constant term up."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    xs = [middle + radius * mp.cospi((i + 0.5) / POINTS) for i in range(POINTS)]
    ys = [fit.function(x) for x in xs]
    scales = [abs(fit.weight(x)) for x in xs]
    allowed = fit.tolerance * 2.0 ** (-53 if dtype == "f64" else -24)

    def errors(coefficients: list[Real]) -> list[Real]:
        return [
            s * abs(mp.polyval(coefficients[::-1], x) - y) for x, y, s in zip(xs, ys, scales, strict=True)
        ]

    for count in range(2, 40):
        # Lawson's iteration: weighting each point by its error leads least squares to the minimax fit.
        weights = [s * s for s in scales]
        found = errors(least_squares(xs, ys, weights, range(count)))
        if max(found) > 4 * allowed:
            continue
        for _ in range(12):
            weights = [w * e / max(found) for w, e in zip(weights, found, strict=True)]
            found = errors(least_squares(xs, ys, weights, range(count)))
        if max(found) <= allowed:
            break
    else:
        raise ValueError(f"{fit.name} does not converge in {dtype}")

    # Each coefficient is rounded in turn, and those after it make up for that.
    coefficients = []
    for power in range(count):
        coefficients.append(rounded(least_squares(xs, ys, weights, range(power, count))[0], dtype))
        ys = [y - coefficients[-1] * x**power for x, y in zip(xs, ys, strict=True)]
    return coefficients


def piece(fit: Fit, dtype: str) -> str:
    terms = ", ".join(repr(c) if dtype == "f64" else f"{c:#.9g}f" for c in reversed(solve(fit, dtype)))
    return (
        f"//: {fit.name} if {dtype}\n// {fit.meaning}.\n"
        f"template <class V> SF_INLINE V {fit.name}(V x, {dtype}) {{ return polynomial(x, {terms}); }}\n"
    )


def two_over_pi() -> str:
    with mp.workprec(1400):
        bits = int(mp.floor(2 / mp.pi * 2 ** (64 * 19)))
    words = ", ".join(f"{bits >> 64 * i & 2**64 - 1:#018x}" for i in reversed(range(20)))
    return (
        "//: kTwoOverPiBits\n// A word before the point, and as many after it as the greatest f64 needs.\n"
        f"SF_TABLE u64 kTwoOverPiBits[] = {{{words}}};\n"
    )


def main() -> None:
    pieces = [piece(fit, dtype) for dtype in ("f32", "f64") for fit in fits(dtype) if dtype in fit.dtypes]
    heading = (
        "// Written by scripts/fit_polynomials.py. A function's second argument chooses its precision.\n"
    )
    OUTPUT.write_text("\n".join([heading, *pieces, two_over_pi()]))
    subprocess.run(["clang-format", "-i", OUTPUT], check=True)


if __name__ == "__main__":
    main()
