"""Tensors that come from no input: constants, ramps and random numbers."""

from typing import Any

import torch

from surefuse import _functions as sf
from surefuse._torch.rules.registry import (
    Kind,
    Type,
    Unsupported,
    decompose,
    is_float,
    rule,
    scaled,
)
from surefuse._torch.rules.scalars import HALVES, checked, eager_does, filler, is_probability, required
from surefuse._tracing import Tensor

decompose("eye")


def _integer_ramp(**options: Any) -> list[int]:
    """In f32, some of its elements fall short of a whole number."""
    return list(torch.linspace(4, -3, 50, dtype=torch.int64, **options).tolist())


_spaces_halves_in_f32 = eager_does(lambda: torch.linspace(0, 1000, 4, dtype=torch.bfloat16)[2] == 668)
_spaces_integers_in_f64 = eager_does(lambda: _integer_ramp() == _integer_ramp(device="cpu"))


@rule(
    """zeros zeros_like new_zeros zero _efficientzerotensor
    empty empty_like empty_permuted empty_strided new_empty new_empty_strided""",
    Kind.ELEMENTWISE,
)
def _zeros(out: Type, *layout: Any, **options: Any) -> int:
    return 0


@rule("ones ones_like new_ones", Kind.ELEMENTWISE)
def _ones(out: Type, *layout: Any, **options: Any) -> int:
    return 1


@rule("full full_like new_full scalar_tensor", Kind.ELEMENTWISE, takes_values=True)
def _full(out: Type, *arguments: Any, **options: Any) -> Any:
    return filler(out, arguments[-1])


@rule("arange", Kind.ELEMENTWISE, takes_values=True)
def _arange(out: Type, *bounds: Any, **options: Any) -> Any:
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    if is_float(out.dtype):
        is_whole = not any(
            isinstance(each, float) or is_float(getattr(each, "dtype", "")) for each in (start, step)
        )
        ramp = sf.iota(out.shape[0], "i64" if is_whole else "f64")
    else:
        ramp, start, step = sf.iota(out.shape[0]), _whole(start), _whole(step)
    return scaled(ramp, step) + start


def _whole(number: Any) -> Any:
    if isinstance(number, Tensor):
        return number.astype("i64")
    return int(number) if isinstance(number, float) else number


def _evenly_spaced(out: Type, start: Any, end: Any, precision: str) -> Any:
    """Each half is measured from its own end, so that both ends are exact."""

    def rounded(x: Any, dtype: str = precision) -> Any:
        return sf.cast(x, dtype).astype("f64")

    def steps(count: Any) -> Any:
        return rounded(step * rounded(count)) if precision in HALVES else step * count

    start, end = rounded(start, out.dtype), rounded(end, out.dtype)
    position, last = sf.iota(out.shape[0]), out.shape[0] - 1
    step = rounded(rounded(end - start) / rounded(sf.maximum(last, 1)))
    is_first_half = position < sf.maximum(out.shape[0] // 2, 1)
    return rounded(sf.where(is_first_half, start + steps(position), end - steps(last - position)))


@rule("linspace", Kind.ELEMENTWISE, takes_values=True)
def _linspace(out: Type, start: Any, end: Any, count: Any, **options: Any) -> Any:
    """In eager's precision, which decides on which side of a whole number a value falls."""
    if not isinstance(count, int) or count > 1:
        start, end = checked(start, out.dtype), checked(end, out.dtype)
    if is_float(out.dtype):
        is_widened = out.dtype in HALVES and _spaces_halves_in_f32("cpu" if out.portable else out.device)
        return _evenly_spaced(out, start, end, "f32" if is_widened else out.dtype)
    in_f64 = not out.portable and _spaces_integers_in_f64(out.device)
    return _evenly_spaced(out, start, end, "f64" if in_f64 else "f32")


@rule("logspace", Kind.ELEMENTWISE, takes_values=True)
def _logspace(out: Type, start: Any, end: Any, count: Any, base: Any = 10.0, **options: Any) -> Any:
    """Eager rounds the ends to the result's dtype, unless there is only one element."""
    is_alone = sf.cast(out.shape[0], "i64") == 1
    return base ** sf.where(is_alone, sf.cast(start, "f64"), _evenly_spaced(out, start, end, "f64"))


def _check_generator(options: dict[str, Any]) -> None:
    if options.get("generator") is not None:
        raise Unsupported("it draws from a generator of its own")


@rule("rand rand_like", Kind.RANDOM)
def _rand(out: Type, *layout: Any, seed: Tensor, **options: Any) -> Tensor:
    _check_generator(options)
    return sf.rand(out.shape, seed, dtype=out.dtype)


@rule("randn randn_like", Kind.RANDOM)
def _randn(out: Type, *layout: Any, seed: Tensor, **options: Any) -> Tensor:
    _check_generator(options)
    return sf.randn(out.shape, seed, dtype=out.dtype)


@rule("bernoulli", Kind.RANDOM, takes_values=True)
def _bernoulli(out: Type, x: Tensor, p: Any = None, *, seed: Tensor, **options: Any) -> Any:
    _check_generator(options)
    p = x if p is None else p
    return required(sf.rand(out.shape, seed) < sf.cast(p, "f32"), is_probability(p), "probability")
