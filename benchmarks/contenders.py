"""What is compared, and how a result is checked."""

import functools
from typing import Any

import torch
from torch import Tensor

import surefuse

OPTIONS: dict[str, dict[str, Any]] = {
    "surefuse": {"backend": "surefuse", "options": {"strict": True}},
    "portable": {"backend": "surefuse", "options": {"strict": True, "math": "portable"}},
    "dynamic": {"backend": "surefuse", "options": {"strict": True}, "dynamic": True},
    "inductor": {},
    "tuned": {"mode": "max-autotune-no-cudagraphs"},
}

# Against eager, relative to an element plus a typical one. Inductor skips roundings, which needs this much.
_TOLERANCES = {torch.bfloat16: 2**-4, torch.float32: 1e-3, torch.float64: 1e-9}


def compile_for(contender: str, function: Any) -> Any:
    if contender == "eager":
        return function
    if contender == "deterministic":
        return functools.partial(_run_deterministically, function)
    return torch.compile(function, **{"dynamic": False, "fullgraph": True, **OPTIONS[contender]})


def _run_deterministically(function: Any, *inputs: Tensor) -> Any:
    """Eager's deterministic operators where it has them, without its filling of new tensors."""
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        return function(*inputs)
    finally:
        torch.use_deterministic_algorithms(False)


def surefuse_compile_seconds() -> float:
    """So far in this process: from an ATen graph to loaded kernels, and so without PyTorch's tracing."""
    return sum(region.compile_seconds for region in surefuse.report().regions)


def mismatch(results: list[Tensor], expected: list[Tensor]) -> str | None:
    for position, (got, wanted) in enumerate(zip(results, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return (
                f"result {position} is {got.dtype}{list(got.shape)}, not {wanted.dtype}{list(wanted.shape)}"
            )
        wide = wanted.to(torch.promote_types(wanted.dtype, torch.float32))
        errors = (got - wide).abs_()
        if got.is_floating_point():
            errors /= wide.abs() + wide.square().mean().sqrt()
            is_right = errors.max() <= _TOLERANCES[got.dtype]
        else:  # a quotient near a tie may be rounded either way
            is_right = errors.max() <= 1 and errors.mean() <= 0.01
        if not is_right:
            return f"result {position} is off by {errors.max().item():.3g}"
    return None
