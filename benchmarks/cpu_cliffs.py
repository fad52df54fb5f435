"""Programs in f32 on which a compiler for CPUs easily falls far behind eager. They were used for tuning."""

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program
from cliffs import max_pool


def cat(*parts: Tensor) -> Tensor:
    return torch.cat(parts, 1)


def remainder(x: Tensor) -> Tensor:
    return x % 0.375


def reflection_pad(x: Tensor) -> Tensor:
    return functional.pad(x, (1, 1, 1, 1), "reflect")


def costly_row(x: Tensor, row: Tensor) -> Tensor:
    return x * torch.erf(row.sin().exp())


def group_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.group_norm(x, 32, weight, bias)


def bilinear(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


def frames(x: Tensor) -> Tensor:
    return x.unfold(1, 400, 160) * 0.5


PROGRAMS = [
    Program(cat, "2048x256:f32 " * 64),
    Program(remainder, "16384x2048:f32"),
    Program(reflection_pad, "32x64x128x128:f32"),
    Program(costly_row, "16384x2048:f32 2048:f32"),
    Program(max_pool, "64x64x112x112:f32"),
    Program(max_pool, "64x64x112x112:f32", has_gradient=True),
    Program(group_norm, "128x256x32x32:f32:channels_last 256:f32 256:f32", has_gradient=True),
    Program(bilinear, "32x128x64x64:f32"),
    Program(frames, "256x160000:f32", has_gradient=True),
]
