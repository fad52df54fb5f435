"""Windows over an image, in both memory formats, and each with and without its gradient."""

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program
from cliffs import max_pool
from cpu_cliffs import bilinear, reflection_pad


def max_pool_2(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 2)


def max_pool_13(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 13, 1, 6)


def average_pool_3(x: Tensor) -> Tensor:
    return functional.avg_pool2d(x, 3, 2, 1)


def adaptive_pool(x: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(x, 6)


def nearest(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0)


def bilinear_corners(x: Tensor) -> Tensor:
    return functional.interpolate(x, size=(128, 128), mode="bilinear", align_corners=True)


def roll(x: Tensor) -> Tensor:
    return torch.roll(x, (3, 3), (2, 3))


_SHAPES = {
    max_pool: "128x64x112x112",
    max_pool_2: "64x128x112x112",
    max_pool_13: "64x256x40x40",
    average_pool_3: "128x256x56x56",
    adaptive_pool: "32x512x64x64",
    nearest: "32x128x64x64",
    bilinear: "32x128x64x64",
    bilinear_corners: "32x128x64x64",
    reflection_pad: "32x64x128x128",
    roll: "128x96x56x56",
}

PROGRAMS = [
    Program(function, shape + layout, has_gradient=has_gradient)
    for function, shape in _SHAPES.items()
    for layout in ("", ":channels_last")
    for has_gradient in (False, True)
    if has_gradient or function is not max_pool  # `cliffs.py` has those
]
