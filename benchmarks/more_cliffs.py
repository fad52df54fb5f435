"""Further programs of the kinds in `cliffs.py`. The schedulers were tuned with these too."""

import torch
from torch import Tensor
from torch.nn import functional

from cases import Program

aten = torch.ops.aten


def softplus_backward(grad: Tensor, x: Tensor) -> object:
    result = aten.softplus_backward(grad, x, 1, 20)
    return result, result.float().sum(0)


def geglu(projection: Tensor) -> Tensor:
    value, gate = projection.chunk(2, -1)
    return value * functional.gelu(gate)


def instance_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.leaky_relu(functional.instance_norm(x, weight=weight, bias=bias), 0.2)


def group_norm_residual(x: Tensor, skip: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.relu(functional.group_norm(x, 16, weight, bias) + skip)


def response_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    norms = x.norm(p=2, dim=(1, 2), keepdim=True)
    return x + torch.addcmul(bias, weight, x * (norms / (norms.mean(-1, keepdim=True) + 1e-6)))


def pixel_softmax(logits: Tensor) -> Tensor:
    return logits.softmax(1)


def unit_heads(qkv: Tensor) -> object:
    query, key, _ = qkv.unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
    return functional.normalize(query, dim=-1), functional.normalize(key, dim=-1)


def smoothed_loss(logits: Tensor) -> Tensor:
    logs = (30 * torch.tanh(logits.float() / 30)).log_softmax(-1)
    return -0.9 * logs[:, 0] - 0.1 * logs.mean(-1)


def long_softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def decay(rates: Tensor) -> Tensor:
    return functional.logsigmoid(rates).cumsum(1)


def positions(tokens: Tensor) -> Tensor:
    return (tokens > 0).cumsum(-1).float()


def average_pool(x: Tensor) -> Tensor:
    return functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False) - x


def reflect(x: Tensor) -> Tensor:
    return functional.pad(functional.relu(x), (3, 3, 3, 3), mode="reflect")


def snake(x: Tensor, frequency: Tensor) -> Tensor:
    rate = frequency.float().exp()[:, None]
    return (x + torch.sin(rate * x).square() / (rate + 1e-9)).to(x.dtype)


def modulated_group_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.silu(functional.group_norm(x, 32) * (1 + scale) + shift)


def series_norm(x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x, 1, keepdim=True, correction=0)
    return (x - mean) / torch.sqrt(variance + 1e-5)


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    p, q = first.float().log_softmax(-1), second.float().log_softmax(-1)
    middle = torch.logaddexp(p, q) - 0.6931471805599453
    return (p.exp() * (p - middle) + q.exp() * (q - middle)).sum(-1) / 2


def moving_average(x: Tensor) -> Tensor:
    return x - functional.avg_pool1d(functional.pad(x, (12, 12), "replicate"), 25, 1)


def magnitude_and_phase(real: Tensor, imaginary: Tensor) -> object:
    return torch.hypot(real, imaginary).pow(0.3), torch.atan2(imaginary, real)


def min_p_sampling(logits: Tensor, temperature: Tensor) -> Tensor:
    shares = (logits.float() / temperature).softmax(-1)
    kept = functional.relu(shares - 0.02 * shares.amax(-1, keepdim=True))
    return kept / kept.sum(-1, keepdim=True)


def point_batch_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    normed = functional.batch_norm(x.transpose(1, 2), None, None, weight, bias, training=True)
    return functional.gelu(normed).transpose(1, 2)


