"""Attention. A shape is the batch, the query heads, the key heads, the queries, the keys and the head size.

The suite times the forward pass. Run alone, this times the backward pass beside cuDNN's.
"""

import functools
import statistics
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import hardware
from cases import Program

REPEATS = 7


def causal_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


def full_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(query, key, value, enable_gqa=True)


def cached_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor) -> Tensor:
    """As `transformers` decodes from a static cache: with repeated key heads and a mask."""
    is_filled = torch.arange(key.shape[2], device=key.device) < lengths.view(-1, 1, 1, 1)
    repeats = query.shape[1] // key.shape[1]
    key, value = (each.unsqueeze(2).expand(-1, -1, repeats, -1, -1).flatten(1, 2) for each in (key, value))
    return functional.scaled_dot_product_attention(query, key, value, is_filled)


@dataclass(frozen=True)
class Attention(Program):
    """Its `inputs` are its shape. A cache is half full, and other tensors have their heads inside tokens."""

    dtype: torch.dtype = torch.bfloat16

    def make_inputs(self, device: str) -> list[Tensor]:
        batch, heads, key_heads, queries, keys, size = map(int, self.inputs.split("x"))
        random = functools.partial(torch.randn, dtype=self.dtype, device=device)
        matrices = [(heads, queries), (key_heads, keys), (key_heads, keys)]
        if self.function is cached_attention:
            return [
                *(random(batch, *each, size) for each in matrices),
                torch.full([batch], keys // 2, device=device),
            ]
        return [random(batch, rows, count, size).transpose(1, 2) for count, rows in matrices]


PROGRAMS: list[Program] = [
    Attention(causal_attention, "2x32x8x4096x4096x128"),
    Attention(causal_attention, "8x12x12x1024x1024x64"),
    Attention(full_attention, "64x12x12x197x197x64"),
    Attention(full_attention, "1x24x24x4608x4608x128"),
    Attention(full_attention, "1x32x8x1x16384x128"),
    Attention(cached_attention, "1x32x8x1x1024x64"),
    Attention(cached_attention, "32x32x8x1x4096x128"),
]
CPU_PROGRAMS: list[Program] = [
    Attention(function, shape, dtype, label=label)
    for function, shape in (
        (causal_attention, "1x8x2x1024x1024x128"),
        (full_attention, "4x12x12x197x197x64"),
        (full_attention, "1x12x12x1x1024x64"),
        (cached_attention, "1x32x8x1x4096x128"),
    )
    for dtype, label in ((torch.float32, "/f32"), (torch.bfloat16, ""))
]
_TRAINED = PROGRAMS[:3]


def backward_microseconds(function: "functools.partial[Tensor]") -> float:
    """The time in kernels."""
    times = []
    for _ in range(REPEATS):
        result = function()
        grad = torch.randn_like(result)
        torch.cuda.synchronize()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            torch.autograd.grad(result, function.args, grad)
            torch.cuda.synchronize()
        times.append(sum(event.self_device_time_total for event in profile.key_averages()))
    return float(statistics.median(times))


def main() -> None:
    print(
        hardware.describe("cuda"),
        "| Backward pass | Surefuse, us | cuDNN, us | Speed |",
        "|---|--:|--:|--:|",
        sep="\n",
    )
    for program in _TRAINED:
        inputs = [each.requires_grad_() for each in program.make_inputs("cuda")]
        compiled = torch.compile(program.function, backend="surefuse", dynamic=False)
        ours = backward_microseconds(functools.partial(compiled, *inputs))
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            theirs = backward_microseconds(functools.partial(program.function, *inputs))
        print(f"| {program.name} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
