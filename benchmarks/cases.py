"""What the suite measures: each workload's inputs and shapes, and the form of its other programs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import functions

MEGABYTE = 2**20


@dataclass(frozen=True)
class Workload:
    """An input is a letter for each axis, and may add a kind after a colon. "1" is an extent of 1."""

    axes: str
    inputs: str
    cpu_shape: str  # but for the first extent, which is fitted to the host's cache
    function: str = ""
    multiples: dict[str, int] = field(default_factory=dict)  # where its `.fuse` file has an axis like 2 * N


WORKLOADS = {
    "bias_gelu": Workload("mn", "mn n", "3072"),
    "swiglu": Workload("mn", "mn", "8192", multiples={"N": 2}),
    "rope": Workload("bshd", "bshd sd sd", "128x8x128", multiples={"D": 2}),
    "adamw": Workload("n", "n:f32 n:f32 n:f32 n:positive", ""),
    "transpose_add": Workload("mn", "mn nm", "2048"),
    "add_rms_norm": Workload("mn", "mn mn n", "4096"),
    "layer_norm": Workload("mn", "mn n n", "1024"),
    "layer_norm_backward": Workload("mn", "mn mn n m1:f32 m1:positive", "1024"),
    "softmax": Workload("mn", "mn", "4096"),
    "masked_softmax": Workload("bhs", "bhss b11s:f32", "4x197"),
    "cross_entropy": Workload("mn", "mn m:class", "50257"),
    "quantize_rows": Workload("mn", "mn", "4096"),
    "var_mean": Workload("abcd", "abcd:f64", "32x16x128"),
    "relu_backward_bias_grad": Workload("mn", "mn mn", "1024"),
    "global_norm": Workload("n", "n", ""),
    "batch_norm_relu": Workload("nchw", "nchw c:f32 c:f32", "64x28x28"),
    "batch_norm_relu_nhwc": Workload("nchw", "nchw:channels_last c:f32 c:f32", "64x28x28", "batch_norm_relu"),
    "group_norm_silu": Workload("nchw", "nchw c c", "128x32x32", multiples={"G": 32}),
}


class Case(ABC):
    function: Callable[..., Any]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def make_inputs(self, device: str) -> list[Tensor]: ...

    def run(self, function: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
        """What is timed, for its own function or a compiled one."""
        return as_list(function(*inputs))

    def expected(self, inputs: list[Tensor]) -> list[Tensor]:
        return self.run(self.function, inputs)


@dataclass(frozen=True)
class WorkloadCase(Case):
    workload: str
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.bfloat16  # of the inputs that name no other
    label: str = ""

    @property
    def name(self) -> str:
        return f"{self.workload}/{'x'.join(map(str, self.shape))}{self.label}"

    @property
    def function(self) -> Any:  # type: ignore[override]
        return getattr(functions, WORKLOADS[self.workload].function or self.workload)

    def make_inputs(self, device: str) -> list[Tensor]:
        workload = WORKLOADS[self.workload]
        extents = {"1": 1, **dict(zip(workload.axes, self.shape, strict=True))}
        described = (text.partition(":") for text in workload.inputs.split())
        with torch.device(device):
            return [
                torch.randint(self.shape[-1], [extents[axis] for axis in axes])
                if kind == "class"
                else _random([extents[axis] for axis in axes], kind, self.dtype)
                for axes, _, kind in described
            ]


@dataclass(frozen=True)
class Program(Case):
    """A function at one size. Each input is a shape, and may add a kind after a colon as in `Workload`."""

    function: Callable[..., Any]
    inputs: str
    _: KW_ONLY
    has_gradient: bool = False  # then a call runs the backward pass too, from one more input
    label: str = ""

    @property
    def name(self) -> str:
        first = self.inputs.split()[0].replace(":", "/")
        return f"{self.function.__name__}/{first}{'/gradient' * self.has_gradient}{self.label}"

    def make_inputs(self, device: str) -> list[Tensor]:
        described = (text.partition(":") for text in self.inputs.split())
        with torch.device(device):
            inputs = [_random(list(_parse(shape)), kind, torch.bfloat16) for shape, _, kind in described]
        return [*inputs, torch.randn_like(self.function(*inputs))] if self.has_gradient else inputs

    def run(self, function: Callable[..., Any], inputs: list[Tensor]) -> list[Tensor]:
        if not self.has_gradient:
            return super().run(function, inputs)
        operands = [each.detach().requires_grad_() for each in inputs[:-1]]
        result = function(*operands)
        return [result.detach(), *torch.autograd.grad(result, operands, inputs[-1])]

    def expected(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self.has_gradient:
            return super().expected(inputs)
        # Eager adds some gradients up in 16 bits, and in some releases gets one wrong for channels-last.
        exact = super().expected([each.float().contiguous() for each in inputs])
        return [each.to(inputs[0].dtype) for each in exact]

    def shrunk(self, factor: float, label: str = "") -> "Program":
        """With a smaller batch: the first input's leading extent, or that of each if all are vectors."""
        described = [text.partition(":") for text in self.inputs.split()]
        shapes = [list(_parse(shape)) for shape, _, _ in described]
        batch, are_vectors = shapes[0][0], all(len(shape) == 1 for shape in shapes)
        for shape in shapes:
            if are_vectors or (len(shape) > 1 and shape[0] == batch):
                shape[0] = math.ceil(shape[0] / factor)
        texts = (
            "x".join(map(str, shape)) + "".join(text[1:])
            for shape, text in zip(shapes, described, strict=True)
        )
        return replace(self, inputs=" ".join(texts), label=label)

    def cpu_cases(self) -> list["Program"]:
        """With inputs that the last-level cache holds, and with inputs that it does not."""
        own = bytes_of(self.make_inputs("meta"))
        return [self.shrunk(own / size, f"/{place}") for place, size in _cpu_input_bytes().items()]


