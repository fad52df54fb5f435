"""How to look at each array library's tensors, and to make results of the same kind."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from surefuse import _devices, _dtypes, _native
from surefuse._devices import Place
from surefuse._native import View

_CUDA_DEFAULT_STREAM = 1  # in DLPack's numbering, where ROCm's is 0


class Library:
    """Any producer of DLPack. Results are in our memory, and complete when the call returns."""

    is_native = False  # whether the binding reads its tensors, so that they need no `View`

    def __init__(self, module: Any) -> None:
        self.module = module

    def check(self, tensor: Any) -> None:
        """Raises if the tensor means more than its elements, which is all that a kernel sees."""

    def place(self, tensor: Any) -> Place:
        kind, ordinal = tensor.__dlpack_device__()
        return int(kind), int(ordinal)

    def view(self, tensor: Any, stream: int) -> View:
        """The tensor, once its producer has made `stream` wait for it."""
        place = self.place(tensor)
        number = stream if place[0] == _devices.ROCM else stream or _CUDA_DEFAULT_STREAM
        order = {"stream": number} if is_gpu(place) else {}
        try:
            capsule = tensor.__dlpack__(max_version=(1, 0), **order)
        except TypeError:  # a producer from before DLPack 1.0
            capsule = tensor.__dlpack__(**order)
        return _native.view_capsule(capsule, tensor)

    def stream(self, place: Place) -> int:
        """The one that the library's own work goes to now."""
        return 0

    def wait_for(self, launcher: "Library", place: Place) -> None:
        """Keeps this library from changing memory that kernels on `launcher`'s stream still read."""
        launcher.synchronize(place)

    def synchronize(self, place: Place) -> None:
        _devices.open_device(_devices.name_of(place)).synchronize()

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
        self.synchronize(place)
        from_dlpack = getattr(self.module, "from_dlpack", lambda exported: exported)
        return tuple(from_dlpack(result.export()) for result in results)


class NumPy(Library):
    is_native = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        _native.register_numpy(module.ndarray)

    def check(self, tensor: Any) -> None:
        kind, plain = type(tensor), self.module.ndarray
        if hasattr(tensor, "mask"):
            raise TypeError("a kernel would ignore a masked array's mask; pass `array.filled(value)`")
        if kind.__array_ufunc__ is not plain.__array_ufunc__ or kind.__mul__ is not plain.__mul__:
            raise TypeError(
                f"a kernel would ignore the arithmetic of a {kind.__name__}; pass `numpy.asarray(array)`"
            )

    def place(self, tensor: Any) -> Place:
        return _devices.HOST

    def view(self, tensor: Any, stream: int) -> View:
        return _native.view(tensor)

    def allocator(self, layout: View, place: Place) -> Callable[[], object]:
        if layout.dtype.startswith(("bf", "f8")):
            raise TypeError(f"NumPy has no dtype for a result of {layout.dtype}; cast it to f32")
        dtype = self.module.dtype(_dtypes.LONG_NAMES[layout.dtype])
        return functools.partial(self.module.empty, layout.shape, dtype)


class CuPy(Library):
    def view(self, tensor: Any, stream: int) -> View:
        if min(tensor.strides, default=0) >= 0:
            return super().view(tensor, stream)
        # CuPy exports a negative stride as a huge one, so it is given the same memory in ascending order.
        ascending = tensor[tuple(slice(None, None, -1 if step < 0 else 1) for step in tensor.strides)]
        view = super().view(ascending, stream)
        strides = [step // tensor.itemsize for step in tensor.strides]
        return View(view.dtype, view.shape, strides, tensor.data.ptr, view.device, view)

    def stream(self, place: Place) -> int:
        return int(self.module.cuda.get_current_stream(place[1]).ptr)

    def wait_for(self, launcher: Library, place: Place) -> None:
        cuda, ours, theirs = self.module.cuda, self.stream(place), launcher.stream(place)
        if ours != theirs:
            with cuda.Device(place[1]):
                event = cuda.Event(disable_timing=True)
                cuda.runtime.eventRecord(event.ptr, theirs)
                cuda.runtime.streamWaitEvent(ours, event.ptr)

    def synchronize(self, place: Place) -> None:
        with self.module.cuda.Device(place[1]):
            self.module.cuda.get_current_stream().synchronize()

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
        from surefuse import _interception, _staging

        self._check = _interception.check
        _native.register_torch(module, _staging.stage, _staging.write_back, _interception.MODE_QUERIES)

    def check(self, tensor: Any) -> None:
        self._check(tensor)

    def place(self, tensor: Any) -> Place:
        return _native.view(tensor).device

    def view(self, tensor: Any, stream: int) -> View:
        view = _native.view(tensor)
        if self.torch_gpu(view.device) and stream != self.stream(view.device):
            self._wrap(stream, view.device).wait_stream(self._current_stream(view.device))
        return view

    def stream(self, place: Place) -> int:
        return int(self._current_stream(place).cuda_stream) if self.torch_gpu(place) else 0

    def wait_for(self, launcher: Library, place: Place) -> None:
        if (stream := launcher.stream(place)) != self.stream(place):
            self._current_stream(place).wait_stream(self._wrap(stream, place))

    def synchronize(self, place: Place) -> None:
        self._current_stream(place).synchronize()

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

    def _current_stream(self, place: Place) -> Any:
        return self.module.cuda.current_stream(place[1])

    def _wrap(self, stream: int, place: Place) -> Any:
        cuda = self.module.cuda
        return cuda.ExternalStream(stream, place[1]) if stream else cuda.default_stream(place[1])


def is_gpu(place: Place) -> bool:
    return _devices.name_of(place) != "cpu"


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


def check(arguments: tuple[Any, ...]) -> None:
    for argument in arguments:
        if library := library_of(argument):
            library.check(argument)
