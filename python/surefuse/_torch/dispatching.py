"""Traces a composite operator in our own way, wherever it is called from.

PyTorch would choose its parts by the operands' sizes and strides, before any back end sees the graph.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@contextlib.contextmanager
def traced_as(operator: Any, function: Callable[..., Any]) -> Iterator[None]:
    """Only tracing goes through Python's dispatcher, so eager calls in other threads are not affected."""
    with contextlib.ExitStack() as stack:
        stack.callback(operator._dispatch_cache.clear)
        stack.enter_context(mock.patch.dict(operator.py_kernels, {_COMPOSITE: function}))
        operator._dispatch_cache.clear()
        yield


def in_pytorchs_parts(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    return operator._op_dk(_COMPOSITE, *arguments, **keywords)
