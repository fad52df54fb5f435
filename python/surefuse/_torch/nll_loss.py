"""The negative log-likelihood loss, in operators that AOTAutograd knows to fuse with a softmax."""

import torch
from torch import Tensor, fx

from surefuse._torch import nodes
from surefuse._torch.rules.losses import MEAN, NONE

aten = torch.ops.aten

_OF_A_CAST = {"dtype", "layout", "device"}
_BACKWARDS = ("aten.nll_loss_backward.default", "aten.nll_loss2d_backward.default")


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


def remove_sums_over_classes(graph: fx.Graph) -> None:
    """The gradient of log-softmax sums that of the loss, of which one element a row is not zero.

    With that element in place of the sum, cross-entropy's backward pass needs no reduction.
    """
    for node in graph.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        gradient = node.args[0]
        casts: list[fx.Node] = []
        while (
            gradient.target is aten._to_copy.default and gradient.kwargs.keys() <= _OF_A_CAST
        ):  # by autocast
            gradient, casts = gradient.args[0], [gradient, *casts]
        if (
            gradient.target is not aten.where.self
            or str(gradient.meta.get("original_aten")) not in _BACKWARDS
        ):
            continue
        rank = gradient.meta["val"].ndim
        axes = [axis % max(rank, 1) for axis in node.args[1] or ()]
        if axes == [min(rank - 1, 1)] and node.args[2:] == (True,) and not node.kwargs:
            slope = gradient.args[1]
            for cast in casts:
                slope = nodes.add_before(node, cast.target, slope, **cast.kwargs)
            nodes.replace(node, slope)
