"""The tensors of a region in one call: what the plan is told of them, and how they are allocated."""

import functools
import itertools
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import fx

from surefuse import _devices, _dtypes, _libraries, _native
from surefuse._native import View
from surefuse._torch import effects, sizes
from surefuse._torch.operations import Slot

Allocate = Callable[[], Any]
Adopt = Callable[[torch.Tensor], torch.Tensor]

_reinterpret = torch._C._dynamo.guards._reinterpret_tensor
# Made-up addresses lie above all real ones, and further apart than any tensor is long.
_FIRST_ADDRESS, _ADDRESS_STEP = 1 << 58, 1 << 42


def place_of(device: torch.device) -> _devices.Place:
    gpu = _devices.ROCM if torch.version.hip else _devices.CUDA
    return _devices.HOST if device.type == "cpu" else (gpu, device.index)


class Layouts:
    def __init__(self, device: torch.device, values: sizes.Values) -> None:
        self._place = place_of(device)
        self._library = _libraries.library_for(_libraries.Torch, torch)
        self._addresses = itertools.count(_FIRST_ADDRESS, _ADDRESS_STEP)
        # Equal layers have equal tensors.
        self._evaluate = functools.cache(
            lambda expressions: tuple(sizes.evaluate(each, values) for each in expressions)
        )
        self._memories: dict[Hashable, tuple[Allocate, Adopt]] = {}

    def view(self, slot: Slot) -> View:
        """At an address of its own, with no memory behind it."""
        address = next(self._addresses) + (0 if slot.is_aligned else _native.size_of(slot.dtype))
        return View(
            slot.dtype, self._evaluate(slot.shape), self._evaluate(slot.strides), address, self._place
        )

    def memory_for(self, slot: Slot) -> tuple[Allocate, Adopt]:
        """Functions that make such a tensor: in new memory, and in that of another of its dtype."""
        key = _, shape, strides = slot.dtype, self._evaluate(slot.shape), self._evaluate(slot.strides)
        if key not in self._memories:
            allocate = self._library.allocator(View(*key), self._place)
            self._memories[key] = allocate, lambda donor: _reinterpret(donor, shape, strides, 0)
        return self._memories[key]

    def byte_allocator(self, count: int) -> Allocate | None:
        """The host's device keeps released memory, which saves the page faults of a fresh block."""
        if self._place == _devices.HOST:
            return None
        return self._library.allocator(View("u8", [count], [1]), self._place)


def conform(result: Any, view: View, device: torch.device, node: fx.Node) -> torch.Tensor:
    """A copy of what PyTorch gave, in the layout that its trace foresaw."""
    giver = effects.name_of(node)
    dtype = getattr(torch, _dtypes.LONG_NAMES[view.dtype])
    if not isinstance(result, torch.Tensor) or result.shape != view.shape or result.device != device:
        given = (
            f"{list(result.shape)} on {result.device}" if isinstance(result, torch.Tensor) else repr(result)
        )
        raise _native.Error(f"{giver} gave {given}, but its trace has {list(view.shape)} on {device}")
    if result.dtype != dtype:
        warnings.warn(f"{giver} gave {result.dtype}, which becomes the {dtype} of its trace", stacklevel=1)
    copy = torch.empty_strided(view.shape, view.strides, dtype=dtype, device=device)
    distinct = tuple(slice(1 if step == 0 else None) for step in view.strides)
    copy[distinct] = result[distinct]
    return copy
