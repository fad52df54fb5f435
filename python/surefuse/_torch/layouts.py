"""The tensors of a region in one call: what the plan is told of them, and how they are allocated."""

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from surefuse import _devices, _dtypes, _libraries, _native
from surefuse._native import View
from surefuse._torch import sizes
from surefuse._torch.operations import Slot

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
        self._evaluate = functools.cache(functools.partial(sizes.evaluate, values=values))

    def view(self, slot: Slot) -> View:
        """At an address of its own, with no memory behind it."""
        shape, strides = ([*map(self._evaluate, each)] for each in (slot.shape, slot.strides))
        address = next(self._addresses) + (0 if slot.is_aligned else _native.size_of(slot.dtype))
        return View(slot.dtype, shape, strides, address, self._place)

    def allocator(self, view: View) -> Callable[[], Any]:
        return self._library.allocator(view, self._place)

    def byte_allocator(self, count: int) -> Callable[[], Any] | None:
        """The host's device keeps released memory, which saves the page faults of a fresh block."""
        return None if self._place == _devices.HOST else self.allocator(View("u8", [count], [1]))


def adopter(view: View) -> Callable[[torch.Tensor], torch.Tensor]:
    """Makes such a tensor in the memory of another of its dtype."""
    shape, strides = view.shape, view.strides
    return lambda donor: _reinterpret(donor, shape, strides, 0)


def conform(result: Any, view: View, device: torch.device, giver: str) -> torch.Tensor:
    """A copy of what PyTorch gave, in the layout that its trace foresaw."""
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
