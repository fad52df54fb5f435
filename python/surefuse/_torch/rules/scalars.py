"""How eager converts a number for its kernels, and when it refuses one.

A number is a constant, a size, or a `Scalar`. All are treated alike, so that no result depends on whether
Dynamo has made it dynamic.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from surefuse import _dtypes
from surefuse import _functions as sf
from surefuse._torch.rules.registry import EagerRaises, Type, is_float, operand, wide
from surefuse._tracing import Size, Tensor

HALVES = ("f16", "bf16")


class HostScalar(Tensor):
    """A 0-d tensor on the host, which some of eager's kernels take as they take a number."""

    __slots__ = ()


class Scalar(HostScalar):
    """A Python number that differs from call to call."""

    __slots__ = ()


def is_number(x: Any) -> bool:
    return isinstance(x, (int, float, Size, Scalar))


def is_scalar(x: Any) -> bool:
    return is_number(x) or isinstance(x, HostScalar)


def dtype_of(x: Any) -> str:
    return x.dtype if isinstance(x, Tensor) else "i64" if isinstance(x, Size) else _dtypes.of_number(x)


def opmath(dtype: str) -> str:
    """The dtype that eager computes in."""
    return "f32" if dtype in HALVES else dtype


def limits(dtype: str) -> tuple[Any, Any]:
    """The least and the greatest finite value."""
    if dtype == "bool":
        return 0, 1
    info = (torch.finfo if is_float(dtype) else torch.iinfo)(getattr(torch, _dtypes.LONG_NAMES[dtype]))
    return info.min, info.max


def eager_does(probe: Callable[[], Any]) -> Callable[..., bool]:
    """Asks the installed PyTorch about what differs between its releases, once for each device."""

    @functools.cache
    def answer(device: torch.device | str = "cpu") -> bool:
        with _disable_current_modes(), torch._C._DisableAutocast(), torch.device(device):
            return bool(probe())

    return answer


_saturates_fp8 = eager_does(lambda: torch.full([2], 1e4).to(torch.float8_e4m3fn).float().isfinite().all())


def converted(x: Any, dtype: str) -> Tensor:
    """Cast as eager casts."""
    x = operand(x, dtype) if isinstance(x, int) else x
    if dtype == "f8e4m3" and dtype_of(x) != dtype and _saturates_fp8():
        x = sf.clamp(sf.cast(x, "f32"), *limits(dtype))
    return sf.cast(x, dtype)


def rounded(x: Any, dtype: str) -> Any:
    """As `operand`, where eager rounds a number to 16 bits too."""
    return wide(converted(x, dtype))


def unrounded(x: Any, dtype: str) -> Any:
    """As `operand`, where eager does not round a 0-d tensor of the host to 16 bits either."""
    return converted(x, opmath(dtype)) if is_scalar(x) else operand(x, dtype)


def required(x: Any, condition: Any, fault: str) -> Any:
    """Gives `x`, but is an error wherever the condition is false."""
    if condition is False:
        raise EagerRaises(f"an operator's {fault} is out of range")
    return x if condition is True else sf.require(x, condition, fault)


def comparable(x: Any) -> Any:
    """In a form that can be compared with any limit, by the same operators whether or not it is constant."""
    return x if isinstance(x, (int, float)) else sf.cast(x, "f64" if is_float(dtype_of(x)) else "i64")


def checked(x: Any, dtype: str) -> Any:
    """Cast, where eager raises for a number or a 0-d tensor that the dtype cannot hold."""
    return required(converted(x, dtype), _fits(x, dtype), "value")


def _fits(x: Any, dtype: str) -> Any:
    source, (least, greatest) = dtype_of(x), limits(dtype)
    is_wider = (
        is_float(dtype) >= is_float(source) and least <= limits(source)[0] <= limits(source)[1] <= greatest
    )
    if dtype == "bool" or (is_wider and not isinstance(x, int)):
        return True
    x = comparable(x)
    if dtype == "u8" and not is_float(source):
        least = -greatest  # these wrap
    fits = (x >= least) & (x <= greatest)
    if is_float(dtype) and is_float(source):
        fits |= x != x
        if dtype != "f8e4m3":  # which has no infinity
            fits |= abs(x) == math.inf
    return fits


def filler(out: Type, x: Any) -> Any:
    """A number that fills the result. On the CPU a single element of 16 bits or fewer may overflow."""
    is_single = all(isinstance(extent, int) and extent == 1 for extent in out.shape)
    if out.on_cpu and is_single and is_float(out.dtype) and out.dtype not in ("f32", "f64"):
        return x
    return checked(x, out.dtype)


def is_probability(x: Any) -> Any:
    return (x >= 0) & (x <= 1)
