"""Programs of the kinds in `cliffs.py` that no scheduler was tuned with.

Keep it so: to tune with one, move it to `more_cliffs.py`, and write another here.
"""

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program

aten = torch.ops.aten


def mish_backward(grad: Tensor, x: Tensor) -> object:
    result = aten.mish_backward(grad, x)
    return result, result.float().sum(0)


def snake(x: Tensor, frequency: Tensor) -> Tensor:
    rate = frequency.float().exp()[:, None]
    return (x + torch.sin(rate * x).square() / (rate + 1e-9)).to(x.dtype)


def modulated_group_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.silu(functional.group_norm(x, 32) * (1 + scale) + shift)


def pixel_norm(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-8)


def series_norm(x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x, 1, keepdim=True, correction=0)
    return (x - mean) / torch.sqrt(variance + 1e-5)


def merged_patches(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    corners = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
    return functional.layer_norm(torch.cat(corners, -1), weight.shape, weight, bias)


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    p, q = first.float().log_softmax(-1), second.float().log_softmax(-1)
    middle = torch.logaddexp(p, q) - 0.6931471805599453
    return (p.exp() * (p - middle) + q.exp() * (q - middle)).sum(-1) / 2


def standardized_audio(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def pyramid_pool(x: Tensor) -> Tensor:
    return torch.cat((x, functional.max_pool2d(x, 5, 1, 2)), 1)


def feature_pyramid(lateral: Tensor, top: Tensor) -> Tensor:
    return lateral + functional.interpolate(top, size=lateral.shape[2:], mode="bilinear")


def moving_average(x: Tensor) -> Tensor:
    return x - functional.avg_pool1d(functional.pad(x, (12, 12), "replicate"), 25, 1)


def nucleus(probabilities: Tensor) -> Tensor:
    shares = probabilities.abs()
    return torch.where(shares.cumsum(-1) - shares > 1e9, 0, shares)


def running_mean(x: Tensor) -> Tensor:
    return x.cumsum(1) / torch.arange(1, x.shape[1] + 1, device=x.device)[:, None]


def moving_weights(*tensors: Tensor) -> object:
    return tuple(torch._foreach_lerp(tensors[::2], tensors[1::2], 0.01))


def stacked_states(*states: Tensor) -> Tensor:
    return torch.stack([torch.tanh(state) for state in states], 1)


def positional_encoding(x: Tensor, rates: Tensor) -> Tensor:
    angles = torch.arange(x.shape[1], device=x.device)[:, None] * rates.sigmoid()
    return x + torch.cat((angles.sin(), angles.cos()), -1).to(x.dtype)


_WEIGHTS = " ".join(f"{1024 * (1, 256, 4, 1024)[i // 2 % 4]}:f32" for i in range(120))

PROGRAMS = [
    Program(mish_backward, "50176x1024 50176x1024"),
    Program(snake, "32x192x16384 192"),
    Program(modulated_group_norm, "24x640x48x48:channels_last 24x640x1x1 24x640x1x1"),
    Program(pixel_norm, "96x256x48x48"),
    Program(series_norm, "192x720x321:f32"),
    Program(merged_patches, "192x28x28x384 1536 1536"),
    Program(jensen_shannon, "768x100352 768x100352"),
    Program(standardized_audio, "20x1920000:f32"),
    Program(pyramid_pool, "96x320x40x40:channels_last"),
    Program(feature_pyramid, "16x256x100x168 16x256x50x84"),
    Program(moving_average, "128x321x720:f32"),
    Program(nucleus, "160x200064:f32"),
    Program(running_mean, "48x1500x512:f32"),
    Program(moving_weights, _WEIGHTS),
    Program(stacked_states, "1024x1280 " * 40),
    Program(positional_encoding, "96x1500x512 256:f32"),
]
