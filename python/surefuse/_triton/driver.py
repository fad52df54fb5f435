"""Stands in for Triton's GPU driver, so that its JIT compiles as usual and we get each launch."""

import contextlib
import functools
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from unittest import mock

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.cache import get_cache_manager
from triton.runtime.errors import OutOfResources, PTXASError

from surefuse import _native
from surefuse._triton import interpreted

_WARP_SIZE = 32
_MOST_THREADS = 1024
_REGISTERS = 65536
_TF32_ELEMENT = 11
# For later GPUs Triton would use instructions that the simulator lacks. They run the PTX of sm_80 too.
_LATEST_CAPABILITY = 90
_PORTABLE_CAPABILITY = 80


@dataclass(frozen=True)
class TensorMap:
    """Axes are in the tensor's order, and the codes are those of CUDA's driver."""

    tensor: Any
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    element: int
    element_bytes: int
    swizzle: int
    fills_nan: bool


class Argument(NamedTuple):
    """For one parameter of the PTX. The type is Triton's, such as "*fp32" or "i64", or else "map"."""

    name: str
    type: str
    value: Any


@dataclass(frozen=True)
class Launch:
    name: str
    ptx: str
    grid: tuple[int, int, int]
    threads: int
    cluster: int  # the blocks of one program
    shared_bytes: int
    scratch_bytes: int  # for each block, in a buffer that follows the arguments
    arguments: Sequence[Argument]
    configuration: str  # of an autotuned kernel


class Listener(Protocol):
    def launch(self, launch: Launch) -> None: ...

    def each_configuration(self, labels: Sequence[str]) -> Iterator[str]:
        """Yields the labels in turn, and an autotuned kernel is launched with that configuration."""

    def note(self, text: str) -> None: ...


