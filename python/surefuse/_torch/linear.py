"""Adds a linear layer's bias before its product is rounded to 16 bits, for an input of any layout.

PyTorch does so only for a matrix or a contiguous input, and `x[:, -1:]` is contiguous only in a batch of one.
"""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from surefuse._torch import dispatching, products

_PYTORCHS = torch.ops.aten.linear.default


def rounded_once(policy: products.Policy) -> contextlib.AbstractContextManager[None]:
    return dispatching.traced_as(_PYTORCHS, functools.partial(_trace, policy))


def _trace(policy: products.Policy, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if bias is None or not _is_plain(input, weight, bias) or policy.leaves_products_of(input):
        return dispatching.in_pytorchs_parts(_PYTORCHS, input, weight, bias)
    rows = input.flatten(0, -2) if input.ndim > 1 else input[None]
    return torch.addmm(bias, rows, weight.t()).view(*input.shape[:-1], weight.shape[0])


def _is_plain(input: Tensor, weight: Tensor, bias: Tensor) -> bool:
    if any(
        is_traceable_wrapper_subclass(each) or each.is_nested or each.layout != torch.strided
        for each in (input, weight, bias)
    ):
        return False
    is_narrow = input.dtype == weight.dtype == bias.dtype and input.dtype in (torch.bfloat16, torch.float16)
    return is_narrow and input.ndim not in (0, 2) and weight.ndim == 2 and bias.ndim <= 1
