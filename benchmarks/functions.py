"""The memory-bound parts of real models, as their authors write them in PyTorch.

`workloads/` has the same computations as `.fuse` programs.
"""

import torch
from torch import Tensor
from torch.nn import functional


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return functional.gelu(x + bias, approximate="tanh")


def swiglu(projection: Tensor) -> Tensor:
    gate, value = torch.chunk(projection, 2, dim=-1)
    return functional.silu(gate) * value


def rope(query: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    by_head = query.transpose(1, 2)
    first, second = torch.chunk(by_head, 2, dim=-1)
    rotated = torch.cat([-second, first], dim=-1)
    return by_head * cos + rotated * sin


def adamw(parameter: Tensor, grad: Tensor, mean: Tensor, square: Tensor) -> tuple[Tensor, ...]:
    new_mean = 0.9 * mean + 0.1 * grad
    new_square = 0.999 * square + 0.001 * grad * grad
    update = 1e-3 * new_mean / (torch.sqrt(torch.abs(new_square)) + 1e-8)
    return parameter * 0.9999 - update, new_mean, new_square


def transpose_add(a: Tensor, b: Tensor) -> Tensor:
    return torch.add(a, b.T).contiguous()


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    hidden = x + residual
    wide = hidden.float()
    mean_square = (wide**2).mean(dim=-1, keepdim=True)
    normed = wide * torch.rsqrt(mean_square + 1e-6)
    return normed.to(hidden.dtype) * weight, hidden


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


def layer_norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor, mean: Tensor, rstd: Tensor
) -> tuple[Tensor, ...]:
    normed = (x.float() - mean) * rstd
    weighted = dy.float() * weight.float()
    offset = weighted.mean(dim=-1, keepdim=True)
    projection = (weighted * normed).mean(dim=-1, keepdim=True)
    dx = rstd * (weighted - offset - normed * projection)
    dweight = torch.sum(dy.float() * normed, dim=0)
    dbias = torch.sum(dy.float(), dim=0)
    return dx.to(x.dtype), dweight.to(weight.dtype), dbias.to(weight.dtype)


def softmax(x: Tensor) -> Tensor:
    return x.softmax(dim=-1)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    logits = scores.float() * 0.125 + mask
    return logits.softmax(dim=-1).to(scores.dtype)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), target, reduction="none")


def quantize_rows(x: Tensor) -> tuple[Tensor, ...]:
    peak = torch.amax(x.float().abs(), dim=-1, keepdim=True)
    scale = peak.clamp(min=1e-8) / 127
    return torch.round(x.float() / scale).to(torch.int8), scale


def var_mean(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(torch.var_mean(x, dim=(1, 3)))


def relu_backward_bias_grad(dy: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    dx = torch.where(y > 0, dy, 0)
    return dx, torch.sum(dx.float(), dim=0)


def global_norm(x: Tensor) -> Tensor:
    return torch.sqrt(torch.sum(torch.square(x.float())))


def batch_norm_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True).relu()


def group_norm_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.silu(functional.group_norm(x, 32, weight, bias))
