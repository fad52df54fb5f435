"""The negative log-likelihood loss, in operators that AOTAutograd knows to fuse with a softmax."""

import torch
from torch import Tensor

from surefuse._torch.rules.losses import MEAN, NONE


def _targets(
    x: Tensor, target: Tensor, weight: Tensor | None, ignored: int
) -> tuple[int, Tensor, Tensor, Tensor]:
    """The axis of the classes; and for each target, whether it counts, its class or 0, and its weight."""
    target = (target.reshape([]) if x.ndim == 1 else target).long()
    counts = target != ignored
    classes = torch.where(counts, target, 0)
    weights = (
        counts if weight is None else torch.where(counts, weight[classes.flatten()].view(target.shape), 0)
    )
    return min(x.ndim - 1, 1), counts, classes, weights.to(torch.promote_types(x.dtype, torch.float32))


def forward(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    axis, counts, classes, weights = _targets(x, target, weight, ignored)
    losses = -x.gather(axis, classes.unsqueeze(axis)).squeeze(axis).to(weights.dtype)
    losses = torch.where(counts, losses if weight is None else losses * weights, 0)
    if reduction == NONE and x.ndim > 1:
        return losses.to(x.dtype), x.new_zeros([])
    total_weight = weights.sum()
    loss = losses.sum() / total_weight if reduction == MEAN else losses.sum()
    return loss.to(x.dtype), total_weight.to(x.dtype)


def backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    """Needs only the shape of `x`, and compares where PyTorch's decomposition would scatter."""
    axis, counts, classes, weights = _targets(x, target, weight, ignored)
    slope = -grad / total_weight if reduction == MEAN else -grad
    slope = torch.where(counts, slope * weights, 0).to(x.dtype)
    positions = torch.arange(x.shape[axis], device=x.device).view(x.shape[axis], *[1] * (x.ndim - 1 - axis))
    return torch.where(positions == classes.unsqueeze(axis), slope.unsqueeze(axis), 0)
