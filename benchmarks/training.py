"""Times a training step of a Llama-shaped model in bf16 with each contender, and measures its peak memory."""

import argparse
import gc
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import contenders
import hardware

HEAD_SIZE = 128
STEPS = 10


class RmsNorm(nn.Module):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat([-second, first], dim=-1) * sin


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        super().__init__()
        inner = size * 11 // 4
        self.attention_norm, self.mlp_norm = RmsNorm(size), RmsNorm(size)
        self.query, self.key, self.value, self.out = (nn.Linear(size, size, bias=False) for _ in range(4))
        self.gate, self.up = (nn.Linear(size, inner, bias=False) for _ in range(2))
        self.down = nn.Linear(inner, size, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        query, key, value = (
            projection(normed).unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        query, key = rotate(query, cos, sin), rotate(key, cos, sin)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):  # type: ignore[misc]
    def __init__(self, size: int, layers: int, vocabulary: int, length: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, size)
        self.layers = nn.ModuleList(Layer(size) for _ in range(layers))
        self.norm = RmsNorm(size)
        self.head = nn.Linear(size, vocabulary, bias=False)
        frequencies = 10000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
        angles = torch.outer(torch.arange(length), frequencies).repeat(1, 2)
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return functional.cross_entropy(self.head(self.norm(x)).flatten(0, 1).float(), targets.flatten())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default=hardware.default_device())
    parser.add_argument("--peers", nargs="*", choices=["eager", "inductor"], default=["eager", "inductor"])
    parser.add_argument("--hidden", type=int, default=2048, help=f"a multiple of {HEAD_SIZE}")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--vocabulary", type=int, default=32000)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--profile", action="store_true", help="list each contender's longest kernels")
    return parser.parse_args()


def seconds_for(step: Callable[[], Any], device: str) -> float:
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    step()
    torch.get_device_module(device).synchronize()
    return time.perf_counter() - start


def print_profile(step: Callable[[], Any], device: str) -> None:
    activity = getattr(torch.profiler.ProfilerActivity, device.upper())
    with torch.profiler.profile(activities=[activity]) as profile:
        seconds_for(step, device)
    field = "self_device_time_total" if device == "cuda" else "self_cpu_time_total"
    for event in sorted(profile.key_averages(), key=lambda each: -getattr(each, field))[:30]:
        print(f"{getattr(event, field):10.0f} us {event.count:4} x {event.key[:80]}")


def main() -> int:
    options = parse_arguments()
    device = options.device
    torch.manual_seed(0)
    with torch.device(device):
        model = Llama(options.hidden, options.layers, options.vocabulary, options.length).bfloat16()
        tokens, targets = torch.randint(options.vocabulary, (2, options.batch, options.length))
    # With no learning rate, every contender sees the same weights. The optimizer does all its work even so.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0, fused=True)

    def gradient_norms(runner: Any) -> Tensor:
        loss = runner(tokens, targets)
        loss.backward()
        norms = torch.stack([loss.detach(), *(each.grad.float().norm() for each in model.parameters())])
        optimizer.step()
        optimizer.zero_grad()
        return norms

    def step_with(runner: Any) -> Callable[[], None]:
        def step() -> None:
            runner(tokens, targets).backward()
            optimizer.step()
            optimizer.zero_grad()

        return step

    print(hardware.describe(device), flush=True)
    expected = gradient_norms(model)
    steps, peaks = {}, {}
    for name in ["surefuse", *options.peers]:
        # An embedding's gradient stays with PyTorch, so this is not strict.
        runner = (
            torch.compile(model, backend=name) if name == "surefuse" else contenders.compile_for(name, model)
        )
        start = time.perf_counter()
        error = ((gradient_norms(runner) - expected) / expected).abs().max().item()
        first_step = time.perf_counter() - start
        if not error < 0.02:
            sys.exit(f"{name}: the loss or the norm of a gradient is off by {error:.1%}")
        steps[name] = step_with(runner)
        gc.collect()
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        seconds = seconds_for(steps[name], device)
        peaks[name] = f"{torch.cuda.max_memory_allocated() / 2**20:.0f}" if device == "cuda" else ""
        print(
            f"{name}: first step {first_step:.1f} s, next {1e3 * seconds:.1f} ms, off by {error:.2%}",
            flush=True,
        )
        if options.profile:
            print_profile(steps[name], device)

    rounds = [{name: seconds_for(step, device) for name, step in steps.items()} for _ in range(STEPS)]
    print("\n| Contender | Step, ms | Peak memory, MiB |\n|---|--:|--:|")
    for name in steps:
        print(f"| {name} | {1e3 * statistics.median(each[name] for each in rounds):.2f} | {peaks[name]} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
