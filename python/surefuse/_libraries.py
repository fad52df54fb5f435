"""How to look at each array library's tensors, and to make results of the same kind."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from surefuse import _devices, _dtypes, _native
from surefuse._devices import Place
from surefuse._native import View

_LEGACY_DEFAULT_STREAM = 1  # in DLPack's numbering


class Library:
    """Any producer of DLPack. Results are in our memory, and complete when the call returns."""

    is_native = False  # whether the binding reads its tensors, so that they need no `View`

    def __init__(self, module: Any) -> None:
        self.module = module

    def view(self, tensor: Any, stream: int) -> View:
        """The tensor, once its producer has made `stream` wait for it."""
        on_host = _devices.name_of(place_of(tensor)) == "cpu"
        order = {} if on_host else {"stream": stream or _LEGACY_DEFAULT_STREAM}
        try:
            capsule = tensor.__dlpack__(max_version=(1, 0), **order)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = tensor.__dlpack__(**order)
        return _native.view_capsule(capsule, tensor)

    def stream(self, place: Place) -> int:
        return 0

    def allocator(self, layout: View, place: Place) -> Callable[[], object]:
        device = _devices.open_device(_devices.name_of(place))
        size = max(math.prod(layout.shape), 1) * _native.size_of(layout.dtype)

        def allocate() -> View:
            memory = _native.Allocation(device, size)
            return View(layout.dtype, layout.shape, layout.strides, memory.address, place, memory)

        return allocate

    def workspace_allocator(self, place: Place) -> Callable[[int], object] | None:
        return None

    def torch_gpu(self, place: Place) -> Place | None:
        """The GPU whose current stream in PyTorch takes the kernels."""
        return None

    def adopt(self, results: tuple[Any, ...], place: Place) -> tuple[Any, ...]:
        """The library's own tensors, for what `allocator` gave."""
        _devices.open_device(_devices.name_of(place)).synchronize()
        from_dlpack = getattr(self.module, "from_dlpack", lambda exported: exported)
        return tuple(from_dlpack(result.export()) for result in results)


class NumPy(Library):
    is_native = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        _native.register_numpy(module.ndarray)

    def view(self, tensor: Any, stream: int) -> View:
        if hasattr(tensor, "mask"):
            raise TypeError("a kernel would ignore a masked array's mask; pass `array.filled(value)`")
        return _native.view(tensor)

    def allocator(self, layout: View, place: Place) -> Callable[[], object]:
        if layout.dtype.startswith(("bf", "f8")):
            raise TypeError(f"NumPy has no dtype for a result of {layout.dtype}; cast it to f32")
        dtype = self.module.dtype(_dtypes.LONG_NAMES[layout.dtype])
        return functools.partial(self.module.empty, layout.shape, dtype)


class CuPy(Library):
    def stream(self, place: Place) -> int:
        return int(self.module.cuda.get_current_stream(place[1]).ptr)

    def allocator(self, layout: View, place: Place) -> Callable[[], object]:
        def allocate() -> View:
            with self.module.cuda.Device(place[1]):
                array = self.module.empty(layout.shape, _dtypes.LONG_NAMES[layout.dtype])
            return View(layout.dtype, layout.shape, layout.strides, array.data.ptr, place, array)

        return allocate

    def adopt(self, results: tuple[Any, ...], place: Place) -> tuple[Any, ...]:
        return tuple(result.owner for result in results)


class Torch(Library):
    is_native = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        if not hasattr(module.Tensor, "__dlpack_c_exchange_api__"):
            raise _native.Error(f"Surefuse needs PyTorch 2.10 or later, and this is {module.__version__}")
        _native.register_torch(module.Tensor)

    def view(self, tensor: Any, stream: int) -> View:
        return _native.view(tensor)

    def allocator(self, layout: View, place: Place) -> Callable[[], object]:
        dtype = getattr(self.module, _dtypes.LONG_NAMES[layout.dtype])
        device = self._device(place)
        # Inductor's way saves a microsecond of parsing arguments, but knows only the current GPU.
        quick = getattr(self.module._C._dynamo.guards, f"_empty_strided_{device.type}", None)
        if quick and (device.type == "cpu" or self.module.cuda.device_count() == 1):
            return functools.partial(quick, layout.shape, layout.strides, dtype)
        empty = self.module.empty_strided
        return functools.partial(empty, layout.shape, layout.strides, dtype=dtype, device=device)

    def workspace_allocator(self, place: Place) -> Callable[[int], object] | None:
        if self.torch_gpu(place) is None:
            return None  # the device keeps released memory, which saves the page faults of a fresh block
        return functools.partial(self.module.empty, dtype=self.module.uint8, device=self._device(place))

    def torch_gpu(self, place: Place) -> Place | None:
        return place if place[0] in (_devices.CUDA, _devices.ROCM) else None

    def _device(self, place: Place) -> Any:
        return self.module.device("cuda", place[1]) if self.torch_gpu(place) else self.module.device("cpu")


def place_of(tensor: Any) -> Place:
    kind, ordinal = tensor.__dlpack_device__()
    return int(kind), int(ordinal)


@functools.cache
def library_for(kind: type[Library], module: Any) -> Library:
    return kind(module)


def library_of(value: Any) -> Library | None:
    """None unless it is a tensor. A library that was never imported has no tensors."""
    for name, tensor, kind in (
        ("torch", "Tensor", Torch),
        ("numpy", "ndarray", NumPy),
        ("cupy", "ndarray", CuPy),
    ):
        if isinstance(value, getattr(sys.modules.get(name), tensor, ())):
            return library_for(kind, sys.modules[name])
    if not hasattr(type(value), "__dlpack__"):
        return None
    if hasattr(value, "__array_namespace__"):
        return library_for(Library, value.__array_namespace__())
    return library_for(Library, sys.modules.get(type(value).__module__.partition(".")[0]))


def default_library() -> Library:
    """For a call that has no tensor to go by."""
    import numpy

    return library_for(NumPy, numpy)


def refuse_gradients() -> None:
    if sys.modules["torch"].is_grad_enabled():
        raise _native.Error(
            "a tensor requires gradients, and this call would lose them; "
            'use torch.compile(function, backend="surefuse"), or detach the tensor'
        )