def _random(shape: list[int], kind: str, dtype: torch.dtype) -> Tensor:
    if kind == "positive":
        return torch.rand(shape, dtype=torch.float32).add_(0.5)
    tensor = torch.randn(shape, dtype={"f32": torch.float32, "f64": torch.float64}.get(kind[:3], dtype))
    return tensor.contiguous(memory_format=torch.channels_last) if "channels_last" in kind else tensor


def as_list(results: Any) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def bytes_of(tensors: list[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _parse(shape: str) -> tuple[int, ...]:
    return tuple(int(extent) for extent in shape.split("x") if extent)


def gpu_cases() -> list[Case]:
    """Those of `cases.txt`, which binds each workload's symbols in the order of its axes."""
    cases: list[Case] = []
    for line in (Path(__file__).parent / "workloads" / "cases.txt").read_text(encoding="utf-8").split():
        path, bindings = line.split(":")
        name = Path(path).stem
        pairs = (binding.split("=") for binding in bindings.split(","))
        shape = tuple(int(size) * WORKLOADS[name].multiples.get(symbol, 1) for symbol, size in pairs)
        cases.append(WorkloadCase(name, shape))
    return cases


def last_level_cache_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((1024 * int(file.read_text().strip().rstrip("K")) for file in files), default=32 * MEGABYTE)


def _cpu_input_bytes() -> dict[str, int]:
    cache = last_level_cache_bytes()
    return {"in": min(cache // 8, 4 * MEGABYTE), "out": min(max(2 * cache, 64 * MEGABYTE), 1024 * MEGABYTE)}


def cpu_cases() -> list[Case]:
    """In f32 and bf16, at sizes that the last-level cache holds, and at sizes that it does not."""
    cases: list[Case] = []
    for name, workload in WORKLOADS.items():
        rest = _parse(workload.cpu_shape)
        has_own_dtype = all(text.endswith((":f32", ":f64", ":positive")) for text in workload.inputs.split())
        dtypes = {"": torch.float32} if has_own_dtype else {"/f32": torch.float32, "/bf16": torch.bfloat16}
        for label, dtype in dtypes.items():
            one, two = (
                bytes_of(WorkloadCase(name, (rows, *rest), dtype).make_inputs("meta")) for rows in (1, 2)
            )
            for place, size in _cpu_input_bytes().items():
                cases.append(
                    WorkloadCase(name, (max(size // (two - one), 2), *rest), dtype, f"{label}/{place}")
                )
    return cases
