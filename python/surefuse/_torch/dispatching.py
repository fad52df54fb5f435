"""Traces a composite operator in our own way, wherever it is called from.

PyTorch would choose its parts by the operands' sizes and strides, before any back end sees the graph.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def traced_as(operator: Any, function: Callable[..., Any]) -> Iterator[None]:
    """Only tracing goes through Python's dispatcher, so eager calls in other threads are not affected."""
    with contextlib.ExitStack() as stack:
        stack.callback(operator._dispatch_cache.clear)
        stack.enter_context(mock.patch.dict(operator.py_kernels, {_COMPOSITE: function}))
        operator._dispatch_cache.clear()
        yield


def pytorchs_parts(operator: Any) -> Callable[..., Any]:
    """How PyTorch traces it. Ask before `traced_as`."""
    parts: Callable[..., Any] | None = operator.py_kernels.get(_COMPOSITE)
    return parts or functools.partial(operator._op_dk, _COMPOSITE)


def is_ordinary(x: Tensor) -> bool:
    """Any other kind of tensor may have parts of its own."""
    return not is_traceable_wrapper_subclass(x) and not x.is_nested and x.layout == torch.strided


def is_transformed() -> bool:
    """Under `torch.func` or forward mode, for which our operators have no rules."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)
