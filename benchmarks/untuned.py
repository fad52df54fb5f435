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


def pixel_norm(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-8)


def merged_patches(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    corners = [x[:, row::2, column::2] for column in (0, 1) for row in (0, 1)]
    return functional.layer_norm(torch.cat(corners, -1), weight.shape, weight, bias)


def standardized_audio(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def pyramid_pool(x: Tensor) -> Tensor:
    return torch.cat((x, functional.max_pool2d(x, 5, 1, 2)), 1)


def feature_pyramid(lateral: Tensor, top: Tensor) -> Tensor:
    return lateral + functional.interpolate(top, size=lateral.shape[2:], mode="bilinear")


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


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    wide, labels = logits.float(), targets.sigmoid().float()
    missed = (labels - wide.sigmoid()).square()
    return (functional.binary_cross_entropy_with_logits(wide, labels, reduction="none") * missed).sum(0)


def video_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.silu(functional.normalize(x, dim=1) * gain)


def global_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.leaky_relu(functional.group_norm(x, 1, weight, bias))


def blur_pool(x: Tensor) -> Tensor:
    return functional.avg_pool2d(functional.pad(x, (1, 1, 1, 1), "reflect"), 3, 2)


def z_loss(logits: Tensor) -> object:
    capped = 30 * torch.tanh(logits.float() / 30)
    total = capped.logsumexp(-1)
    return total.square(), total - capped.mean(-1)


_WEIGHTS = " ".join(f"{1024 * (1, 256, 4, 1024)[i // 2 % 4]}:f32" for i in range(120))

PROGRAMS = [
    Program(mish_backward, "50176x1024 50176x1024"),
    Program(pixel_norm, "96x256x48x48"),
    Program(merged_patches, "192x28x28x384 1536 1536"),
    Program(standardized_audio, "20x1920000:f32"),
    Program(pyramid_pool, "96x320x40x40:channels_last"),
    Program(feature_pyramid, "16x256x100x168 16x256x50x84"),
    Program(nucleus, "160x200064:f32"),
    Program(running_mean, "48x1500x512:f32"),
    Program(moving_weights, _WEIGHTS),
    Program(stacked_states, "1024x1280 " * 40),
    Program(positional_encoding, "96x1500x512 256:f32"),
    Program(focal_loss, "600000x96 600000x96"),
    Program(video_norm, "2x192x9x120x208 192x1x1x1"),
    Program(global_layer_norm, "24x512x3200:f32 512:f32 512:f32"),
    Program(blur_pool, "96x128x80x80"),
    Program(z_loss, "1536x262144"),
]
