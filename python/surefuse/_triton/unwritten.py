"""Marks what `torch.empty` and its like return, so that the simulator knows what is unwritten."""

import ctypes
import weakref
from typing import Any

import numpy
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from surefuse import _native

_ALLOCATORS = {
    getattr(torch.ops.aten, name)
    for name in ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")
}


class UnwrittenTensors(TorchDispatchMode):  # type: ignore[misc]
    """Whatever writes an element, be it PyTorch or a kernel, thereby removes its mark."""

    supports_higher_order_operators = True
    only_creates_tensors = True

    def __init__(self) -> None:
        super().__init__()
        self._element_sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        result = function(*arguments, **(keywords or {}))
        if getattr(function, "overloadpacket", None) in _ALLOCATORS and _can_be_marked(result):
            storage = result.untyped_storage()
            halves = (ctypes.c_uint16 * (storage.nbytes() // 2)).from_address(storage.data_ptr())
            numpy.frombuffer(halves, numpy.uint16).fill(_native.unwritten_mark)
            self._element_sizes[storage] = result.element_size()
        return result

    def may_hold_marks(self, tensor: torch.Tensor) -> bool:
        return bool(self._element_sizes.get(tensor.untyped_storage()) == tensor.element_size())


def _can_be_marked(tensor: torch.Tensor) -> bool:
    """A narrower element could equal the mark by chance."""
    is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
    return (
        is_plain and tensor.numel() > 0 and tensor.element_size() >= (2 if tensor.is_floating_point() else 4)
    )
