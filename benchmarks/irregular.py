"""Sorts, scatters and scans, with indices that are spread evenly, and with nine in ten of them equal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program

_SHARE_OF_EQUAL = 0.9


def sort(x: Tensor) -> Any:
    return tuple(x.sort(stable=True))


def sort_experts(experts: Tensor) -> Any:
    return tuple(experts.sort(stable=True))


def top_2(x: Tensor) -> Any:
    return tuple(x.topk(2))


def top_8(x: Tensor) -> Any:
    return tuple(x.topk(8))


def top_50(x: Tensor) -> Any:
    return tuple(x.topk(50))


def top_1000(x: Tensor) -> Any:
    return tuple(x.topk(1000))


def cumprod(x: Tensor) -> Tensor:
    return x.cumprod(-1)


def cummax(x: Tensor) -> Any:
    return tuple(x.cummax(-1))


def logcumsumexp(x: Tensor) -> Tensor:
    return x.logcumsumexp(-1)


def embedding_gradient(grad: Tensor, tokens: Tensor, table: Tensor) -> Any:
    return torch.ops.aten.embedding_dense_backward(grad, tokens, table.shape[0], -1, False)


def index_add(rows: Tensor, index: Tensor, x: Tensor) -> Tensor:
    return x.index_add(0, index, rows)


def index_put(rows: Tensor, index: Tensor, x: Tensor) -> Tensor:
    """Equal indices bring equal rows, since eager lets any of them win."""
    return x.index_put((index,), index[:, None].to(x.dtype).expand_as(rows))


def scatter_add(source: Tensor, index: Tensor, x: Tensor) -> Tensor:
    return torch.zeros_like(x).scatter_add(-1, index, source)


def scatter_max(rows: Tensor, index: Tensor, x: Tensor) -> Tensor:
    return x.scatter_reduce(0, index[:, None].expand_as(rows), rows, "amax", include_self=False)


def messages(weights: Tensor, targets: Tensor, sources: Tensor, x: Tensor) -> Tensor:
    return torch.zeros_like(x).index_add(0, targets, x[sources] * weights[:, None])


def embedding_bag(tokens: Tensor, offsets: Tensor, table: Tensor) -> Tensor:
    return functional.embedding_bag(tokens, table, offsets)


def histc(x: Tensor) -> Tensor:
    return torch.histc(x.float(), 128, 0, 127)


@dataclass(frozen=True)
class Irregular(Program):
    """An input is a shape, and after a colon a dtype, a kind of values, or `<N` for indices under N."""

    are_mostly_equal: bool = False

    @property
    def name(self) -> str:
        shapes = [text.partition(":")[0] for text in self.inputs.split()]
        parts = dict.fromkeys([self.function.__name__, shapes[0], shapes[-1]])
        return "/".join(parts) + "/equal" * self.are_mostly_equal

    def make_inputs(self, device: str) -> list[Tensor]:
        described = (text.partition(":") for text in self.inputs.split())
        with torch.device(device):
            return [self._make([*map(int, shape.split("x"))], kind) for shape, _, kind in described]

    def expected(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self.are_mostly_equal:
            return super().expected(inputs)
        # Eager's sum of a million terms in turn is too far off in f32.
        exact = super().expected([each.double() if each.dtype == torch.float32 else each for each in inputs])
        return [each.float() if each.dtype == torch.float64 else each for each in exact]

    def _make(self, shape: list[int], kind: str) -> Tensor:
        if kind.startswith("<"):
            index = torch.randint(int(kind[1:]), shape)
            return index.where(torch.rand(shape) >= _SHARE_OF_EQUAL * self.are_mostly_equal, 1)
        if kind.startswith("every"):
            return torch.arange(shape[0]) * int(kind.removeprefix("every"))
        if kind == "distinct":  # eager's topk breaks ties in any way
            return torch.randperm(math.prod(shape)).view(shape).float()
        if kind == "near_one":
            return 1 + torch.randn(shape) / shape[-1]
        return torch.randn(shape, dtype=getattr(torch, kind or "float32"))


_SORTS_AND_SCANS: list[tuple[Callable[..., Any], str]] = [
    (sort, "16384x64 4096x1024 32x128256 1x128256 1000000 16000000"),
    (top_2, "16384x8:distinct"),
    (top_8, "16384x256:distinct 1x128:distinct"),
    (top_50, "1x262144:distinct 64x151936:distinct"),
    (top_1000, "16000000:distinct"),
    (cumprod, "4096x4096:near_one"),
    (cummax, "4096x4096 4000000"),
    (logcumsumexp, "4096x4096"),
]
_INDEXED: list[tuple[Callable[..., Any], str]] = [
    (sort_experts, "65536:<128"),
    (embedding_gradient, "8192x768:bfloat16 8192:<50257 50257x1"),
    (embedding_gradient, "16384x4096:bfloat16 16384:<128256 128256x1"),
    (index_add, "32768x2048 32768:<8192 8192x2048"),
    (index_add, "1000000x64 1000000:<100000 100000x64"),
    (index_put, "8192x1024 8192:<65536 65536x1024"),
    (scatter_add, "4000000 4000000:<100000 100000"),
    (scatter_add, "4096x64 4096x64:<8192 4096x8192"),
    (scatter_max, "1000000x8 1000000:<100000 100000x8"),
    (messages, "1000000 1000000:<100000 1000000:<100000 100000x128"),
    (embedding_bag, "262144:<1000000 8192:every32 1000000x64"),
    (histc, "65536:<128"),
    (histc, "16000000:<128"),
]

PROGRAMS: list[Program] = [
    *(Irregular(function, shape) for function, shapes in _SORTS_AND_SCANS for shape in shapes.split()),
    *(Irregular(function, inputs, are_equal) for function, inputs in _INDEXED for are_equal in (False, True)),
]
