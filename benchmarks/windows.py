"""Windows, many tensors and broadcast work, forward and with their gradients, beside a copy and the peers.

python benchmarks/windows.py --device cpu --peers eager inductor

On the CPU it takes one thread, and batches a sixteenth of the size.
"""

import argparse
import functools
import math
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import contenders
import hardware
import timing
from cases import as_list, bytes_of

_CPU_SHARE = 16
_FORMATS = {"": torch.contiguous_format, "/nhwc": torch.channels_last}


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    shapes: list[tuple[int, ...]]  # each starts with the batch, or with 1
    layout: str = ""
    has_gradient: bool = False

    def make_inputs(self, device: str) -> list[Tensor]:
        share, dtype = (_CPU_SHARE, torch.float32) if device == "cpu" else (1, torch.bfloat16)
        inputs = [
            torch.randn(math.ceil(batch / share), *rest, device=device, dtype=dtype)
            for batch, *rest in self.shapes
        ]
        if self.layout:
            inputs = [each.contiguous(memory_format=_FORMATS[self.layout]) for each in inputs]
        return [each.requires_grad_(self.has_gradient) for each in inputs]


def _upsample(**options: Any) -> Callable[..., Any]:
    return functools.partial(functional.interpolate, **options)


def _clip(*gradients: Tensor) -> object:
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    return tuple(torch._foreach_mul(gradients, (1 / norm).clamp(max=1)))


_IMAGES: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "max_pool": (lambda x: functional.max_pool2d(x.relu(), 3, 2, 1), (128, 64, 112, 112)),
    "max_pool_2": (lambda x: functional.max_pool2d(x, 2), (64, 128, 112, 112)),
    "max_pool_13": (lambda x: functional.max_pool2d(x, 13, 1, 6), (64, 256, 40, 40)),
    "avg_pool": (lambda x: functional.avg_pool2d(x, 3, 2, 1), (128, 256, 56, 56)),
    "adaptive_pool": (lambda x: functional.adaptive_avg_pool2d(x, 6), (32, 512, 64, 64)),
    "nearest": (_upsample(scale_factor=2.0), (32, 128, 64, 64)),
    "bilinear": (_upsample(scale_factor=2.0, mode="bilinear"), (32, 128, 64, 64)),
    "bilinear_corners": (_upsample(size=(128, 128), mode="bilinear", align_corners=True), (32, 128, 64, 64)),
    "reflection_pad": (lambda x: functional.pad(x, (1, 1, 1, 1), "reflect"), (32, 64, 128, 128)),
    "roll": (lambda x: x.roll((3, 3), (2, 3)), (128, 96, 56, 56)),
}

CASES = {
    f"{name}{layout}{'/grad' * has_gradient}": Case(function, [shape], layout, has_gradient)
    for name, (function, shape) in _IMAGES.items()
    for layout in _FORMATS
    for has_gradient in (False, True)
} | {
    "upsample_cat": Case(
        lambda x, skip: torch.cat((functional.interpolate(x, scale_factor=2.0, mode="bilinear"), skip), 1),
        [(16, 128, 64, 64), (16, 128, 128, 128)],
    ),
    "frames/grad": Case(lambda x: x.unfold(1, 400, 160) * 0.5, [(256, 160000)], has_gradient=True),
    "cat_64": Case(lambda *parts: torch.cat(parts, 1), [(4096, 256)] * 64),
    "stack_64": Case(lambda *parts: torch.stack(parts), [(1024, 1024)] * 64),
    "clip_150": Case(_clip, [(768 * (1, 3, 4)[i % 3], 768 if i % 2 else 1) for i in range(150)]),
    "remainder": Case(lambda x: x % 0.375, [(16384, 2048)]),
    "costly_row": Case(lambda x, row: x * torch.erf(row.sin().exp()), [(16384, 2048), (1, 2048)]),
    "gated_channels/nhwc": Case(
        lambda x, gate: x * gate.sigmoid(), [(128, 256, 28, 28), (128, 256, 1, 1)], "/nhwc"
    ),
}


def _step(function: Any, inputs: list[Tensor], slopes: list[Tensor]) -> list[Tensor]:
    results = as_list(function(*inputs))
    return [*results, *torch.autograd.grad(results, inputs, slopes)] if slopes else results


def measure(name: str, device: str, peers: list[str], turn: Any) -> str:
    torch.set_num_threads(1)
    torch.compiler.reset()
    case = CASES[name]
    with turn:
        inputs = case.make_inputs(device)
        slopes = [torch.randn_like(case.function(*inputs))] if case.has_gradient else []
    functions = {each: contenders.compile_for(each, case.function) for each in ("surefuse", *peers)}
    got = [_step(function, inputs, slopes) for function in functions.values()][0]
    with turn:
        # Eager adds some gradients up in 16 bits, and in some releases gets one wrong for channels-last.
        exact = _step(
            case.function, *([each.float().contiguous() for each in some] for some in (inputs, slopes))
        )
        problem = contenders.mismatch(got, [a.to(b.dtype) for a, b in zip(exact, got, strict=True)])
        moved = bytes_of([*inputs, *slopes, *got])
        del got, exact
        count = timing.sets_for(device, moved)
        sets = [case.make_inputs(device) for _ in range(count)]
        calls = {"copy": timing.copier(device, moved, count)} | {
            each: functools.partial(lambda f, position: _step(f, sets[position], slopes), function)
            for each, function in functions.items()
        }
        times = timing.time_on_cpu(calls) if device == "cpu" else timing.time_on_gpu(calls, count)
        sets.clear()
        calls.clear()
        torch.cuda.empty_cache()
    return f"{name:28}" + "".join(f"{time:10.0f}" for time in times.values()) + f"  {problem or ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default=hardware.default_device())
    parser.add_argument("--cases", default="", metavar="REGEX", help="only those whose name matches")
    parser.add_argument("--peers", nargs="*", choices=["eager", "inductor"], default=["eager"])
    parser.add_argument("--jobs", type=int, default=1, help="processes, which take turns to be timed")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{hardware.describe(options.device)}\n{'microseconds':28}", end="")
    print("".join(f"{each:>10}" for each in ("copy", "surefuse", *options.peers)), flush=True)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(options.jobs, context) as pool:
        job = functools.partial(measure, device=options.device, peers=options.peers, turn=manager.Lock())
        for row in pool.map(job, [name for name in CASES if re.search(options.cases, name)]):
            print(row, flush=True)


if __name__ == "__main__":
    main()
