"""Sorts, which are always stable."""

from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import with_an_axis
from surefuse._torch.rules.registry import Type, rule
from surefuse._tracing import Tensor


@rule("sort")
def _sort(out: Type, x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return sf.sort(with_an_axis(x), dim, descending)


@rule("topk")
def _topk(out: Type, x: Tensor, k: Any, axis: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return sf.topk(with_an_axis(x), k if x.ndim else 1, axis, largest)
