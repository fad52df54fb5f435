"""Losses, and their gradients. The negative log-likelihood is taken apart earlier, in `nll_loss.py`."""

from typing import Any

from surefuse import _functions as sf
from surefuse._torch.rules.indexing import coordinate
from surefuse._torch.rules.registry import Type, decompose, operand, rule, wide
from surefuse._torch.rules.scalars import is_probability, required
from surefuse._tracing import Tensor

NONE, MEAN = 0, 1  # among the reductions of a loss
_LEAST_LOG = -100  # eager's, which keeps a cross-entropy finite

decompose(
    """binary_cross_entropy_backward binary_cross_entropy_with_logits huber_loss huber_loss_backward mse_loss
    mse_loss_backward multi_margin_loss multilabel_margin_loss_forward smooth_l1_loss_backward
    soft_margin_loss soft_margin_loss_backward"""
)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == NONE else sf.mean(losses) if reduction == MEAN else sf.sum(losses)


@rule("binary_cross_entropy")
def _binary_cross_entropy(
    out: Type, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    p, q = wide(x), operand(target, out.dtype).reshape(x.shape)
    losses = (q - 1) * sf.maximum(sf.log1p(-p), _LEAST_LOG) - q * sf.maximum(sf.log(p), _LEAST_LOG)
    losses = sf.require(losses, is_probability(p) & is_probability(q), "probability")
    return _reduced(losses if weight is None else losses * wide(weight), reduction)


@rule("smooth_l1_loss")
def _smooth_l1(out: Type, x: Tensor, target: Tensor, reduction: int = MEAN, beta: float = 1.0) -> Tensor:
    distance = required(abs(operand(x, out.dtype) - operand(target, out.dtype)), beta >= 0, "value")
    return _reduced(
        sf.where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta), reduction
    )


def _as_rows(grad: Tensor, x: Tensor, reduction: int) -> tuple[Any, Any]:
    """The scores as a matrix, and the gradient of each row's sum of margins."""
    rows, classes = (1, 1, *x.shape)[-2:]
    slope = wide(grad).reshape([rows, 1]) if reduction == NONE else wide(grad)
    return wide(x).reshape([rows, classes]), slope / (rows * classes if reduction == MEAN else classes)


@rule("multi_margin_loss_backward")
def _multi_margin_backward(
    out: Type,
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    p: float,
    margin: Any,
    weight: Tensor | None = None,
    reduction: int = MEAN,
) -> Any:
    scores, slope = _as_rows(grad, x, reduction)
    target = target.reshape([scores.shape[0], 1])
    if weight is not None:
        slope = slope * wide(sf.index_select(weight, 0, target))
    is_target = coordinate(scores, 1) == target
    excess = margin - sf.gather(scores, 1, target) + scores
    others = sf.where((excess > 0) & ~is_target, 1 if p == 1 else 2 * excess, 0)
    return sf.where(is_target, -others.sum(1, True), others) * slope


@rule("multilabel_margin_loss_backward")
def _multilabel_margin_backward(
    out: Type, grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Any:
    scores, slope = _as_rows(grad, x, reduction)
    target = target.reshape(scores.shape)
    is_listed = sf.cumsum(target < 0, 1) == 0
    labels = sf.where(is_listed, target, 0)
    # Indexed by the row, a place in its list of labels, and a class.
    is_other = is_listed[:, :, None] & (is_target.reshape(scores.shape) == 0)[:, None, :]
    violates = is_other & (1 - sf.gather(scores, 1, labels)[:, :, None] + scores[:, None, :] > 0)
    by_label = sf.where(labels[:, :, None] == coordinate(scores, 1), violates.sum(2, True), 0)
    return (violates.sum(1) - by_label.sum(1)) * slope