@contextlib.contextmanager
def intercepting(target: str, listener: Listener) -> Iterator[None]:
    driver = _Driver(target, listener)

    def run_tuned(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        return driver.run_tuned(tuner, arguments, keywords)

    # Asking for the active driver, so as to restore it later, fails where there is no GPU.
    with (
        interpreted.compiling(),
        mock.patch.object(triton.runtime.driver, "_active", driver),
        mock.patch.object(triton.runtime.Autotuner, "run", run_tuned),
    ):
        yield


class _Driver:
    def __init__(self, target: str, listener: Listener) -> None:
        self.listener = listener
        self.configuration = ""
        self.utils = self
        self.launcher_cls = _Launcher
        self._target = target
        self._capability, self._shared_bytes, self._processors = _native.describe_gpu(target)
        self._tuned: set[tuple[Any, ...]] = set()

    def get_current_target(self) -> Any:
        capability = _PORTABLE_CAPABILITY if self._capability > _LATEST_CAPABILITY else self._capability
        return GPUTarget("cuda", capability, _WARP_SIZE)

    def get_current_device(self) -> str:
        """Triton keys its compiled kernels by this, so ours are kept apart from a real GPU's."""
        return f"sim:{self._target}"

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(int(self.get_current_target().arch), 10)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self._shared_bytes,
            "max_num_regs": _REGISTERS,
            "multiprocessor_count": self._processors,
            "warpSize": _WARP_SIZE,
        }

    def load_binary(self, name: str, cubin: bytes, *_: object) -> tuple[None, None, int, int, int]:
        """Gives no module, since a real driver would later be asked to unload it."""
        return None, None, _count_registers(cubin), 0, _MOST_THREADS

    def unload_module(self, module: object) -> None:
        """Only a real GPU's kernel has one. It stays loaded."""

    def run_tuned(self, tuner: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Any configuration may be the fastest on some GPU, so each is launched."""
        tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
        named = tuner.nargs | keywords
        configs = tuner.prune_configs(keywords) if len(tuner.configs) > 1 else tuner.configs
        by_label = {_label(config): config for config in configs}
        # Triton applies `reset_to_zero` only when it tunes, which is once for each key.
        dtypes = [str(value.dtype) for value in named.values() if hasattr(value, "dtype")]
        key = (tuner, *(named.get(name) for name in tuner.keys), *dtypes)
        resets = len(configs) > 1 and key not in self._tuned
        self._tuned.add(key)

        launched, refusals = [], []
        with mock.patch.object(self, "configuration", ""):
            for label in self.listener.each_configuration(list(by_label)):
                self.configuration, config = label, by_label[label]
                if resets:
                    tuner.pre_hook(named | config.all_kwargs(), reset_only=True)
                if config.pre_hook:
                    config.pre_hook(named | config.all_kwargs())
                try:
                    launched.append((config, tuner.fn.run(*arguments, **keywords, **config.all_kwargs())))
                except (OutOfResources, CompileTimeAssertionFailure, PTXASError) as error:
                    refusals.append(error)
                    self.listener.note(
                        f"Triton skips {tuner.base_fn.__name__} with {label}: {type(error).__name__}"
                    )
        tuner.nargs = None
        if not launched:
            raise refusals[0]
        tuner.best_config, compiled = launched[0]
        return compiled

    def get_benchmarker(self) -> Callable[..., list[float]]:
        """For an autotuner that is not Triton's own."""

        def run_once(call: Callable[[], object], quantiles: Sequence[float], **_: object) -> list[float]:
            call()
            return [0.0] * len(quantiles)

        return run_once


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._source = source
        self._metadata = metadata

    def __call__(self, x: int, y: int, z: int, *rest: Any) -> None:
        _stream, _function, _packed, _described, _on_entry, _on_exit, *values = rest
        driver, metadata = triton.runtime.driver.active, self._metadata
        if not isinstance(driver, _Driver):
            raise _native.Error(
                f"{metadata.name} was compiled inside surefuse.simulate(), and runs only there"
            )
        layouts = iter(getattr(metadata, "tensordesc_meta", None) or ())
        arguments = [
            argument
            for (name, kind), value in zip(self._source.signature.items(), values, strict=True)
            for argument in _flatten(name, kind, value, layouts)
        ]
        if x * y * z == 0:
            return
        driver.listener.launch(
            Launch(
                name=metadata.name,
                ptx=_read_ptx(metadata.hash, self._source.name),
                grid=(int(x) * metadata.num_ctas, int(y), int(z)),
                threads=metadata.num_warps * _WARP_SIZE,
                cluster=metadata.num_ctas,
                shared_bytes=metadata.shared,
                scratch_bytes=metadata.global_scratch_size,
                arguments=arguments,
                configuration=driver.configuration,
            )
        )


def _label(config: Any) -> str:
    return ", ".join(f"{name}={value}" for name, value in config.all_kwargs().items())


def _flatten(name: str, kind: Any, value: Any, layouts: Iterator[Mapping[str, Any]]) -> Iterator[Argument]:
    if isinstance(kind, tuple):
        for index, (inner, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flatten(f"{name}[{index}]", inner, item, layouts)
    elif kind.startswith("tensordesc"):
        yield from _flatten_descriptor(name, value, next(layouts, None))
    elif kind != "constexpr":
        yield Argument(name, kind, value)


def _flatten_descriptor(name: str, descriptor: Any, layout: Mapping[str, Any] | None) -> Iterator[Argument]:
    """Without a layout the target has no tensor maps, and the kernel takes the descriptor's fields."""
    shape, strides = list(descriptor.shape), list(descriptor.strides)
    fills_nan = descriptor.padding == "nan"
    rounds = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
    numbers = [*shape, *strides]
    if layout is None:
        yield Argument(name, "*", descriptor.base)
        numbers = [*numbers, fills_nan, *rounds, *numbers]
    elif layout["fp4_padded"] or layout.get("is_im2col"):
        raise _native.Error(
            f"the simulator has no tensor maps for im2col or packed elements, as '{name}' needs"
        )
    else:
        element = _TF32_ELEMENT if any(rounds) else TMA_DTYPE_DEVICE_TO_HOST[layout["elem_type"]]
        box, size, swizzle = layout["block_size"], layout["elem_size"], layout["swizzle"]
        yield Argument(
            name, "map", TensorMap(descriptor.base, shape, strides, box, element, size, swizzle, fills_nan)
        )
    yield from (Argument("", "i64", number) for number in numbers)


@functools.lru_cache(maxsize=256)
def _read_ptx(key: str, name: str) -> str:
    path = get_cache_manager(key).get_file(f"{name[:150]}.ptx")  # Triton cuts the names of its files
    if path is None:
        raise _native.Error(f"Triton has kept no PTX of {name}; unset TRITON_STORE_BINARY_ONLY")
    return Path(path).read_text()


@functools.lru_cache(maxsize=256)
def _count_registers(cubin: bytes) -> int:
    """Wrappers of persistent kernels work out their grid from this."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    return max(map(int, re.findall(r"REG:(\d+)", usage)))
