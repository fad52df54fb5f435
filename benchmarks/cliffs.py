"""Programs from real models, of kinds on which a compiler easily falls far behind a copy.

The schedulers were tuned with these, with `more_cliffs.py` and with `windows.py`, and not with `untuned.py`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program

aten = torch.ops.aten


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def qk_norm_rope(qkv: Tensor, query_weight: Tensor, key_weight: Tensor, cos: Tensor, sin: Tensor) -> object:
    def rotate(x: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat((-high, low), -1) * sin[:, None]

    query, key, _ = qkv.unflatten(-1, (-1, 128)).split([32, 8, 8], -2)
    return rotate(rms_norm(query, query_weight)), rotate(rms_norm(key, key_weight))


def channel_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centered = x - x.mean(1, keepdim=True)
    normed = centered * torch.rsqrt(centered.pow(2).mean(1, keepdim=True) + 1e-6)
    return normed * weight[:, None, None] + bias[:, None, None]


def shifted_windows(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    x = torch.roll(functional.layer_norm(x, x.shape[-1:], weight, bias), (-3, -3), (1, 2))
    return x.view(-1, 8, 7, 8, 7, x.shape[-1]).transpose(2, 3).reshape(-1, 49, x.shape[-1])


def erf_gelu_backward(grad: Tensor, x: Tensor) -> object:
    result = aten.gelu_backward(grad, x)
    return result, result.float().sum(0)


def distillation(student: Tensor, teacher: Tensor) -> Tensor:
    learned, taught = student.float().log_softmax(-1), teacher.float().log_softmax(-1)
    return (taught.exp() * (taught - learned)).sum(-1)


def entropy(logits: Tensor) -> Tensor:
    logs = (logits.float() / 0.7).log_softmax(-1)
    return -(logs.exp() * logs).sum(-1)


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(functional.relu(x), 3, 2, 1)


def upsample_cat(x: Tensor, skip: Tensor) -> Tensor:
    return torch.cat((functional.interpolate(x, scale_factor=2.0, mode="bilinear"), skip), 1)


def running_sum(x: Tensor) -> Tensor:
    return x.cumsum(-1)


def many_norms(*gradients: Tensor) -> object:
    scale = 1 / torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    return tuple(torch._foreach_mul(gradients, scale))


_GRADIENTS = " ".join(f"{768 * (1, 3, 768, 2304)[i % 4] + i // 4}:f32" for i in range(100))

PROGRAMS = [
    Program(qk_norm_rope, "16384x6144 128 128 16384x128 16384x128"),
    Program(channel_norm, "128x96x56x56:f32 96:f32 96:f32"),
    Program(shifted_windows, "256x56x56x96 96 96"),
    Program(erf_gelu_backward, "25216x3072 25216x3072"),
    Program(distillation, "1024x151936 1024x151936"),
    Program(entropy, "2048x151936"),
    Program(max_pool, "128x64x112x112"),
    Program(max_pool, "128x64x112x112:channels_last"),
    Program(upsample_cat, "16x128x64x64 16x128x128x128"),
    Program(running_sum, "64x151936:f32"),
    Program(running_sum, "16000000:f32"),
    Program(many_norms, _GRADIENTS),
]
