"""Log-softmax in parts, so that cross-entropy saves its logits and two numbers a row.

Whole, it would save every log-probability. Both reductions are one operator, because only within an operator
may they be taken in one pass.
"""

from typing import Any

import torch
from torch import Tensor

from surefuse import _functions as sf
from surefuse._torch.rules.reductions import in_fixed_order
from surefuse._torch.rules.registry import Type, rule


@torch.library.custom_op("surefuse::softmax_statistics", mutates_args=())  # type: ignore[untyped-decorator]
def _statistics(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Each row's maximum, and the log of the sum of its exponentials once that is subtracted."""
    peak = x.amax(dim, keepdim=True) if x.numel() else x.sum(dim, keepdim=True)
    return peak, (x - peak).exp().sum(dim, keepdim=True).log()


@_statistics.register_fake  # type: ignore[untyped-decorator]
def _(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    return x.sum(dim, keepdim=True), x.sum(dim, keepdim=True)


STATISTICS = torch.ops.surefuse.softmax_statistics


@rule("surefuse.softmax_statistics")
def _statistics_rule(out: Type, x: Any, axis: int) -> tuple[Any, Any]:
    axis, x = in_fixed_order(out, axis, x)
    peak = sf.max(x, axis, True, allow_empty=True)
    return peak, sf.log(sf.sum(sf.exp(x - peak), axis, True))


def in_parts(x: Tensor, dim: int, half_to_float: bool) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    wide = x.contiguous().to(torch.promote_types(x.dtype, torch.float32))
    peak, log_total = STATISTICS(wide, dim)
    result = (wide - peak) - log_total
    return result if half_to_float else result.to(x.dtype)
