"""Opens devices, which DLPack names by a type and a number, and puts programs on them."""

import ctypes
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from surefuse import _native

Place = tuple[int, int]

CPU, CUDA, CUDA_PINNED, ROCM, CUDA_MANAGED = 1, 2, 3, 10, 13
HOST: Place = (CPU, 0)
NAMES = {CPU: "cpu", CUDA: "cuda:{}", CUDA_PINNED: "cpu", ROCM: "hip:{}", CUDA_MANAGED: "cuda:{}"}


def name_of(place: Place) -> str:
    kind, ordinal = place
    if kind not in NAMES:
        raise _native.Error(f"Surefuse has no back end for DLPack's device type {kind}")
    return NAMES[kind].format(ordinal)


@functools.cache
def load_nvrtc() -> None:
    """Loads the NVRTC of PyTorch and of the `cuda` extra, one of each major version.

    The compiler finds them open, and takes one whose code the driver accepts.
    """
    if os.environ.get("SUREFUSE_NVRTC"):
        return
    libraries: dict[str, Path] = {}
    for folder in sys.path:
        for library in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc.so.1[23]")):
            libraries.setdefault(library.name, library)
    for library in libraries.values():
        # NVRTC opens its built-ins by name, and the loader does not look in this folder.
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        ctypes.CDLL(str(library))


@functools.cache
def open_device(name: str) -> _native.Device:
    if name.startswith(("cuda", "sim")):
        load_nvrtc()
    return _native.Device(name)


@dataclass(frozen=True)
class Numerics:
    math: str = "default"
    fma: bool = True

    def __post_init__(self) -> None:
        if self.math not in ("default", "portable"):
            raise ValueError(f"math must be 'default' or 'portable', not {self.math!r}")
        if not isinstance(self.fma, bool):
            raise ValueError(f"fma must be True or False, not {self.fma!r}")

    @property
    def portable(self) -> bool:
        return self.math == "portable"


class Executables:
    """One program, on each device that it has been called on."""

    def __init__(self, program: _native.Program, numerics: Numerics) -> None:
        self.program = program
        self.numerics = numerics
        self._by_device: dict[str, _native.Executable] = {}

    def on(self, place: Place) -> _native.Executable:
        name = name_of(place)
        if name not in self._by_device:
            numerics = self.numerics
            executable = _native.Executable(self.program, open_device(name), numerics.portable, numerics.fma)
            self._by_device.setdefault(name, executable)
        return self._by_device[name]