def overlap_add(frames: Tensor, window: Tensor) -> Tensor:
    size, count = frames.shape[1:]
    length = (count - 1) * (size // 4) + size
    return functional.fold(frames * window[:, None], (1, length), (1, size), stride=(1, size // 4)).flatten(1)


def integral_image(x: Tensor) -> Tensor:
    return x.cumsum(-1).cumsum(-2)


def discounted_returns(rewards: Tensor) -> Tensor:
    discounts = 0.999 ** torch.arange(rewards.shape[0], device=rewards.device, dtype=rewards.dtype)[:, None]
    return (rewards * discounts).flip(0).cumsum(0).flip(0) / discounts


def detection_heads(*levels: Tensor) -> Tensor:
    rows = [each.unflatten(1, (3, 85)).permute(0, 1, 3, 4, 2).flatten(1, 3) for each in levels]
    return torch.cat(rows, 1).sigmoid()


def von_mises_loss(angle: Tensor, target: Tensor, raw_concentration: Tensor) -> Tensor:
    concentration = functional.softplus(2 * raw_concentration.float())
    agreement = (angle.float() - target.float()).cos()
    return (torch.special.i0e(concentration).log() + concentration * (1 - agreement) + 1.837877).mean(0)


def soft_skeleton(mask: Tensor) -> Tensor:
    tall = -functional.max_pool2d(-mask, (3, 1), 1, (1, 0))
    wide = -functional.max_pool2d(-mask, (1, 3), 1, (0, 1))
    return functional.relu(mask - functional.max_pool2d(torch.minimum(tall, wide), 3, 1, 1))


def chunk_decays(steps: Tensor, log_rates: Tensor) -> object:
    logs = -0.02 * functional.softplus(steps.float()) * log_rates.float().exp()
    totals = logs.unflatten(1, (-1, 256)).permute(0, 3, 1, 2).cumsum(-1)
    return totals.exp().to(steps.dtype), (totals[..., -1:] - totals).exp().to(steps.dtype)


def cumulative_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    wide = x.float()
    counts = x.shape[1] * torch.arange(1, x.shape[2] + 1, device=x.device)
    mean = wide.sum(1, keepdim=True).cumsum(-1) / counts
    power = wide.square().sum(1, keepdim=True).cumsum(-1) / counts
    return ((wide - mean) * (power - mean.square() + 1e-8).rsqrt() * weight + bias).to(x.dtype)


PROGRAMS = [
    Program(softplus_backward, "32768x1536 32768x1536"),
    Program(geglu, "32768x5120"),
    Program(instance_norm, "32x128x96x96 128 128"),
    Program(instance_norm, "32x128x96x96:channels_last 128 128"),
    Program(group_norm_residual, "48x192x60x60:channels_last 48x192x60x60:channels_last 192 192"),
    Program(response_norm, "64x28x28x768 768 768"),
    Program(pixel_softmax, "16x150x128x128:f32"),
    Program(unit_heads, "64x577x3072"),
    Program(smoothed_loss, "1024x256000"),
    Program(long_softmax, "6x3000000:f32"),
    Program(decay, "8x4096x1024:f32"),
    Program(positions, "24x1000000:f32"),
    Program(average_pool, "64x128x56x56"),
    Program(reflect, "16x64x256x256"),
    Program(snake, "32x192x16384 192"),
    Program(modulated_group_norm, "24x640x48x48:channels_last 24x640x1x1 24x640x1x1"),
    Program(series_norm, "192x720x321:f32"),
    Program(jensen_shannon, "768x100352 768x100352"),
    Program(moving_average, "128x321x720:f32"),
    Program(magnitude_and_phase, "64x513x626:f32 64x513x626:f32"),
    Program(min_p_sampling, "384x129280 384x1:positive"),
    Program(point_batch_norm, "40x6000x96:f32 96:f32 96:f32", has_gradient=True),
    Program(overlap_add, "40x1280x938:f32 1280:positive"),
    Program(integral_image, "32x3x480x854:positive"),
    Program(discounted_returns, "1000x36864:f32"),
    Program(detection_heads, "32x255x80x80 32x255x40x40 32x255x20x20 32x255x10x10 32x255x5x5"),
    Program(von_mises_loss, "98304x420 98304x420 98304x420"),
    Program(soft_skeleton, "80x2x584x565"),
    Program(chunk_decays, "24x16384x80 80"),
    Program(cumulative_layer_norm, "12x384x11999 384x1 384x1"),
]
