"""A training step of ResNet-18 on one CPU thread, in turns with eager, by the thread's own clock.

python benchmarks/resnet18.py
"""

import argparse
import itertools
import statistics
import time
from typing import Any

import torch
from torch import Tensor, nn

import contenders
import hardware

_ROUNDS = 7


def _convolution(before: int, after: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)]


class _Block(nn.Module):  # type: ignore[misc]
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(
            *_convolution(before, after, 3, stride), nn.ReLU(), *_convolution(after, after, 3, 1)
        )
        self.shortcut = nn.Sequential(*(_convolution(before, after, 1, stride) if stride > 1 else []))

    def forward(self, x: Tensor) -> Any:
        return (self.body(x) + self.shortcut(x)).relu()


def _model() -> Any:
    stem = [*_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    blocks = itertools.starmap(_Block, itertools.pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]))
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--channels-last", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    model = _model().to(memory_format=layout)
    images = torch.randn(options.batch, 3, 224, 224).contiguous(memory_format=layout)
    labels = torch.randint(1000, [options.batch])

    def milliseconds(function: Any) -> float:
        start = time.thread_time()
        model.zero_grad()
        nn.functional.cross_entropy(function(images), labels).backward()
        return 1e3 * (time.thread_time() - start)

    functions = {name: contenders.compile_for(name, model) for name in ("surefuse", "eager")}
    rounds = [{name: milliseconds(each) for name, each in functions.items()} for _ in range(_ROUNDS + 1)]
    print(hardware.describe("cpu"))
    for name in functions:
        print(f"{name}: {statistics.median(each[name] for each in rounds[1:]):.0f} ms")


if __name__ == "__main__":
    main()
