"""The table of rules.

A rule takes the type of the operator's first result and then its arguments, with traced tensors in place of
PyTorch's. It may compute in a wider dtype and leave out axes of extent 1: the lowering fits its results.
"""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from surefuse._tracing import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


class Unsupported(Exception):
    """The operator stays with PyTorch, and the message says why."""


class EagerRaises(Unsupported, RuntimeError):
    """Eager refuses the operator's constants. It stays with PyTorch, which raises when it is run."""


class Type(NamedTuple):
    dtype: str
    shape: tuple[Any, ...]
    results: int  # how many the operator has
    device: torch.device
    portable: bool
    batch_may_have_moved: bool  # from the first axis of the operands

    @property
    def on_cpu(self) -> bool:
        return bool(self.device.type == "cpu")

    @property
    def as_on_cpu(self) -> bool:
        """Whether to round as eager's kernel for the CPU does, where that for a GPU differs."""
        return self.on_cpu and not self.portable


class Kind(enum.Enum):
    VIEW = enum.auto()  # shares its operand's memory
    ELEMENTWISE = enum.auto()  # may be computed again
    RANDOM = enum.auto()  # also takes the keyword `seed`
    MUTATION = enum.auto()  # overwrites its first argument
    UPDATE = enum.auto()  # its first argument with some elements changed, in the same memory
    PART = enum.auto()  # one of an operator's several results
    PRODUCT = enum.auto()  # of matrices; also takes the keyword `tf32`
    OTHER = enum.auto()


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    kind: Kind
    takes_values: bool = False  # none of its integers is a size


RULES: dict[Any, Rule] = {}
DECOMPOSED: set[Any] = set()


def _operators(names: str) -> list[Any]:
    """Names with no namespace are ATen's. One that this release of PyTorch lacks is passed over."""
    qualified = (name.rpartition(".") for name in names.split())
    found = (getattr(getattr(torch.ops, space or "aten"), name, None) for space, _, name in qualified)
    return [packet for packet in found if packet is not None]


def rule(names: str, kind: Kind = Kind.OTHER, takes_values: bool = False) -> Callable[[Function], Function]:
    """Registers a function for every overload of the operators, whose names stand between spaces."""

    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(_operators(names), Rule(function, kind, takes_values)))
        return function

    return register


def decompose(names: str) -> None:
    """Takes these operators too, through PyTorch's own decompositions into those that have rules."""
    DECOMPOSED.update(_operators(names))


def rule_for(target: Any) -> Rule | None:
    found = RULES.get(getattr(target, "overloadpacket", None))
    return found if found and target._schema.is_mutable == (found.kind is Kind.MUTATION) else None


def is_float(dtype: str) -> bool:
    return dtype.startswith(("f", "bf"))


def wide(x: Tensor) -> Any:
    """In the dtype that PyTorch computes in: f32 for narrower floats."""
    return x.astype("f32") if is_float(x.dtype) and x.dtype != "f64" else x


def operand(x: Any, dtype: str) -> Any:
    """Promoted to `dtype`, and widened."""
    if isinstance(x, int) and x >= 2**63:  # PyTorch takes it as a uint64
        return float(x) if is_float(dtype) else x - 2**64
    return wide(x.astype(dtype)) if isinstance(x, Tensor) else x


def elementwise(formulas: dict[str, Callable[..., Any]]) -> None:
    """Registers formulas whose tensors are promoted to the result's dtype, and widened."""
    for names, formula in formulas.items():
        promoted(names)(formula)


def promoted(names: str) -> Callable[[Function], Function]:
    """As `elementwise`, for one function."""

    def register(formula: Function) -> Function:
        def function(out: Type, *arguments: Any, **keywords: Any) -> Any:
            return formula(*(operand(each, out.dtype) for each in arguments), **keywords)

        rule(names, Kind.ELEMENTWISE, takes_values=True)(function)
        return formula

    return register


def is_constant(value: Any, number: float) -> bool:
    return isinstance(value, (int, float)) and value == number


def scaled(x: Any, factor: Any) -> Any:
    return x if is_constant(factor, 1) else x * factor
